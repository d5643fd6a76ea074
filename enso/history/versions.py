"""The state of one entry of a folder, and how to find it without being led elsewhere.

An agent can swap any of its folders for a link at any moment, and Enso is in no sandbox. So each
step of a path is opened from the one before, and never through a link.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal
from urllib.parse import quote, unquote_to_bytes

from attrs import frozen

from enso.history.model import MAX_KEPT
from enso.history.vault import Vault

FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# An `unkept` file is known only by its size and time. A `skipped` folder is not looked into.
Type = Literal["file", "folder", "link", "unkept", "skipped"]


@frozen
class Version:
    """`ref` is a file's hash, a link's target or an unkept file's time."""

    type: Type
    mode: int = 0
    size: int = 0
    ref: str = ""

    def __str__(self) -> str:
        return f"{self.type} {self.mode:o} {self.size} {self.ref}"

    @classmethod
    def parse(cls, text: str) -> "Version":
        type, mode, size, ref = text.split(" ")
        return cls(type, int(mode, 8), int(size), ref)  # type: ignore[arg-type]


def type_of(state: str | None) -> str:
    return (state or "").partition(" ")[0]


def escaped(path: str | os.PathLike[str]) -> str:
    """A path as the database can hold it, though its name may not be UTF-8."""
    return quote(os.fsencode(path))


def unescaped(text: str) -> str:
    return os.fsdecode(unquote_to_bytes(text))


def version_of(
    folder: int, name: str, status: os.stat_result, vault: Vault, room: int = MAX_KEPT
) -> Version | None:
    """An entry's version, whose contents are then kept if they fit. None for a socket or such."""
    mode = stat.S_IMODE(status.st_mode) & 0o777
    if stat.S_ISDIR(status.st_mode):
        return Version("folder", mode)
    if stat.S_ISLNK(status.st_mode):
        return Version("link", ref=escaped(os.readlink(name, dir_fd=folder)))
    if not stat.S_ISREG(status.st_mode):
        return None
    unkept = Version("unkept", mode, status.st_size, str(status.st_mtime_ns))
    if status.st_size > min(room, MAX_KEPT):
        return unkept
    try:
        # It may be a pipe by now, on which a plain open would wait for ever.
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(name, flags, dir_fd=folder), "rb") as file:
            data = file.read(status.st_size + 1) or b""
        return Version("file", mode, len(data), vault.keep(data))
    except OSError:  # It cannot be read, or the disk is full.
        return unkept


@contextmanager
def parent_of(root: os.PathLike[str], path: str) -> Iterator[tuple[int, str]]:
    """The open folder that holds this path, and the last name of the path."""
    *names, last = path.split("/")
    with ExitStack() as opened:
        folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
        opened.callback(os.close, folder)
        for name in names:
            folder = os.open(name, FOLDER, dir_fd=folder)
            opened.callback(os.close, folder)
        yield folder, last
