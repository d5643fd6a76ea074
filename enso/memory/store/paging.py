"""What lets a later page carry on exactly where an earlier one ended."""

import apsw

from enso.memory.model import Kind, Ranking, Scope
from enso.memory.store import visible
from enso.store import fetch_one, scalar

RANKINGS_KEPT = 1000


def latest(
    db: apsw.Connection, kind: Kind, scope: Scope, before: int | None, limit: int
) -> list[int] | None:
    """Ids newest first, from just after the row `before`. None if there never was such a row."""
    table = visible.TABLES[kind]
    (row, condition) = visible.rows(kind, scope)
    at = scalar(db, f"SELECT at FROM {table} WHERE id = ?", (before,))
    if before is not None:
        if at is None:
            return None
        condition += " AND (at, id) < (:at, :before)"
    sql = f"SELECT id FROM {table} {row} WHERE {condition} ORDER BY at DESC, id DESC LIMIT :limit"
    return [
        id for (id,) in db.execute(sql, visible.bound(scope, at=at, before=before, limit=limit))
    ]


def still_in(
    db: apsw.Connection, kind: Kind, scope: Scope, ids: list[int], limit: int
) -> list[int]:
    """The first of `ids` that are in scope now."""
    row, condition = visible.rows(kind, scope, by_id=True)
    sql = f"""
        SELECT {row}.id FROM json_each(:ids) wanted
        CROSS JOIN {visible.TABLES[kind]} {row} ON {row}.id = wanted.value
        WHERE {condition} ORDER BY wanted.key LIMIT :limit
    """
    return [id for (id,) in db.execute(sql, visible.bound(scope, ids=ids, limit=limit))]


def keep(db: apsw.Connection, ranking: Ranking) -> int:
    sql = "INSERT INTO _enso_rankings (kind, newest, ids) VALUES (?, ?, ?)"
    db.execute(sql, (ranking.kind, ranking.newest, ranking.ids))
    id = db.last_insert_rowid()
    db.execute("DELETE FROM _enso_rankings WHERE id <= ?", (id - RANKINGS_KEPT,))
    return id


def kept(db: apsw.Connection, id: int, kind: Kind) -> Ranking | None:
    sql = "SELECT * FROM _enso_rankings WHERE id = ? AND kind = ?"
    return fetch_one(db, Ranking, sql, (id, kind))
