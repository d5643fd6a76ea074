"""What lies inside a folder, and whether a path does, wherever its symbolic links lead."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path


def resolved(path: Path | str) -> Path:
    """The path with its links followed, whether or not it exists."""
    return Path(os.path.realpath(str(path).replace("\0", "")))


def is_inside(path: Path | str, folders: Iterable[Path | str]) -> bool:
    target = resolved(path)
    return any(target.is_relative_to(resolved(folder)) for folder in folders)


def is_ordinary_file_in(path: Path | str, folders: Iterable[Path]) -> bool:
    """Whether the path is inside one of the folders and is not hidden.

    Hidden files hold the hooks and settings of Git and of the agent CLIs.
    """
    target = resolved(path)
    for folder in map(resolved, folders):
        if target.is_relative_to(folder):
            parts = target.relative_to(folder).parts
            if not any(part.startswith(".") for part in parts):
                return True
    return False


def is_repository(folder: Path) -> bool:
    """Whether a folder is the top of a Git checkout. As for Git, an empty `.git` makes none."""
    git = folder / ".git"
    is_worktree = os.path.isfile(git)
    return is_worktree or os.path.lexists(git / "HEAD")


def entries_below(folder: Path) -> Iterator[tuple[str, os.stat_result]]:
    """The name and status of all that can be read below a folder. Links are not followed."""
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            with suppress(OSError):  # It went while the folder was being read.
                yield name, os.lstat(os.path.join(parent, name))
