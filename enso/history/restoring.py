"""Putting files back. Doing it again after an interruption finishes it."""

import errno
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from attrs import Factory, define

from enso.core.folders import resolved
from enso.core.locks import locked
from enso.history.model import Edit
from enso.history.vault import Vault
from enso.history.versions import FOLDER, Version, parent_of, type_of, unescaped, version_of
from enso.home.paths import Home

CHANGED_SINCE = "it has changed since"
TOO_LARGE = "it was too large to keep"
_DRAFT = ".enso-undo"


class _Obstacle(Exception):
    """Why an entry is left as it is."""


@define
class Restored:
    done: list[Edit] = Factory(list)  # The edits that putting back has made.
    left: dict[str, str] = Factory(dict)  # The reasons, by label.


def put_back(
    home: Home, edits: Sequence[Edit], *, is_resumed: bool = False, spares_unkept: bool = True
) -> Restored:
    """Undo edits of files, which are in the order in which they were made. This blocks.

    If it `is_resumed`, what is back already counts as its own doing. A present file of which
    there is no copy is left if it `spares_unkept`, since that could not be undone in turn.
    """
    restoring = _Restoring(home, is_resumed, spares_unkept)
    newest_first = edits[::-1]
    with locked(Vault(home).lock, wait=True, shared=True):
        # A folder can go only once it is empty, and must be there before what belongs in it.
        for edit in sorted(newest_first, key=_depth, reverse=True):
            if edit.before is None:
                restoring.attempt(edit)
        for edit in sorted(newest_first, key=_depth):
            if edit.before is not None:
                restoring.attempt(edit)
    return restoring.result


def _depth(edit: Edit) -> int:
    return edit.subject.count("/")


class _Restoring:
    def __init__(self, home: Home, is_resumed: bool, spares_unkept: bool) -> None:
        self.result = Restored()
        self._home = home
        self._vault = Vault(home)
        self._is_resumed = is_resumed
        self._spares_unkept = spares_unkept

    def attempt(self, edit: Edit) -> None:
        try:
            if self._restore(edit) or self._is_resumed:
                self.result.done.append(edit.reverse)
        except _Obstacle as obstacle:
            self.result.left[edit.label] = str(obstacle)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENOTEMPTY):
                self.result.left[edit.label] = CHANGED_SINCE
            else:
                self.result.left[edit.label] = str(error.strerror).lower()

    def _restore(self, edit: Edit) -> bool:
        """Returns whether there was anything to do."""
        root = Path(unescaped(edit.root))
        if root.is_absolute() and resolved(root) != root:
            raise _Obstacle(CHANGED_SINCE)
        try:
            with parent_of(self._home.root / root, unescaped(edit.subject)) as (folder, name):
                return self._restore_in(folder, name, edit)
        except (FileNotFoundError, NotADirectoryError):
            if edit.before is None:  # It has gone, along with its folder.
                return False
            raise

    def _restore_in(self, folder: int, name: str, edit: Edit) -> bool:
        with suppress(FileNotFoundError):
            os.unlink(_DRAFT, dir_fd=folder)
        current = self._state(folder, name, edit)
        if current == edit.before:
            return False
        # A folder's place is cleared before it is filled, and the interruption may lie between.
        was_cleared = self._is_resumed and current is None and _changes_type(edit)
        if current != edit.after and not was_cleared:
            raise _Obstacle(CHANGED_SINCE)
        is_spared = self._spares_unkept and type_of(edit.after) == "unkept"
        if is_spared or type_of(edit.before) == "unkept":
            raise _Obstacle(TOO_LARGE)
        wanted = Version.parse(edit.before) if edit.before else None
        if wanted and wanted.type != "folder":
            self._write_draft(folder, wanted)
        if current is not None and (wanted is None or _changes_type(edit)):
            remove = os.rmdir if type_of(current) == "folder" else os.unlink
            try:
                remove(name, dir_fd=folder)
            except OSError:
                with suppress(FileNotFoundError):
                    os.unlink(_DRAFT, dir_fd=folder)
                raise
        if wanted and wanted.type == "folder":
            _make_folder(folder, name, wanted.mode)
        elif wanted:
            os.replace(_DRAFT, name, src_dir_fd=folder, dst_dir_fd=folder)
        return True

    def _state(self, folder: int, name: str, edit: Edit) -> str | None:
        try:
            status = os.stat(name, dir_fd=folder, follow_symlinks=False)
        except FileNotFoundError:
            return None
        if type_of(edit.after) == "unkept":
            return str(version_of(folder, name, status, self._vault, room=-1))
        return str(version_of(folder, name, status, self._vault))

    def _write_draft(self, folder: int, version: Version) -> None:
        if version.type == "link":
            os.symlink(unescaped(version.ref), _DRAFT, dir_fd=folder)
            return
        data = self._vault.read(version.ref)
        if data is None:
            raise _Obstacle("its earlier contents are no longer kept")
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
        with open(os.open(_DRAFT, flags, 0o600, dir_fd=folder), "wb") as file:
            file.write(data)
            file.flush()
            os.fchmod(file.fileno(), version.mode)
            os.fsync(file.fileno())


def _changes_type(edit: Edit) -> bool:
    """Whether it put a folder in the place of something else, or the reverse."""
    return (type_of(edit.before) == "folder") != (type_of(edit.after) == "folder")


def _make_folder(parent: int, name: str, mode: int) -> None:
    with suppress(FileExistsError):
        os.mkdir(name, mode, dir_fd=parent)
    folder = os.open(name, FOLDER, dir_fd=parent)
    try:
        os.fchmod(folder, mode)
    finally:
        os.close(folder)
