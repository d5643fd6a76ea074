"""What a failure of SQLite means for the owner. Only a damaged file calls for a backup."""

import os
from pathlib import Path

import apsw

from enso.core import disk
from enso.core.disk import Obstacle
from enso.core.errors import EnsoError

RESTORE = "Stop Enso, move the home aside, and run: enso restore FILE"
DAMAGE = (apsw.CorruptError, apsw.NotADBError)
FAILURES = (*DAMAGE, apsw.FullError, apsw.IOError, apsw.CantOpenError, apsw.ReadOnlyError)


class StorageError(EnsoError):
    """The disk or the file is at fault. The transaction was rolled back."""

    def __init__(self, error: Exception, path: Path | None = None) -> None:
        obstacle = diagnose(error, path)
        super().__init__(
            f"Enso cannot use its database, because {obstacle.cause}.", hint=obstacle.fix
        )


def diagnose(error: Exception, path: Path | None) -> Obstacle:
    """Find out why the database at `path` failed.

    SQLite's own words mislead here. It needs a scratch file even to read, so it reports a full
    disk as an I/O error, and a read-only one as a file that cannot be opened.
    """
    if isinstance(error, DAMAGE):
        return Obstacle(f"the file is damaged ({_words_of(error)})", RESTORE)
    if path is not None:
        obstacle = _obstacle_at(path.resolve(), error)
        if obstacle:
            return obstacle
    return Obstacle(
        f"the system refused ({_words_of(error)})",
        "Check the disk's health, your quota on it, and the limits that `ulimit -a` shows.",
    )


def _obstacle_at(path: Path, error: Exception) -> Obstacle | None:
    folder = path.parent
    obstacle = disk.obstacle_to_writing(folder)
    if obstacle:
        return obstacle
    if isinstance(error, apsw.FullError):
        return disk.full_disk(folder)
    for each in (folder, path, Path(f"{path}-wal"), Path(f"{path}-shm")):
        if os.path.exists(each) and not os.access(each, os.R_OK | os.W_OK):
            fix = f"Check its owner, and run: chmod u+rw '{each}'"
            return disk.macos_protection(each) or Obstacle(f"{each.name} is read-only", fix)
    return None


def _words_of(error: Exception) -> str:
    # When a copy fails, SQLite's message may be that of the connection to which nothing happened.
    if str(error) == "not an error":
        return type(error).__name__
    return str(error)
