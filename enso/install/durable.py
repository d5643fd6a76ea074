"""Making what an update has written survive a power cut."""

import os
import sys
from pathlib import Path

STAGED = "manifest.json"  # A release's folder holds this file once it is whole.


def sync(path: Path) -> None:
    """Put a file's contents, or the renames in a directory, on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def sync_tree(root: Path) -> None:
    for path in (*root.rglob("*"), root, root.parent):
        if not path.is_symlink():
            sync(path)


def sync_if_being_staged() -> None:
    """Sync this release, with any Python that was fetched for it, unless it is marked as whole.

    The updater is the previous release's, and might not. But each asks a release for its version
    just before marking it.
    """
    release = Path(sys.prefix)
    runtime = release.parent.parent
    is_managed = release.parent.name == "releases" and (runtime / "update.lock").exists()
    if not is_managed or (release / STAGED).exists():
        return
    sync_tree(release)
    python = Path(sys.base_prefix).resolve()
    if python.is_relative_to(runtime.resolve()):
        sync_tree(python)
