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
    """What SQLite finds wrong with the file. It reads every page."""
    return [str(line) for (line,) in db.execute("PRAGMA integrity_check(5)") if line != "ok"]


def blank() -> apsw.Connection:
    """An empty database in memory, to read when the real one cannot be."""
    db = apsw.Connection(":memory:")
    db.convert_binding = bind
    for path in migrations().values():
        db.execute(path.read_text("utf-8")).fetchall()
    return db
