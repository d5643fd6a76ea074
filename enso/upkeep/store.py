"""Upkeep's SQL."""

import apsw

from enso.core.place import Place
from enso.outbox import store as outbox
from enso.store import scalar
from enso.store.marks import set_mark
from enso.store.rows import bind
from enso.store.schema import migrations


def add_news(db: apsw.Connection, mark: str, value: str, place: Place, text: str) -> bool:
    """Queue a notice unless it is the one last queued under this mark."""
    if is_news := set_mark(db, mark, value):
        outbox.add_background(db, place, text, "enso")
    return is_news


def last_private_chat(db: apsw.Connection) -> Place | None:
    """Where the owner last spoke to Enso alone, among the recent messages."""
    conversation = scalar(
        db,
        """
        SELECT conversation FROM (SELECT * FROM _enso_turns ORDER BY id DESC LIMIT 200)
        WHERE workspace <> '' AND (json_extract(message, '$.origin.channel_name') = 'dm'
                                   OR conversation LIKE 'terminal:%')
        ORDER BY id DESC LIMIT 1
        """,
    )
    return Place.parse(conversation) if conversation else None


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
