"""Why a file cannot be used, and what would help: a full disk, a read-only one, or macOS."""

import errno
import os
import sys
from pathlib import Path
from typing import NamedTuple

from enso.core.errors import EnsoError

# A write that fails for lack of room gives back what it had taken, so a full disk has some left.
NEARLY_NO_BYTES = 1024 * 1024
_PROTECTED_BY_MACOS = {
    "Documents": "Documents",
    "Desktop": "Desktop",
    "Downloads": "Downloads",
    "iCloud Drive": "Library/Mobile Documents",
}


class Obstacle(NamedTuple):
    """What is in the way, as a clause that can follow "because", and the way forward."""

    cause: str
    fix: str


def full_disk(path: Path | str) -> Obstacle:
    return Obstacle("the disk is full", f"Free some space on the disk that holds {path}.")


def read_only_disk(path: Path | str) -> Obstacle:
    fix = f"Check the disk that holds {path}, and mount it for writing."
    return Obstacle("the disk is read-only", fix)


def obstacle_to_writing(folder: Path) -> Obstacle | None:
    """Ask the disk that holds a folder whether it can take a write. This writes nothing."""
    try:
        disk = os.statvfs(folder)
    except OSError:
        return None
    if disk.f_flag & os.ST_RDONLY:
        return read_only_disk(folder)
    # A filesystem that does not count its blocks, or its files, gives a total of zero.
    lacks_bytes = disk.f_blocks > 0 and disk.f_bavail * disk.f_frsize < NEARLY_NO_BYTES
    lacks_files = disk.f_files > 0 and disk.f_favail == 0
    if lacks_bytes or lacks_files:
        return full_disk(folder)
    return None


def macos_protection(path: Path | str) -> Obstacle | None:
    """Say so if the path leads into a folder that macOS closes until its owner allows a program.

    A terminal asks for that by itself. A service under launchd may simply be refused.
    """
    if sys.platform != "darwin":
        return None
    target = _as_macos_compares(path)
    for name, folder in _PROTECTED_BY_MACOS.items():
        if target.is_relative_to(_as_macos_compares(Path.home() / folder)):
            return Obstacle(
                f"macOS keeps {name} closed to a service until you allow it",
                f"Add {os.path.realpath(sys.executable)} under System Settings > Privacy & "
                "Security > Full Disk Access, then run: enso service restart",
            )
    return None


def macos_advice(path: Path | str, complaint: str) -> str:
    """What to add to another program's complaint about a path, if macOS may be behind it."""
    obstacle = macos_protection(path)
    if obstacle and os.strerror(errno.EPERM) in complaint:
        return f"{obstacle.cause}. {obstacle.fix}"
    return ""


def _as_macos_compares(path: Path | str) -> Path:
    return Path(os.path.realpath(path).lower())


def obstacle_behind(error: OSError, path: Path | str) -> Obstacle | None:
    """The obstacle that an error at this path stands for, if it is one with a known way out."""
    match error.errno:
        case errno.ENOSPC | errno.EDQUOT:
            return full_disk(path)
        case errno.EROFS:
            return read_only_disk(path)
        case errno.EPERM:  # A file's own mode gives EACCES.
            return macos_protection(path)
    return None


def explain(error: OSError, path: Path | str = "", verb: str = "use") -> EnsoError:
    """Put the system's error in the user's words. `path` stands in if the error names none."""
    path = str(error.filename or path)
    reason = error.strerror or str(error)
    if not path:
        return EnsoError(f"{reason}.")
    obstacle = obstacle_behind(error, path)
    if obstacle:
        return EnsoError(f"Cannot {verb} {path}, because {obstacle.cause}.", hint=obstacle.fix)
    return EnsoError(f"Cannot {verb} {path}: {reason}.")
