"""Opening enso.db and bringing its schema up to date."""

import re
from contextlib import closing
from pathlib import Path

import apsw

from enso.core.errors import EnsoError
from enso.core.files import write_atomic
from enso.core.locks import locked
from enso.store import theirs
from enso.store.failures import RESTORE
from enso.store.rows import bind, scalar

MIGRATIONS = Path(__file__).parent / "migrations"
BUSY_MS = 1000
READER_BUSY_MS = 5000
CACHE_KB = 512  # For each connection. The system's own cache holds the rest of the file.


def migrations() -> dict[int, Path]:
    """The migration files, by the schema version each one produces."""
    return dict(sorted((int(p.name.partition("_")[0]), p) for p in MIGRATIONS.glob("*.sql")))


def refuse_emptied(path: Path) -> None:
    """Raise if the file has no bytes. SQLite would take it for a new database, and carry on."""
    if path.is_file() and path.stat().st_size == 0:
        raise EnsoError(
            f"{path} is empty, so something has erased what it held.",
            hint=f"{RESTORE}. To begin again with no history instead, delete the file.",
        )


def open_reader(path: Path) -> apsw.Connection:
    refuse_emptied(path)
    db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)
    db.set_busy_timeout(READER_BUSY_MS)
    db.convert_binding = bind
    check_version(db)
    db.pragma("cache_size", -CACHE_KB)
    return db


def open_writer(path: Path) -> apsw.Connection:
    """Open the database, creating and migrating it as needed. A newer one is left untouched."""
    if not path.exists():
        _create(path)
    refuse_emptied(path)
    db = apsw.Connection(str(path))
    try:
        db.set_busy_timeout(BUSY_MS)
        db.convert_binding = bind
        behind = check_version(db) < max(migrations())
        db.pragma("journal_mode", "wal")
        db.pragma("synchronous", "full")
        db.pragma("cache_size", -CACHE_KB)
        db.pragma("secure_delete", True)  # Or forgotten text would stay in free pages.
        if behind:
            migrate(db)
        db.pragma("foreign_keys", True)
    except BaseException:
        db.close()
        raise
    return db


def _create(path: Path) -> None:
    """Make a database with no tables in one step, so that an empty file always means damage."""
    with locked(path.parent / "runtime" / "database.lock", wait=True):
        if not path.exists():  # Again: another process may have got here first.
            for suffix in ("-wal", "-shm"):  # SQLite would apply a deleted database's log.
                Path(f"{path.resolve()}{suffix}").unlink(missing_ok=True)
            with closing(apsw.Connection(":memory:")) as blank:
                blank.pragma("user_version", 0)  # Any write gives it its first page.
                write_atomic(path, blank.serialize("main"), 0o600)


def check_version(db: apsw.Connection) -> int:
    version: int = scalar(db, "PRAGMA user_version")
    if version > (known := max(migrations())):
        raise EnsoError(
            f"enso.db has schema version {version}, newer than the {known} this Enso knows.",
            hint="Install the newer Enso again, or restore a backup.",
        )
    return version


def blank(version: int | None = None) -> apsw.Connection:
    """An empty database in memory, of this schema version or else the latest."""
    db = apsw.Connection(":memory:")
    db.convert_binding = bind
    for number, path in migrations().items():
        if version is None or number <= version:
            db.execute(path.read_text("utf-8")).fetchall()
    return db


def migrate(db: apsw.Connection) -> None:
    """Apply the migrations that the database lacks, in one transaction. Close it if this raises.

    They run without foreign keys, or dropping a table would reach the owner's rows that refer to
    it. So a migration that deletes rows must delete their dependants itself.
    """
    db.pragma("foreign_keys", False)
    db.execute("BEGIN IMMEDIATE")
    version = check_version(db)  # Again: another process may have got here first.
    scripts = [path.read_text("utf-8") for number, path in migrations().items() if number > version]
    needed = set(re.findall(r"\b_enso_\w+", "\n".join(scripts)))
    with closing(blank(version)) as model:
        ours = set(theirs.definitions(model))
    try:
        with theirs.out_of_the_way(db, ours, needed):
            for script in scripts:
                db.execute(script).fetchall()
    except (apsw.SQLError, apsw.ConstraintError) as error:
        raise EnsoError(
            f"enso.db cannot be brought up to date from schema version {version} ({error}).",
            hint=f"Undo any change that was made to its _enso_ tables. Or: {RESTORE}",
        ) from None
    db.pragma("user_version", max(migrations()))
    db.execute("COMMIT")
