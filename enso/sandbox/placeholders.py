"""Empty folders that stand where a protected path is missing, so that nothing can be made there.

A sandbox can only mount over what exists. Git does not see an empty folder, so a repository gains
nothing by them. The CLIs' own sandboxes make such things too, and leave them behind when a command
is cut short. All of them are cleared away once the last sandbox in that folder has ended.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from enso.core.files import sha256
from enso.core.locks import locked


def is_placeholder(path: Path) -> bool:
    try:
        return not os.listdir(path)
    except OSError:
        return False


@contextmanager
def standing(paths: Iterable[Path], leftovers: Iterable[Path], locks: Path) -> Iterator[None]:
    """Keep these paths in being during the block. Afterwards `leftovers` go too, if they are empty.

    Removing a mount point would unmount it in another sandbox. So each sandbox shares a lock on
    the folder, and only one that can have it alone removes anything.
    """
    wanted = list(paths)
    folders = sorted({path.parent for path in wanted})
    lock_of = {folder: locks / sha256(os.fsencode(folder))[:32] for folder in folders}
    try:
        with ExitStack() as held:
            for lock in lock_of.values():
                held.enter_context(locked(lock, wait=True, shared=True))
            for path in wanted:
                with suppress(OSError):  # Where we cannot make it, neither can the agent.
                    path.mkdir()
            yield
    finally:
        for folder, lock in lock_of.items():
            with locked(lock) as is_last:
                if is_last:
                    inside = [path for path in (*leftovers, *wanted) if folder in path.parents]
                    _remove_if_empty(path for path in inside if _home_of(path, folders) == folder)


def _home_of(path: Path, folders: list[Path]) -> Path:
    return next(parent for parent in path.parents if parent in folders)


def _remove_if_empty(paths: Iterable[Path]) -> None:
    """An empty file goes only if it is read-only, as the sandboxes make theirs."""
    for path in paths:
        with suppress(OSError):
            status = path.lstat()
            if path.is_dir():
                path.rmdir()
            elif status.st_size == 0 and not status.st_mode & 0o222:
                path.unlink()
