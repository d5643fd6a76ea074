"""What is not committed in a repository, found without writing anything into it.

Git records the files as a tree, in an index and an object store that Enso keeps elsewhere.
"""

import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import trio
from attrs import Factory, frozen

from enso.core.errors import EnsoError
from enso.core.git import read_git, shown
from enso.core.text import as_code, count, one_line
from enso.sandbox.checkouts import remove_redirection
from enso.sandbox.placeholders import is_placeholder

MAX_FILE = 2 * 1024 * 1024  # Bytes. A larger file is named, but not read.
MAX_FILES = 1000  # So are the files beyond this many.
MAX_NAMED = 5
_DIFF = ("diff", "--no-ext-diff", "--no-textconv", "--no-color", "--submodule=short")


@frozen
class Snapshot:
    """The files at one moment. Those left `unread` are known by their size and time instead."""

    tree: str
    unread: dict[str, tuple[int, int]] = Factory(dict)


@frozen
class FileChange:
    """A binary or unread file has no counts of lines."""

    path: str
    added: int | None = None
    removed: int | None = None


@frozen
class Difference:
    files: list[FileChange]
    patch: str
    unread: list[str]


@frozen
class Checkout:
    """Git in a repository's working tree."""

    root: Path
    variables: dict[str, str] = Factory(dict)

    async def git(self, *args: str, stdin: str = "") -> str:
        return await read_git(self.root, *args, variables=self.variables, stdin=stdin)

    async def branch(self) -> str:
        name = await self.git("branch", "--show-current")
        if name:
            return shown(name)
        commit = await self.git("rev-parse", "--short", "HEAD")
        return f"detached at {commit}"


@frozen
class Snapshots:
    """Takes and compares snapshots of a working tree. They last as long as its scratch folder."""

    _checkout: Checkout
    _real_index: Path
    _index: Path

    @classmethod
    async def of(cls, root: Path, scratch: Path) -> "Snapshots":
        plain = Checkout(root)
        paths = await plain.git("rev-parse", "--git-path", "index", "--git-path", "objects")
        index, objects = [root / line for line in paths.split("\n")]
        (scratch / "objects").mkdir()
        elsewhere = {
            "GIT_INDEX_FILE": str(scratch / "index"),
            "GIT_OBJECT_DIRECTORY": str(scratch / "objects"),
            # Quoted, or a colon in the path would split it.
            "GIT_ALTERNATE_OBJECT_DIRECTORIES": json.dumps(str(objects), ensure_ascii=False),
        }
        return cls(Checkout(root, elsewhere), index, scratch / "index")

    async def take(self) -> Snapshot:
        """The tracked files, and the untracked ones that are not ignored."""
        git = self._checkout.git
        await trio.to_thread.run_sync(self._copy_index)
        listing = await git("ls-files", "-z", "--modified", "--others", "--exclude-standard")
        read, unread = await trio.to_thread.run_sync(self._sort_out, listing.split("\0")[:-1])
        if read:
            paths = "".join(f"{path}\0" for path in read)
            options = ("--add", "--remove", "--replace", "-z", "--stdin")
            await git("update-index", *options, stdin=paths)
        return Snapshot(await git("write-tree"), unread)

    async def last_commit(self) -> Snapshot:
        try:
            return Snapshot(await self._checkout.git("rev-parse", "--verify", "HEAD^{tree}"))
        except EnsoError:  # Nothing has been committed yet.
            return Snapshot(await self._checkout.git("mktree"))

    async def changes(self, before: Snapshot, after: Snapshot) -> list[FileChange]:
        found = {}
        if before.tree != after.tree:
            options = ("--numstat", "--no-renames", "-z", before.tree, after.tree)
            listing = await self._checkout.git(*_DIFF, *options)
            for line in listing.split("\0")[:-1]:
                added, removed, path = line.split("\t", 2)
                if added == "-":
                    found[path] = FileChange(path)
                else:
                    found[path] = FileChange(path, int(added), int(removed))
        for path, _ in before.unread.items() ^ after.unread.items():
            found[path] = FileChange(path)
        return [found[path] for path in sorted(found)]

    async def patch(self, before: Snapshot, after: Snapshot) -> str:
        prefixes = ("--src-prefix=a/", "--dst-prefix=b/")
        return shown(await self._checkout.git(*_DIFF, *prefixes, before.tree, after.tree))

    def _copy_index(self) -> None:
        """The copy keeps its time, by which Git tells which entries it can trust."""
        self._index.unlink(missing_ok=True)
        with suppress(FileNotFoundError):
            shutil.copy2(self._real_index, self._index)

    def _sort_out(self, paths: list[str]) -> tuple[list[str], dict[str, tuple[int, int]]]:
        """Divide the paths that differ from the index into those to read and those to leave."""
        read: list[str] = []
        unread = {}
        for path in dict.fromkeys(paths):
            if path.endswith("/"):  # Another repository lies there.
                continue
            if is_placeholder(self._checkout.root / path):
                continue
            try:
                found = os.lstat(self._checkout.root / path)
            except OSError:  # It has been deleted.
                read.append(path)
                continue
            if found.st_size > MAX_FILE or len(read) >= MAX_FILES:
                unread[path] = (found.st_size, found.st_mtime_ns)
            else:
                read.append(path)
        return read, unread


async def uncommitted(root: Path, since: str = "", until: str = "") -> Difference:
    """All that differs from the last commit, whether staged, unstaged or untracked.

    `since` is the id of an earlier commit to start from, and `until` of one to stop at.
    """
    await trio.to_thread.run_sync(remove_redirection, root)
    with tempfile.TemporaryDirectory(prefix="enso-diff-", ignore_cleanup_errors=True) as scratch:
        snapshots = await Snapshots.of(root, Path(scratch))
        before = Snapshot(since) if since else await snapshots.last_commit()
        after = Snapshot(until) if until else await snapshots.take()
        files = await snapshots.changes(before, after)
        return Difference(files, await snapshots.patch(before, after), sorted(after.unread))


def summary(files: list[FileChange]) -> str:
    """The first few files with their lines added and removed, on one line."""
    named = []
    for file in files[:MAX_NAMED]:
        name = as_code(one_line(shown(file.path), 120))
        if file.added is None:
            named.append(name)
        else:
            named.append(f"{name} +{file.added:,} -{file.removed:,}")
    line = f"{count(len(files), 'file')}: {', '.join(named)}"
    if len(files) > MAX_NAMED:
        added = sum(file.added or 0 for file in files)
        removed = sum(file.removed or 0 for file in files)
        line += f" and {len(files) - MAX_NAMED:,} more, +{added:,} -{removed:,} in all"
    return line
