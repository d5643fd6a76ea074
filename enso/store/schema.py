"""Opening enso.db and bringing its schema up to date."""

import os
from pathlib import Path

import apsw

from enso.core.errors import EnsoError
from enso.store.rows import bind, scalar

MIGRATIONS = Path(__file__).parent / "migrations"
BUSY_MS = 1000


def migrations() -> dict[int, Path]:
    """The migration files, by the schema version each one produces."""
    return dict(sorted((int(p.name.partition("_")[0]), p) for p in MIGRATIONS.glob("*.sql")))


def open_reader(path: Path) -> apsw.Connection:
    db = apsw.Connection(str(path), flags=apsw.SQLITE_OPEN_READONLY)
    db.set_busy_timeout(5 * BUSY_MS)
    db.convert_binding = bind
    check_version(db)
    return db


def open_writer(path: Path) -> apsw.Connection:
    """Open the database, creating and migrating it as needed. A newer one is left untouched."""
    if not path.exists():
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    db = apsw.Connection(str(path))
    try:
        db.set_busy_timeout(BUSY_MS)
        db.convert_binding = bind
        behind = check_version(db) < max(migrations())
        db.pragma("journal_mode", "wal")
        db.pragma("synchronous", "full")
        db.pragma("foreign_keys", True)
        db.pragma("secure_delete", True)  # Or forgotten text would stay in free pages.
        if behind:
            _migrate(db)
    except BaseException:
        db.close()
        raise
    return db


def check_version(db: apsw.Connection) -> int:
    version: int = scalar(db, "PRAGMA user_version")
    if version > (known := max(migrations())):
        raise EnsoError(
            f"enso.db has schema version {version}, newer than the {known} this Enso knows.",
            hint="Install the newer Enso again, or restore a backup.",
        )
    return version


def _migrate(db: apsw.Connection) -> None:
    db.execute("BEGIN IMMEDIATE")
    version = check_version(db)  # Again: another process may have got here first.
    for number, path in migrations().items():
        if number > version:
            db.execute(path.read_text("utf-8")).fetchall()
            db.pragma("user_version", number)
    db.execute("COMMIT")
