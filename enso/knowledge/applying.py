"""Carrying out a planned move on disk, so that it happens whole or not at all."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.files import sha256, write_atomic


@frozen
class _Drafts:
    """Hidden files beside a note, which hold its repaired text and its present text."""

    note: Path
    new: Path
    old: Path

    @classmethod
    def beside(cls, note: Path) -> "_Drafts":
        # The names are the same every time, so a second try clears what a killed move left.
        name = f".move-{sha256(os.fsencode(note.name))[:16]}"
        return cls(note, note.with_name(f"{name}.new"), note.with_name(f"{name}.old"))

    def write(self, repaired: bytes) -> None:
        self.discard()
        status = self.note.stat()
        write_atomic(self.new, repaired, status.st_mode & 0o777)
        write_atomic(self.old, self.note.read_bytes(), status.st_mode & 0o777)
        os.utime(self.old, ns=(status.st_atime_ns, status.st_mtime_ns))

    def discard(self) -> None:
        for draft in (self.new, self.old):
            with suppress(OSError):
                draft.unlink()


def apply_move(origin: Path, place: Path, repairs: dict[Path, bytes]) -> None:
    """Give the notes their repaired text, then rename `origin` to `place`.

    Everything that takes space is written before any note changes, and undoing takes none. The
    rename comes last, so if the process is killed, the same move can be run again to finish.
    """
    drafts = [_Drafts.beside(note) for note in repairs]
    changed = []
    try:
        with ExitStack() as undo:
            _make_folders(place.parent, undo)
            for each in drafts:
                each.write(repairs[each.note])
            for each in drafts:
                each.new.replace(each.note)
                changed.append(each)
            origin.rename(place)
            undo.pop_all()
    except OSError as error:
        raise _after_undoing(changed, origin, error) from None
    finally:
        for each in drafts:
            each.discard()
    for note in repairs:
        if origin in note.parents:  # Its drafts moved with the folder.
            _Drafts.beside(place / note.relative_to(origin)).discard()


def _make_folders(folder: Path, undo: ExitStack) -> None:
    if not folder.exists():
        _make_folders(folder.parent, undo)
        folder.mkdir()
        undo.callback(folder.rmdir)


def _after_undoing(changed: list[_Drafts], origin: Path, error: OSError) -> EnsoError:
    """Put the changed notes back, and return an error that says how things stand."""
    problem = f"Cannot move {origin}: {error.strerror}."
    try:
        for each in changed:
            each.old.replace(each.note)
    except OSError:
        return EnsoError(
            f"{problem} Some links already have its new name, and could not be changed back.",
            hint="Once the disk can be written to, run the same command again to finish.",
        )
    return EnsoError(f"{problem} Nothing was changed.")
