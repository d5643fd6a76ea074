"""Empty things that stand where a protected path is missing, so that nothing can be made there.

On Linux a sandbox can only mount over what exists. The CLIs' own sandboxes make some placeholders
too, and leave them behind if a command is cut short. All of them are cleared away once the last
sandbox in that folder is done with them.
"""

import os
import shutil
import stat
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from enso.core.files import sha256
from enso.core.folders import entries_below
from enso.core.locks import locked


def is_placeholder(path: Path) -> bool:
    """Whether it is an empty file that cannot be written, or a folder with nothing else in it."""
    try:
        status = path.lstat()
    except OSError:
        return False
    if not stat.S_ISDIR(status.st_mode):
        return _is_blank(status)
    # In a `.git`, a CLI's sandbox makes writable files too. Elsewhere one may be the owner's.
    return all(
        stat.S_ISDIR(each.st_mode) or _is_blank(each) or (path.name == ".git" and not each.st_size)
        for _, each in entries_below(path)
    )


def _is_blank(status: os.stat_result) -> bool:
    return stat.S_ISREG(status.st_mode) and not status.st_size and not status.st_mode & 0o222


def make(path: Path) -> None:
    """A name with a suffix gets a file, since a CLI stops at a folder in place of its settings."""
    with suppress(OSError):  # It is there already, or else the agent cannot make it either.
        if path.suffix:
            os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o444))
        else:
            path.mkdir()


@contextmanager
def cleared_afterwards(paths: Iterable[Path], locks: Path) -> Iterator[None]:
    """After the block, remove those of these paths that are placeholders.

    Removing a mount point would unmount it in another sandbox. So each sandbox shares a lock on
    the folder, and only one that can have it alone removes anything.
    """
    by_lock: dict[Path, list[Path]] = {}
    for path in paths:
        by_lock.setdefault(locks / sha256(os.fsencode(path.parent))[:32], []).append(path)
    try:
        with ExitStack() as held:
            for lock in by_lock:
                held.enter_context(locked(lock, wait=True, shared=True))
            yield
    finally:
        for lock, beside in by_lock.items():
            with locked(lock) as is_last:
                for path in filter(is_placeholder, beside if is_last else ()):
                    _remove(path)


def _remove(path: Path) -> None:
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()
