"""What a new release may change as it starts: the database, config.json and the bundled files."""

import json
import os
import shutil
from contextlib import closing
from pathlib import Path

import apsw

from enso.core.errors import EnsoError
from enso.core.files import write_atomic
from enso.home.paths import Home
from enso.upkeep.runtime import sync_directory


def copy_database(source: Path, target: Path) -> None:
    """Make a consistent copy in one file, whoever is writing and whatever the schema is."""
    target.unlink(missing_ok=True)
    target.touch(0o600)
    try:
        with (
            closing(apsw.Connection(str(source), flags=apsw.SQLITE_OPEN_READONLY)) as live,
            closing(apsw.Connection(str(target))) as copy,
        ):
            live.set_busy_timeout(30_000)
            with copy.backup("main", live, "main") as backup:
                backup.step()
    except apsw.Error as error:
        raise EnsoError(f"Cannot copy {source} ({error}).", hint="See: enso doctor") from None


def take(home: Home, folder: Path) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    for name in _files(home.root):
        _copy(home.root / name, folder / name)
    if home.db.exists():
        copy_database(home.db, folder / home.db.name)
    sync_directory(folder)


def put_back(home: Home, folder: Path, failed: Path) -> None:
    """Return to the snapshot, keeping in `failed` all that it replaces. Safe to repeat."""
    for suffix in ("-wal", "-shm", ""):
        _set_aside(home.root / f"{home.db.name}{suffix}", failed / f"{home.db.name}{suffix}")
    if (saved := folder / home.db.name).exists():
        copy_database(saved, draft := failed.parent / "restoring.db")
        draft.replace(home.db)
    # .bundles.json goes last, as it is what names the files that the new release added.
    names = {*_files(home.root), *_files(folder)}
    for name in sorted(names, key=lambda name: name == home.bundles.name):
        old = folder / name
        new = home.root / name
        if old.is_file() and new.is_file() and old.read_bytes() == new.read_bytes():
            continue
        _set_aside(new, failed / name)
        if old.is_file():
            _copy(old, new)
        else:
            _prune(new.parent, home.root)
    sync_directory(home.root)


def _files(root: Path) -> list[str]:
    home = Home(root)
    try:
        bundled = list(json.loads(home.bundles.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        bundled = []
    names = (home.config.name, home.bundles.name, *bundled)
    return [name for name in names if (root / name).is_file()]


def _copy(source: Path, target: Path) -> None:
    write_atomic(target, source.read_bytes(), source.stat().st_mode & 0o777)


def _set_aside(path: Path, target: Path) -> None:
    """Move a file away, unless an earlier attempt has already kept a copy there."""
    target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if os.path.lexists(path) and not os.path.lexists(target):
        shutil.move(path, target)
    path.unlink(missing_ok=True)


def _prune(folder: Path, root: Path) -> None:
    """Remove a skill's or a job's directory once it is empty, or it would count as broken."""
    while folder != root and folder.parent != root and folder.is_dir() and not os.listdir(folder):
        folder.rmdir()
        folder = folder.parent
