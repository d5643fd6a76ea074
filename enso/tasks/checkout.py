"""Fast-forwarding a person's checkout, and putting it back if that is cut short.

Git updates the files, then the index, then the branch. A note in the repository says which merge
is under way, so that whoever finds it can tell the merge's changes from the person's own.
Callers hold the repository's landing lock.
"""

import json
import logging
import os
import stat
from contextlib import suppress
from pathlib import Path

import psutil
from attrs import asdict, frozen

from enso.core import lineage
from enso.core.errors import EnsoError
from enso.core.files import write_atomic
from enso.core.folders import is_repository
from enso.runs.lifecycle import end_orphans
from enso.tasks.git import Git

PAGE = 4096  # A write that is cut short ends at a multiple of this many bytes.
_ABSENT = "000000"  # The mode that Git gives a path which is not in a commit.
_EXECUTABLE = "100755"
_LINK = "120000"
log = logging.getLogger(__name__)


@frozen
class Merge:
    """The note. `in_the_way` lists the paths that it adds at which the person already had files."""

    checkout: str
    branch: str
    base: str
    commit: str
    in_the_way: list[str]


@frozen
class Change:
    """One path that the merge changes. `mode` and `blob` are what it becomes."""

    path: str
    old_mode: str
    old_blob: str
    mode: str
    blob: str


async def fast_forward(git: Git, branch: str, base: str, commit: str) -> None:
    """Move a clean checkout from `base` to `commit`. If Git fails, what it did is undone."""
    changes = await _changes(git, base, commit)
    added = [change.path for change in changes if change.old_mode == _ABSENT]
    in_the_way = [path for path in added if _is_file_or_link(git.cwd / path)]
    note = await _note(git)
    write_atomic(note, json.dumps(asdict(Merge(str(git.cwd), branch, base, commit, in_the_way))))
    try:
        await git.run("merge", "--ff-only", "--no-overwrite-ignore", "--no-squash", commit)
    except EnsoError:
        await undo_interrupted(git)
        raise
    note.unlink()


async def undo_interrupted(repo: Git) -> None:
    """Take back what an unfinished merge did to the checkout, if there was one.

    Only what is exactly as the merge left it is touched. This can itself be interrupted and
    repeated, since the note goes last.
    """
    note = await _note(repo)
    if not note.exists():
        return
    merge = Merge(**json.loads(note.read_bytes()))
    git = Git(repo.env, Path(merge.checkout))
    if is_repository(git.cwd):
        await end_orphans(repo.env)  # The merge may have outlived the Enso that started it.
        await _remove_locks(git, merge, since=note.stat().st_mtime)
        await _put_back(git, merge)
    note.unlink()


async def _note(git: Git) -> Path:
    return await git.own_path("merging.json")


async def _changes(git: Git, base: str, commit: str) -> list[Change]:
    raw = await git.listing("diff-tree", "-r", "--no-renames", base, commit)
    changes = []
    for about, path in zip(raw[::2], raw[1::2], strict=True):
        old_mode, mode, old_blob, blob, _ = about.removeprefix(":").split()
        changes.append(Change(path, old_mode, old_blob, mode, blob))
    return changes


async def _remove_locks(git: Git, merge: Merge, since: float) -> None:
    """Remove the lock files that a killed merge has left. An older one is somebody else's."""
    for name in ("index", "HEAD", "ORIG_HEAD", f"refs/heads/{merge.branch}"):
        lock = await git.path("--git-path", f"{name}.lock")
        if not lock.exists() or lock.stat().st_mtime < since:
            continue
        if _git_is_running_in(git.cwd):
            raise EnsoError(
                f"A landing in {git.cwd} was cut short, and cannot be undone while Git runs there.",
                hint="Let that command end, then resume the task.",
            )
        lock.unlink(missing_ok=True)


def _git_is_running_in(checkout: Path) -> bool:
    for process in psutil.process_iter():
        with suppress(*lineage.UNSEEN):
            if process.name() == "git" and checkout.samefile(process.cwd()):
                return True
    return False


async def _put_back(git: Git, merge: Merge) -> None:
    names = ("--name-only", "--no-renames")
    # These are committed by now: the merge got to its end, or the person has gone on from it.
    committed = set(await git.listing("diff-tree", "-r", *names, merge.base, "HEAD"))
    unlike_base = set(await git.listing("diff-index", "--cached", *names, merge.base, "--"))
    unlike_commit = set(await git.listing("diff-index", "--cached", *names, merge.commit, "--"))
    staged_by_hand = unlike_base & unlike_commit
    left_alone = committed | staged_by_hand | set(merge.in_the_way)
    changes = await _changes(git, merge.base, merge.commit)
    changes = [change for change in changes if change.path not in left_alone]
    paths = {change.path for change in changes}

    written = await _written_by_merge(git, changes)
    staged = paths & unlike_base
    if staged:
        pathspecs = "".join(f":(literal){path}\0" for path in staged)
        from_stdin = ("--pathspec-from-file=-", "--pathspec-file-nul")
        await git.run("reset", "--quiet", *from_stdin, "HEAD", stdin=pathspecs)
    for path in written:
        _remove_with_empty_folders(git.cwd, path)
    missing = paths & set(await git.listing("ls-files", "--deleted"))
    if missing:
        listed = "".join(f"{path}\0" for path in missing)
        await git.run("checkout-index", "--index", "-z", "--stdin", stdin=listed)
    if written or staged or missing:
        log.warning("Undid the unfinished landing of %s in %s", merge.commit[:12], git.cwd)


async def _written_by_merge(git: Git, changes: list[Change]) -> list[str]:
    """The paths whose files hold what the merge was writing, whole or cut short."""
    written = []
    files = []
    for change in changes:
        place = git.cwd / change.path
        if change.mode == _ABSENT or not _is_file_or_link(place):
            continue
        if place.is_symlink() != (change.mode == _LINK):
            continue
        if not place.is_symlink():
            files.append(change)
        elif await git.run("hash-object", "--stdin", stdin=os.readlink(place)) == change.blob:
            written.append(change.path)
    listed = "".join(f"{_quoted(change.path)}\n" for change in files)
    blobs = (await git.run("hash-object", "--stdin-paths", stdin=listed)).split()
    for change, blob in zip(files, blobs, strict=True):
        is_executable = bool((git.cwd / change.path).stat().st_mode & stat.S_IXUSR)
        if blob == change.old_blob and is_executable == (change.old_mode == _EXECUTABLE):
            continue  # The merge did not get this far.
        if blob == change.blob or await _is_cut_short(git, change):
            written.append(change.path)
    return written


async def _is_cut_short(git: Git, change: Change) -> bool:
    """Whether the file is the first pages of what the merge was writing, or has none yet."""
    place = git.cwd / change.path
    if place.stat().st_size % PAGE:
        return False
    inside = Git(git.env, await git.path("--git-dir"))  # Where a scratch file is in nobody's way.
    whole = inside.cwd / await inside.run("unpack-file", change.blob)
    try:
        with place.open("rb") as file, whole.open("rb") as wanted:
            while page := file.read(PAGE):
                if page != wanted.read(PAGE):
                    return False
        return True
    finally:
        whole.unlink()


def _is_file_or_link(path: Path) -> bool:
    return path.is_symlink() or path.is_file()


def _quoted(path: str) -> str:
    escaped = path.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}"'


def _remove_with_empty_folders(checkout: Path, path: str) -> None:
    (checkout / path).unlink()
    with suppress(OSError):  # It stops at the first folder that holds something.
        for folder in Path(path).parents[:-1]:
            (checkout / folder).rmdir()
