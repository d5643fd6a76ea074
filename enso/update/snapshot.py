"""What a new release may change as it starts: the database, config.json and the bundled files."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import apsw

from enso.core import disk
from enso.core.errors import EnsoError
from enso.core.files import file_behind, write_atomic
from enso.home.bundles import FORMAT_KEY, recorded_hashes
from enso.home.paths import Home
from enso.install.durable import sync, sync_tree
from enso.store.failures import diagnose
from enso.store.schema import refuse_emptied


def copy_database(source: Path, target: Path) -> None:
    """Make a consistent copy in one file, whoever is writing and whatever the schema is."""
    refuse_emptied(source)
    target.unlink(missing_ok=True)
    target.touch(0o600)
    at_fault = source
    try:
        with closing(apsw.Connection(str(source), flags=apsw.SQLITE_OPEN_READONLY)) as live:
            live.set_busy_timeout(30_000)
            live.pragma("user_version")
            at_fault = target  # The source can be read.
            with (
                closing(apsw.Connection(str(target))) as copy,
                copy.backup("main", live, "main") as backup,
            ):
                backup.step()
    except apsw.Error as error:
        cannot_open = at_fault == source and not isinstance(error, apsw.BusyError)
        if cannot_open and disk.obstacle_to_writing(source.resolve().parent):
            _copy_unopened(source.resolve(), target)
            return
        cause, fix = diagnose(error, at_fault)
        raise EnsoError(f"Cannot copy {source}, because {cause}.", hint=fix) from None


def _copy_unopened(source: Path, target: Path) -> None:
    """Copy a database, with its log of recent commits, as plain files.

    On a full or read-only disk SQLite cannot make the scratch file that it needs in order to
    read. That file would be there if any process had the database open, so none is writing.
    """
    log = Path(f"{source}-wal")
    before = _versions(source, log)
    for file, copy in ((source, target), (log, Path(f"{target}-wal"))):
        if file.exists():
            # `copyfile` would blame the source for a target's full disk.
            with file.open("rb") as reading, copy.open("wb") as writing:
                shutil.copyfileobj(reading, writing)
    if _versions(source, log) != before:
        raise EnsoError(f"{source} changed while it was being copied.", hint="Try again.")
    try:
        with closing(apsw.Connection(str(target))) as db:
            db.pragma("wal_checkpoint", "truncate")
    except apsw.Error as error:
        cause, fix = diagnose(error, target)
        raise EnsoError(f"Cannot copy {source}, because {cause}.", hint=fix) from None


def _versions(*files: Path) -> list[tuple[int, int]]:
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.exists()]


def take(home: Home, folder: Path) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    for name in _files(home.root):
        _copy(home.root / name, folder / name)
    if home.db.exists():
        copy_database(home.db, folder / home.db.name)
    sync_tree(folder)


def put_back(home: Home, folder: Path, failed: Path) -> None:
    """Return to the snapshot, keeping in `failed` all that it replaces. Safe to repeat."""
    db = file_behind(home.db)
    for suffix in ("-wal", "-shm", ""):
        _set_aside(Path(f"{db}{suffix}"), failed / f"{home.db.name}{suffix}")
    if (saved := folder / home.db.name).exists():
        copy_database(saved, draft := failed.parent / "restoring.db")
        shutil.move(draft, db)
    # .bundles.json goes last, as it is what names the files that the new release added.
    names = {*_files(home.root), *_files(folder)}
    for name in sorted(names, key=lambda name: name == home.bundles.name):
        old = folder / name
        new = home.root / name
        if old.is_file() and new.is_file() and old.read_bytes() == new.read_bytes():
            continue
        if old.is_file() and new.is_symlink():  # The link stays, and its file goes back.
            new = file_behind(new)
        _set_aside(new, failed / name)
        if old.is_file():
            _copy(old, new)
        else:
            _prune(new.parent, home.root)
    sync(home.root)


def _files(root: Path) -> list[str]:
    home = Home(root)
    names = (home.config.name, home.bundles.name, *recorded_hashes(home).keys() - {FORMAT_KEY})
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
