"""Storing and reading episodes and notes."""

from datetime import datetime

import apsw

from enso.memory.model import OPERATOR, Kind, Reader, Scope, Summary
from enso.memory.store import index, visible
from enso.store import fetch, fetch_one, scalar

_COLUMNS = """
    s.*, (SELECT json_group_array(message) FROM _enso_citations WHERE summary = s.id)
    AS source_messages
"""


def get(
    db: apsw.Connection, kind: Kind, ids: list[int], reader: Reader = OPERATOR
) -> list[Summary]:
    """Those of `ids` that the reader sees, in the order given."""
    scope = Scope(reader)
    return fetch(
        db,
        Summary,
        f"""
        SELECT {_COLUMNS}
        FROM json_each(:ids) wanted CROSS JOIN _enso_summaries s ON s.id = wanted.value
        WHERE {visible.summaries(kind, scope)} ORDER BY wanted.key
        """,
        visible.bound(scope, ids=ids),
    )


def find_note(db: apsw.Connection, workspace: str, name: str) -> Summary | None:
    """A workspace's note, even one that it cannot see just now."""
    sql = f"SELECT {_COLUMNS} FROM _enso_summaries s WHERE workspace = ? AND name = ?"
    return fetch_one(db, Summary, sql, (workspace, name))


def by_id(db: apsw.Connection, id: int) -> Summary | None:
    sql = f"SELECT {_COLUMNS} FROM _enso_summaries s WHERE id = ? AND workspace IS NOT NULL"
    return fetch_one(db, Summary, sql, (id,))


def pinned(db: apsw.Connection, reader: Reader) -> list[Summary]:
    """The pinned notes that a workspace sees, oldest first."""
    sql = "SELECT id FROM _enso_summaries WHERE pinned AND workspace = ? ORDER BY id"
    ids = [id for (id,) in db.execute(sql, (reader.workspace,))]
    return get(db, "notes", ids, reader)


def count_notes(db: apsw.Connection, workspace: str | None) -> int:
    sql = "SELECT count(*) FROM _enso_summaries WHERE workspace = ? AND name IS NOT NULL"
    return int(scalar(db, sql, (workspace,)))


def workspaces_with_notes(db: apsw.Connection) -> list[str]:
    sql = "SELECT DISTINCT workspace FROM _enso_summaries WHERE name IS NOT NULL ORDER BY 1"
    return [name for (name,) in db.execute(sql)]


def without_cues(db: apsw.Connection, reader: Reader, limit: int) -> list[Summary]:
    """The oldest notes whose present text has not been given cues."""
    sql = f"""
        SELECT {_COLUMNS} FROM _enso_summaries s
        WHERE kind = 'note' AND cued <> revision AND {visible.summaries("notes", Scope(reader))}
        ORDER BY id LIMIT :limit
    """
    return fetch(db, Summary, sql, visible.bound(Scope(reader), limit=limit))


def set_cues(db: apsw.Connection, old: Summary, cues: list[str]) -> None:
    """Replace the cues. That makes no new revision, since nothing that is shown changes."""
    _detach(db, old)
    _attach(db, old.id, old.source_messages, cues)


def earlier_text(db: apsw.Connection, id: int, revision: int) -> str | None:
    sql = "SELECT text FROM _enso_revisions WHERE summary = ? AND revision = ?"
    text: str | None = scalar(db, sql, (id, revision))
    return text


def set_pinned(db: apsw.Connection, id: int, is_pinned: bool) -> None:
    db.execute("UPDATE _enso_summaries SET pinned = ? WHERE id = ?", (is_pinned, id))


def citing(db: apsw.Connection, message: int) -> list[Summary]:
    sql = f"""
        SELECT {_COLUMNS} FROM _enso_citations c JOIN _enso_summaries s ON s.id = c.summary
        WHERE c.message = ?
    """
    return fetch(db, Summary, sql, (message,))


def add(
    db: apsw.Connection,
    workspace: str,
    name: str | None,
    at: datetime,
    topic: str,
    summary: str,
    sources: list[int],
    cues: list[str] | None = None,
) -> int:
    """Store a note or, without a name, an episode."""
    kind = "episode" if name is None else "note"
    db.execute(
        """
        INSERT INTO _enso_summaries (kind, workspace, name, revision, at, topic, summary)
        VALUES (?, ?, ?, 1, ?, ?, ?)
        """,
        (kind, workspace, name, at, topic, summary),
    )
    id = db.last_insert_rowid()
    _attach(db, id, sources, cues)
    return id


def revise(
    db: apsw.Connection,
    old: Summary,
    topic: str,
    summary: str,
    sources: list[int],
    cues: list[str] | None = None,
) -> None:
    """Without new cues it keeps the old ones, until the memory job renews them."""
    db.execute(
        """
        INSERT INTO _enso_revisions SELECT ?, ?, ?, ?
        WHERE EXISTS (SELECT 1 FROM _enso_briefings WHERE instr(profile || recalled, ?))
        """,
        (old.id, old.revision, old.summary, old.source_messages, f'"{old.ref}.{old.revision}"'),
    )
    _detach(db, old)
    sql = "UPDATE _enso_summaries SET revision = revision + 1, topic = ?, summary = ? WHERE id = ?"
    db.execute(sql, (topic, summary, old.id))
    _attach(db, old.id, sources, cues)


def remove(db: apsw.Connection, old: Summary) -> None:
    _detach(db, old)
    db.execute(
        """
        UPDATE _enso_summaries
        SET workspace = NULL, name = NULL, topic = '', summary = '', pinned = 0, cues = '[]'
        WHERE id = ?
        """,
        (old.id,),
    )
    db.execute("DELETE FROM _enso_revisions WHERE summary = ?", (old.id,))
    if old.kind == "note":  # Or the memory job would read its sources, and save it again.
        sql = """
            UPDATE _enso_messages SET pending = 0
            WHERE id IN (SELECT value FROM json_each(?)) AND workspace = ?
        """
        db.execute(sql, (old.source_messages, old.workspace))


def revive(
    db: apsw.Connection,
    id: int,
    workspace: str,
    name: str | None,
    topic: str,
    summary: str,
    sources: list[int],
) -> None:
    """Fill the row of one that was removed."""
    sql = """
        UPDATE _enso_summaries
        SET revision = revision + 1, workspace = ?, name = ?, topic = ?, summary = ? WHERE id = ?
    """
    db.execute(sql, (workspace, name, topic, summary, id))
    _attach(db, id, sources, None)


def _attach(db: apsw.Connection, id: int, sources: list[int], cues: list[str] | None) -> None:
    db.executemany("INSERT INTO _enso_citations VALUES (?, ?)", [(id, m) for m in set(sources)])
    if cues is not None:
        db.execute("UPDATE _enso_summaries SET cues = ?, cued = revision WHERE id = ?", (cues, id))
    stored = by_id(db, id)
    assert stored is not None
    index.add_summary(db, stored)


def _detach(db: apsw.Connection, old: Summary) -> None:
    db.execute("DELETE FROM _enso_citations WHERE summary = ?", (old.id,))
    index.remove_summary(db, old)
