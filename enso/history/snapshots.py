"""Recording a folder, and finding what differs between two records of it.

A file is read again only if its status has changed, so a snapshot costs little more than a listing.
"""

import json
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from attrs import frozen

from enso.core.files import sha256
from enso.core.git import shown
from enso.core.locks import locked
from enso.history.model import Edit
from enso.history.vault import Vault, read_json, write
from enso.history.versions import FOLDER, Version, escaped, parent_of, type_of, version_of
from enso.home.paths import Home

Snapshot = dict[str, str]  # Each path's version.

MAX_FOLDER = 512 * 1024 * 1024  # Bytes that are kept of one folder.
MAX_ENTRIES = 100_000
MAX_DEPTH = 64
# A file that changed this recently could change again within the same tick of the disk's clock.
_SETTLED_NS = 20_000_000
_IGNORED = frozenset((".git", "__pycache__", ".DS_Store", "node_modules"))
_MARKS_OF_A_CACHE = frozenset(("CACHEDIR.TAG", "pyvenv.cfg"))
_SKILL = re.compile(r"skills(/[^/]*)?")  # Never passed over, or a skill could be planted unseen.
_SKIPPED = str(Version("skipped"))


class TooManyFiles(Exception):
    pass


@frozen
class Area:
    """A folder, or `only` some paths in it. Its `root` starts at the home, or else is absolute."""

    root: str
    prefix: str  # What goes before a path in its label.
    only: tuple[str, ...] = ()

    @classmethod
    def at(cls, home: Home, folder: Path, *only: str, is_cwd: bool = False) -> "Area":
        root = folder.relative_to(home.root) if folder.is_relative_to(home.root) else folder
        return cls(str(root), "" if is_cwd or folder == home.root else f"{root}/", only)


def take(home: Home, area: Area) -> Snapshot:
    """Look at an area, and keep the contents that are new. This blocks."""
    vault = Vault(home)
    baseline = vault.baselines / sha256(json.dumps([area.root, area.only]))[:32]
    with locked(vault.lock, wait=True, shared=True):
        scan = _Scan(vault, read_json(baseline) or {})
        scan.look_at(home.root / area.root, area.only)
        if scan.found != scan.earlier:
            write(baseline, json.dumps(scan.found).encode())
    return {path: version for path, (version, _) in scan.found.items()}


def differences(area: Area, before: Snapshot, after: Snapshot) -> Iterator[Edit]:
    skipped = {path for each in (before, after) for path in each if each[path] == _SKIPPED}
    for path in sorted({path for path, _ in before.items() ^ after.items()}):
        place = PurePosixPath(path)
        if skipped.isdisjoint(map(str, (place, *place.parents))):
            states = (before.get(path), after.get(path))
            yield Edit(
                "file", shown(area.prefix + path), escaped(path), *states, escaped(area.root)
            )


class _Scan:
    def __init__(self, vault: Vault, earlier: dict[str, list[str]]) -> None:
        self.earlier = earlier
        self.found: dict[str, list[str]] = {}  # Each path's version, and the status that it is for.
        self._vault = vault
        self._room = MAX_FOLDER
        self._settled = time.time_ns() - _SETTLED_NS

    def look_at(self, root: Path, only: tuple[str, ...]) -> None:
        for path in only or ("",):
            with suppress(FileNotFoundError, NotADirectoryError), parent_of(root, path) as found:
                folder, name = found
                if name:
                    self._add(folder, name, path)
                else:
                    self._add_all(folder, os.listdir(folder), "")

    def _add_all(self, folder: int, names: list[str], prefix: str) -> None:
        for name in sorted(names if _SKILL.fullmatch(prefix) else set(names) - _IGNORED):
            with suppress(OSError):  # It has just gone.
                self._add(folder, name, prefix + name)

    def _add(self, folder: int, name: str, path: str) -> None:
        if len(self.found) >= MAX_ENTRIES:
            raise TooManyFiles
        status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        if stat.S_ISDIR(status.st_mode):
            self._add_folder(folder, name, path, status)
            return
        if not status.st_size and not status.st_mode & 0o222:  # A sandbox's placeholder.
            return
        seen = f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"
        entry = self.earlier.get(path)
        if entry is None or entry[1] != seen:
            version = version_of(folder, name, status, self._vault, self._room)
            if version is None:
                return
            entry = [str(version), seen if status.st_ctime_ns < self._settled else ""]
        self.found[path] = entry
        if type_of(entry[0]) == "file":
            self._room -= status.st_size

    def _add_folder(self, parent: int, name: str, path: str, status: os.stat_result) -> None:
        self.found[path] = [_SKIPPED, ""]  # So it stays, if it cannot be read.
        folder = os.open(name, FOLDER, dir_fd=parent)
        try:
            names = os.listdir(folder)
            is_passed_over = not _SKILL.fullmatch(path) and _is_kept_elsewhere(folder, names)
            if is_passed_over or path.count("/") >= MAX_DEPTH:
                return
            self.found[path] = [str(Version("folder", status.st_mode & 0o777)), ""]
            count = len(self.found)
            self._add_all(folder, names, f"{path}/")
            if name.startswith(".") and len(self.found) == count:  # A placeholder again.
                del self.found[path]
        finally:
            os.close(folder)


def _is_kept_elsewhere(folder: int, names: list[str]) -> bool:
    """Whether a tool can make the folder again, or it is a worktree with work of its own."""
    if not _MARKS_OF_A_CACHE.isdisjoint(names):
        return True
    if ".git" not in names:
        return False
    with suppress(OSError):
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        link = os.open(".git", flags, dir_fd=folder)
        try:
            return b"/worktrees/" in os.read(link, 4096)
        finally:
            os.close(link)
    return False
