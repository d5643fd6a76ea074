"""The lines that close a reply: what the turn changed in a repository, and what is not kept."""

import os
from collections import Counter
from pathlib import Path

import trio

from enso.chat.uncommitted import MAX_FILE, MAX_FILES, FileChange, summary
from enso.core.git import NO_HOOKS, git_environment, run_git
from enso.history import reports
from enso.history.model import Edit
from enso.history.vault import Vault
from enso.history.versions import Version, escaped, type_of, unescaped
from enso.history.watch import Watch
from enso.home.paths import Home
from enso.sandbox.checkouts import remove_redirection


async def last_lines(home: Home, watch: Watch, repository: str) -> list[str]:
    lines = []
    edits = [edit for edit in watch.edits if edit.root == escaped(repository) and _is_file(edit)]
    if edits:
        edits = await _not_ignored(Path(repository), edits)
    if edits:
        files = await trio.to_thread.run_sync(_counted, Vault(home), edits)
        lines.append(f"Changed {summary(files)}")
    lost = reports.unkept_in(watch.edits)
    if lost:
        lines.append(f"Too large to keep, so undo cannot put back: {reports.listed(lost)}.")
    if watch.may_have_acted:
        lines += watch.unwatched
    return lines


def _is_file(edit: Edit) -> bool:
    return edit.kind == "file" and bool(
        {type_of(edit.before), type_of(edit.after)} - {"", "folder"}
    )


async def _not_ignored(root: Path, edits: list[Edit]) -> list[Edit]:
    await trio.to_thread.run_sync(remove_redirection, root)
    paths = "".join(f"./{unescaped(edit.subject)}\0" for edit in edits)
    args = [*NO_HOOKS, "check-ignore", "-z", "--stdin"]
    done = await run_git(args, root, git_environment(os.environ), paths)
    ignored = set(done.stdout.split("\0"))
    return [edit for edit in edits if f"./{unescaped(edit.subject)}" not in ignored]


def _counted(vault: Vault, edits: list[Edit]) -> list[FileChange]:
    """Lines are counted as a bag, so one that only moved is neither added nor removed."""
    files = []
    for number, edit in enumerate(edits):
        path = unescaped(edit.subject)
        old, new = None, None
        if number < MAX_FILES:
            old, new = _lines(vault, edit.before), _lines(vault, edit.after)
        if old is None or new is None:
            files.append(FileChange(path))
        else:
            files.append(FileChange(path, (new - old).total(), (old - new).total()))
    return files


def _lines(vault: Vault, state: str | None) -> Counter[bytes] | None:
    """None for what is not text, or is too long to read."""
    if state is None:
        return Counter()
    version = Version.parse(state)
    if version.type != "file" or version.size > MAX_FILE:
        return None
    data = vault.read(version.ref)
    if data is None or b"\0" in data:
        return None
    return Counter(data.splitlines(keepends=True))
