"""The record of what chat turns were refused."""

import apsw

from enso.authority.model import Refusal


def record(db: apsw.Connection, turn_id: int, refusals: list[Refusal]) -> None:
    """Store a turn's refusals, unless its session was ended meanwhile, as forgetting does."""
    if refusals:
        sql = "UPDATE _enso_turns SET refused = ? WHERE id = ? AND keep_session"
        db.execute(sql, (refusals, turn_id))


def erase(db: apsw.Connection, turn_ids: list[int]) -> None:
    sql = "UPDATE _enso_turns SET refused = '[]' WHERE id IN (SELECT value FROM json_each(?))"
    db.execute(sql, (turn_ids,))
