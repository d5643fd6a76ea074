"""Where notes live, and the rule that no path or symlink leads out of a root."""

import os
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from pathlib import Path

from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.text import one_line
from enso.home.paths import Home

SHARED = "shared"
MAX_PATH = 1000
MAX_NAME = 240  # Bytes; leaves room under the usual 255 for a draft's suffix.


@frozen
class Root:
    name: str
    path: Path

    def locate(self, path: str) -> Path:
        """Where a path below this root is, or would be. Refuses one that could lead out."""
        place = self.path
        for part in clean_path(path).split("/"):
            place /= part
            if place.is_symlink():
                raise EnsoError(f"{place} is a symbolic link, and Enso follows none in knowledge.")
        return place


def root_name(workspace: str) -> str:
    if workspace == SHARED:
        return f"{SHARED}.workspace"
    return workspace


def find_roots(home: Home) -> list[Root]:
    """The shared root, then one per workspace.

    The shared root may itself be a link to a vault. A workspace's may not, since an agent that is
    confined to its workspace could aim that one anywhere.
    """
    own = (Root(root_name(n), home.workspaces / n / "knowledge") for n in home.workspace_names())
    return [Root(SHARED, home.knowledge), *(root for root in own if not root.path.is_symlink())]


def clean_path(path: str) -> str:
    """A path below a root in its plain form, or an error that says why it is not one."""
    parts = [part for part in path.strip().split("/") if part not in ("", ".")]
    if path.strip().startswith(("/", "~/")) or ".." in parts:
        problem = "leads out of the knowledge root"
    elif not parts or any(part.startswith(".") for part in parts):
        problem = "is empty or hidden"
    elif len(path) > MAX_PATH or any(
        len(part.encode(errors="replace")) > MAX_NAME for part in parts
    ):
        problem = "is too long"
    elif any(character < " " for character in "".join(parts)):
        problem = "holds a control character"
    else:
        return "/".join(parts)
    raise EnsoError(
        f"The path {one_line(path, 80)!r} {problem}.",
        hint="Name a place below the root, like People/Ada.",
    )


def walk(
    folder: Path | str, prefix: str = "", *, strict: bool = False
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything below a folder but hidden names and folders. Symlinks are listed, not entered.

    A folder that cannot be listed counts as empty, unless `strict`.
    """
    entries = []
    with nullcontext() if strict else suppress(OSError), os.scandir(folder) as listing:
        entries = [entry for entry in listing if entry.name[0] != "."]
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from walk(entry.path, f"{prefix}{entry.name}/", strict=strict)
        else:
            yield prefix + entry.name, entry
