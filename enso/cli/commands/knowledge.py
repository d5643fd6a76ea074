import re
import sys
from typing import Any

import click

from enso.cli.kit import (
    FILE_TEXT,
    PATH,
    TEXT,
    Group,
    call,
    echo,
    options,
    read_stdin,
    report,
    report_findings,
    report_rows,
    wants_json,
)
from enso.core.text import count

# Markdown often starts with a dash, as a list or a header does.
_DASHED_TEXT = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


def _note_text(value: str) -> str:
    return TEXT(_no_option(value))


def _no_option(value: str) -> str:
    if re.match(r"--?[a-z][\w-]*(=|$)", value):
        raise click.NoSuchOption(value)
    return value


scoped = options(
    click.option("--workspace", help="Use this workspace's notes."),
    click.option("--shared", is_flag=True, help="Use the shared notes."),
)
with_text = options(
    click.argument("text", type=_note_text, required=False),
    click.option("--file", type=FILE_TEXT, metavar="FILE", help="Take the text from a file."),
)


def _given(text: str | None, file: str | None) -> str:
    if text is not None and file is not None:
        raise click.UsageError("Give TEXT or --file, not both.")
    given = text if file is None else file
    if given is None and (sys.stdin.isatty() or not (given := read_stdin())):
        raise click.UsageError("Give the note's TEXT, - for stdin, or --file.")
    return given


def _report_saved(verb: str, saved: dict[str, Any]) -> None:
    warnings = (f"warning: {warning}" for warning in saved["warnings"])
    report(saved, "\n".join([f"{verb} {saved['ref']} (hash {saved['hash']})", *warnings]))


def _warn(event: dict[str, Any]) -> None:
    echo(f"warning: {event['problem']}", err=True)


@click.group(cls=Group)
def knowledge() -> None:
    """Keep linked Markdown notes, shared or in a workspace.

    A note is named by its path (People/Ada), by its name or an alias, or with its root
    (shared:People/Ada).

    Example: enso knowledge search "boiler service"
    """


@knowledge.command("list")
@click.argument("folder", required=False)
@scoped
def list_notes(**args: Any) -> None:
    """List notes, in every root or below one folder.

    Example: enso knowledge list People --shared
    """
    columns = {"Note": "ref", "Title": "title", "Modified": "modified"}
    report_rows(call("knowledge.list", _warn, **args), columns, "No notes here.")


@knowledge.command()
@click.argument("words", nargs=-1, required=True, type=TEXT)
@click.option("--limit", "-n", type=click.IntRange(1), help="Show at most this many (20).")
@scoped
def search(words: tuple[str, ...], **args: Any) -> None:
    """Find the notes that hold every word.

    Example: enso knowledge search boiler service
    """
    hits = call("knowledge.search", _warn, query=" ".join(words), **args)
    if wants_json():
        return report({"items": hits}, "")
    columns = {"Note": "ref", "Excerpt": "excerpt"}
    return report_rows(hits, columns, "No note holds all of those words.")


@knowledge.command()
@click.argument("ref")
@scoped
def show(**args: Any) -> None:
    """Print a note, then its hash, links and backlinks.

    Example: enso knowledge show People/Ada
    """
    note = call("knowledge.show", **args)
    facts = {
        "Note": note["ref"],
        "File": note["file"],
        "Hash": note["hash"],
        "Links to": ", ".join(note["links"]),
        "Linked from": ", ".join(note["backlinks"]),
    }
    lines = (f"{name}: {value}" for name, value in facts.items() if value)
    report(note, "\n".join([note["text"], *lines]))


@knowledge.command(context_settings=_DASHED_TEXT)
@click.argument("path", type=_no_option)
@with_text
@scoped
def create(text: str | None, file: str | None, **args: Any) -> None:
    """Write a new note, in the shared root unless told otherwise.

    Example: enso knowledge create People/Ada "Met at the [[Workshop]]."
    """
    _report_saved("Created", call("knowledge.create", text=_given(text, file), **args))


@knowledge.command(context_settings=_DASHED_TEXT)
@click.argument("ref")
@with_text
@click.option("--expected-hash", help="The hash that `show` gave. Needed except with --append.")
@click.option("--append", is_flag=True, help="Add to the end instead of replacing.")
@scoped
def update(text: str | None, file: str | None, **args: Any) -> None:
    """Replace a note's text, unless it changed since you read it.

    Example: enso knowledge update People/Ada --append "Prefers email."
    """
    _report_saved("Updated", call("knowledge.update", text=_given(text, file), **args))


@knowledge.command()
@click.argument("ref", metavar="NAME")
@click.option("--restore", "version", type=int, metavar="VERSION", help="Bring this one back.")
@scoped
def history(version: int | None, **args: Any) -> None:
    """List a note's earlier versions, or restore one. Name a deleted note by its whole path.

    Example: enso knowledge history People/Ada
    """
    if version is not None:
        _report_saved("Restored", call("knowledge.restore", version=version, **args))
        return
    columns = {"Version": "version", "Until": "at", "Replaced by": "by", "Bytes": "size"}
    report_rows(call("knowledge.history", **args), columns, "No earlier version is kept.")


@knowledge.command()
@click.argument("source")
@click.argument("destination")
@scoped
def move(**args: Any) -> None:
    """Move or rename a note, attachment or folder, and repair the links.

    Example: enso knowledge move Ada "People/Ada Lovelace"
    """
    moved = call("knowledge.move", **args)
    lines = [f"Moved {moved['source']} to {moved['destination']}."]
    lines += [f"Repaired links in {ref}" for ref in moved["repaired"]]
    lines += [f"warning: {ref} is unreadable, so check its links" for ref in moved["unread"]]
    report(moved, "\n".join(lines))


@knowledge.command("import")
@click.argument("source", type=PATH)
@click.option("--into", metavar="FOLDER", help="Put it below this folder of the root.")
@scoped
def import_folder(**args: Any) -> None:
    """Copy in a folder, an Obsidian vault or one file. Overwrites nothing.

    Example: enso knowledge import ~/Documents/Vault --into Vault
    """
    done = call("knowledge.import", **args)
    copied = f"{count(done['notes'], 'note')} and {count(done['attachments'], 'attachment')}"
    lines = [f"Copied {copied} into {done['root']}; {done['unchanged']:,} already there."]
    lines += [f"Skipped {name}: not a plain file" for name in done["skipped"]]
    lines += [f"warning: {warning}" for warning in done["warnings"]]
    report(done, "\n".join([*lines, "Check the links: enso knowledge audit"]))


@knowledge.command()
@scoped
def audit(**args: Any) -> None:
    """Report broken and ambiguous links.

    Example: enso knowledge audit --shared
    """
    report_findings(call("knowledge.audit", **args), "Every link leads to one place.")
