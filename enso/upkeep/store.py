"""Upkeep's SQL."""

import apsw

from enso.store import scalar
from enso.store.rows import bind
from enso.store.schema import migrations


def move_outbox_files(db: apsw.Connection, old: str, new: str) -> None:
    db.execute(
        """
        UPDATE _enso_outbox SET file = :new || substr(file, length(:old) + 1)
        WHERE substr(file, 1, length(:old)) = :old
        """,
        {"old": old, "new": new},
    )


def schema_version(db: apsw.Connection) -> int:
    return int(scalar(db, "PRAGMA user_version"))


def damage(db: apsw.Connection) -> list[str]:
    """List what SQLite finds wrong with the file. This reads every page."""
    return [str(line) for (line,) in db.execute("PRAGMA integrity_check(5)") if line != "ok"]


def blank() -> apsw.Connection:
    """Return an empty database in memory, to read in place of one that cannot be read."""
    db = apsw.Connection(":memory:")
    db.convert_binding = bind
    for path in migrations().values():
        db.execute(path.read_text("utf-8")).fetchall()
    return db
