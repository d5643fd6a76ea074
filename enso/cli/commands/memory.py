import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click

from enso.cli.kit import (
    INPUT_PATH,
    OUTPUT_PATH,
    TEXT,
    Group,
    call,
    echo,
    options,
    report,
    wants_json,
)
from enso.cli.outside import was_started_by_enso
from enso.core.errors import EnsoError
from enso.core.files import file_behind, replacing
from enso.core.text import as_data, count, one_line, to_the_minute
from enso.memory.history import SOURCES

_WORTH_PROGRESS = 10_000_000  # Bytes. A smaller import is over in moments.
_FILTERS = (
    click.option("--workspace", help="Only this workspace's."),
    click.option("--since", help="From a date, a time, or a span back such as 7d."),
    click.option("--until", help="Up to, and not including, a date or time."),
    click.option("--transport", help="A chat platform, terminal, or the source of an import."),
    click.option("--channel", help="A channel or chat id."),
    click.option("--conversation", help="One conversation, as results name it."),
)
_PAGING = (
    click.option("--kind", type=click.Choice(["messages", "episodes", "notes"], False)),
    click.option("-n", "--limit", type=int, help="How many to show; 20 by default."),
    click.option("--before", type=int, metavar="CURSOR", help="Continue from a page's cursor."),
)


@click.group(cls=Group)
def memory() -> None:
    """Search, correct and forget what Enso remembers of conversations.

    Example: enso memory search "when is the dentist"
    """


@memory.command()
@click.argument("query", nargs=-1, required=True, type=TEXT)
@options(*_FILTERS, *_PAGING)
def search(query: tuple[str, ...], **given: Any) -> None:
    """Find messages, episodes or notes, best match first. The query is plain text.

    Example: enso memory search "boiler warranty" --since 12w
    """
    _report_page(call("memory.search", query=" ".join(query), **given), "Nothing matches.")


@memory.command()
@options(*_FILTERS, *_PAGING)
def recent(**given: Any) -> None:
    """List the newest messages, episodes or notes.

    Example: enso memory recent --kind episodes --since 7d
    """
    _report_page(call("memory.search", **given), "Nothing is remembered there.")


@memory.command()
@click.argument("id")
def show(id: str) -> None:
    """Show a message with those around it, or an episode (E12) or note (N7) with its sources.

    Example: enso memory show 42
    """
    item = call("memory.show", id=id)
    shown = [item] if "ref" in item else []
    report(item, "\n\n".join(map(_in_full, shown + item["messages"])))


@memory.command()
@click.argument("id")
@click.argument("summary", required=False, type=TEXT)
@click.option("--topic", help="A new topic.")
def correct(id: str, summary: str | None, topic: str | None) -> None:
    """Rewrite an episode (E12) or a note (N7). Messages stay as they were said.

    Example: enso memory correct E12 "The offer was 4,200 euros, not dollars."
    """
    item = call("memory.correct", id=id, summary=summary, topic=topic)
    report(item, _in_full(item))


@memory.command()
@click.argument("ids", nargs=-1, metavar="[ID]...")
@click.option("--matching", is_flag=True, help="Take the arguments as words, and erase by those.")
@click.option("--yes", is_flag=True, help="With --matching, do not ask first.")
def forget(ids: tuple[str, ...], matching: bool, yes: bool) -> None:
    """Erase messages from the database file, with every episode and note that cites them.

    An episode (E12) or a note (N7) can also be forgotten alone. With --matching WORDS, it erases
    the messages, episodes, notes, beats and jobs that hold all the words, and names the knowledge
    notes, tasks and tables that do. This cannot be undone.

    Example: enso memory forget 42
    """
    if not ids:
        raise click.UsageError("Give an ID, or --matching WORDS.")
    if matching:
        _forget_matching(" ".join(ids), is_confirmed=yes)
        return
    done = call("memory.forget", id=ids[0], more=ids[1:])
    also = f", with {', '.join(done['summaries'])}" if done["summaries"] else ""
    report(done, f"Erased {', '.join(map(str, done['ids']))}{also}.")


def _forget_matching(words: str, *, is_confirmed: bool) -> None:
    if not is_confirmed:
        found = call("memory.find_matching", words=words)
        lines = [f"{each['kind']} {each['id']}: {each['excerpt']}" for each in found["to_erase"]]
        listing = "\n".join(
            [*(lines or ["No message, note, beat or job holds that."]), *_yours(found)]
        )
        report(found | {"erased": False}, listing)
        if wants_json():
            return
        click.confirm(
            "Erase that for good, from history and old replies too?", abort=True, err=True
        )
    done = call("memory.forget_matching", words=words)
    lines = [f"Erased {count(len(done['to_erase']), 'item')}.", *_yours(done)]
    report(done | {"erased": True}, "\n".join(lines))


def _yours(found: dict[str, Any]) -> list[str]:
    return [f"It is also in {x['kind']} {x['id']}, which is yours to edit." for x in found["yours"]]


@memory.command("import")
@click.argument("file", type=INPUT_PATH)
@click.option(
    "--from",
    "source",
    type=click.Choice(SOURCES, case_sensitive=False),
    help="The assistant that FILE was exported from.",
)
@click.option("--workspace", help="Where they go, unless a line names its own.")
@click.option("--summarize", is_flag=True, help="Have episodes written for them, using tokens.")
def import_messages(file: str, source: str | None, **given: Any) -> None:
    """Add messages from FILE, or from stdin for -. Those already known are skipped.

    With --from, FILE is that assistant's export as it is: a zip, a folder or a JSON file.
    Otherwise it is JSON Lines, each with workspace, conversation, sender, text, at and external_id.

    Example: enso memory import ~/Downloads/export.zip --from chatgpt
    """
    with _on_disk(file) as path, _progress(or_lines=not wants_json()) as advance:
        if source:
            done = call(
                "memory.transfer.import_history", advance, path=path, source=source, **given
            )
        else:
            done = call("memory.transfer.import", advance, path=path, **given)
    outcome = f"Imported {count(done['imported'], 'message')}"
    if source:
        outcome += f" from {count(done['conversations'], 'conversation')} into {done['workspace']}"
    if done["skipped"]:
        outcome += f"; {done['skipped']:,} known already"
    lines = [f"{outcome}."]
    if done.get("notes"):
        lines.append(f"Saved {count(done['notes'], 'note')}. Those from USER.md are pinned.")
    lines += done["warnings"]
    for offer in done.get("offers", []):
        lines.append(f"\n{offer['what']}\n  {offer['command']}".rstrip())
    report(done, "\n".join(lines))


@memory.command()
@click.argument("file", type=OUTPUT_PATH, default="-")
@click.option("--force", is_flag=True, help="Replace FILE even if it is not an earlier export.")
@options(*_FILTERS)
def export(file: str, force: bool, **filters: Any) -> None:
    """Write messages as JSON Lines, to FILE or stdout, in the form that import reads.

    Example: enso memory export history.jsonl --workspace default
    """
    if file == "-" and wants_json():
        lines: list[bytes] = []
        done = _export(lines.append, filters)
        return report(done | {"items": list(map(json.loads, b"".join(lines).splitlines()))}, "")
    if file == "-":
        _export(sys.stdout.buffer.write, filters, bar=not sys.stdout.isatty())
        return None
    if not force:
        _refuse_other_file(file)
    with _private_file(file) as write:
        done = _export(write, filters)
    return report(done, f"Exported {count(done['exported'], 'message')} to {file}.")


@memory.command()
@click.option("--workspace", help="By default, the one that has waited longest.")
@click.option("--check", is_flag=True, help="Print nothing; exit 0 if there is work, 3 if not.")
def pending(workspace: str | None, check: bool) -> None:
    """Show the next batch of exchanges that have no episode yet, all from one workspace.

    The notes that they may outdate come with them, and those that need cues.

    Example: enso memory pending
    """
    batch = call("memory.episodes.pending", workspace=workspace)
    has_work = batch["through"] is not None
    if check:
        raise click.exceptions.Exit(0 if has_work else 3)
    head = (
        f"Workspace {batch['workspace']}, through {batch['through']}, "
        f"with {batch['remaining']:,} more waiting."
    )
    text = "\n\n".join([head, *map(_in_full, batch["messages"]), *map(_offered, batch["notes"])])
    report(batch, text if has_work else "Nothing is pending.")


@memory.command()
@click.argument("document", default="-", type=TEXT)
def record(document: str) -> None:
    """Store the episodes and notes of the pending batch, and mark all of it as handled.

    DOCUMENT (or stdin) is JSON: the batch's `through`, and `episodes`, each with a `topic`, a
    `summary`, its `source_messages` and its `cues`. `notes` are like those, with an `id` and, to
    correct one, its `expected_revision`. `cues` lists older notes, each by `id` with its `cues`.

    Example: enso memory record '{"through": 42, "episodes": []}'
    """
    from enso.core.documents import parse_json

    given = parse_json(document, "The document")
    if not isinstance(given, dict):
        raise EnsoError('The document must be an object, like {"through": 42, "episodes": []}.')
    done = call(
        "memory.episodes.record",
        through=given.get("through"),
        episodes=given.get("episodes"),
        notes=given.get("notes"),
        cues=given.get("cues"),
    )
    made = count(len(done["episodes"]), "episode")
    if done["notes"]:
        made += f" and {count(len(done['notes']), 'note')}"
    handled = count(done["handled"], "message")
    cued = f", and cues for {count(done['cued'], 'note')}" if done["cued"] else ""
    report(done, f"Recorded {made} for {handled}{cued}; {done['remaining']:,} more waiting.")


def _offered(note: dict[str, Any]) -> str:
    needs = ", needs cues" if note["needs_cues"] else ""
    heading = f"Note {json.dumps(note['id'], ensure_ascii=False)}, revision {note['revision']}"
    return f"{heading}{needs}: {one_line(note['topic'])}\n{as_data(note['summary'])}"


def _heading(item: dict[str, Any]) -> str:
    about = (item.get(key) for key in ("workspace", "conversation", "sender", "topic"))
    at = to_the_minute(item["at"])
    words = (str(item.get("ref", item["id"])), at, *(one_line(text) for text in about if text))
    return "  ".join(words)


def _body(item: dict[str, Any]) -> str:
    return str(item.get("text", item.get("summary")))


def _in_full(item: dict[str, Any]) -> str:
    return f"{_heading(item)}\n{as_data(_body(item))}"


def _report_page(page: dict[str, Any], empty: str) -> None:
    lines = [f"{_heading(item)}\n    {one_line(_body(item), 300)}" for item in page["items"]]
    if page["next_cursor"] is not None:
        lines.append(f"For more, add: --before {page['next_cursor']}")
    report(page, "\n".join(lines) or empty)


def _export(write: Callable[[bytes], object], filters: dict[str, Any], bar: bool = True) -> Any:
    with _progress(bar) as advance:

        def on_event(event: dict[str, Any]) -> None:
            write(event["lines"].encode())
            advance(event)

        return call("memory.transfer.export", on_event, **filters)


@contextmanager
def _progress(
    wanted: bool = True, *, or_lines: bool = False
) -> Iterator[Callable[[dict[str, Any]], None]]:
    """A bar on stderr, if a person is looking at it. `or_lines` is for when it goes to a log."""
    if not (wanted and sys.stderr.isatty()):
        yield _line_for_each_tenth() if or_lines else lambda event: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task("Starting", total=None)
        yield lambda event: bar.update(
            task, description=event["step"], completed=event["done"], total=event["total"]
        )


def _line_for_each_tenth() -> Callable[[dict[str, Any]], None]:
    shown = set()

    def show(event: dict[str, Any]) -> None:
        if event["total"] < _WORTH_PROGRESS:
            return
        line = f"{event['step']}: {10 * event['done'] // event['total'] * 10}%"
        if line not in shown:
            shown.add(line)
            echo(line, err=True)

    return show


@contextmanager
def _on_disk(file: str) -> Iterator[str]:
    """A path that the service can open and read twice, which a pipe is not."""
    real = os.path.realpath(file)
    if file != "-" and (os.path.isfile(real) or os.path.isdir(real)):
        yield real
        return
    import shutil
    import tempfile

    with ExitStack() as stack:
        if file == "-":
            source = sys.stdin.buffer
        else:
            source = stack.enter_context(open(file, "rb"))
        # An agent's copy must lie in its own folders, or the guard would ask about it.
        folder = os.getcwd() if was_started_by_enso() else None
        copy = stack.enter_context(tempfile.NamedTemporaryFile(dir=folder))
        shutil.copyfileobj(source, copy)
        copy.flush()
        yield copy.name


def _refuse_other_file(path: str) -> None:
    """Raise if an export to this path would destroy anything but an earlier export."""
    if not os.path.isfile(path):
        return
    from enso.memory.transfer import is_export

    if not is_export(path):
        raise EnsoError(
            f"{path} already exists, and is not an export of memory.",
            hint="Choose another name, or add --force to replace it.",
        )


@contextmanager
def _private_file(path: str) -> Iterator[Callable[[bytes], object]]:
    """A file for its owner's eyes, which replaces an earlier one only once it is whole."""
    if os.path.exists(path) and not os.path.isfile(path):  # A device or pipe must not be replaced.
        with open(path, "wb") as file:
            yield file.write
        return
    with replacing(file_behind(Path(path)), 0o600) as file:
        yield file.write
