"""The record of what memory gave each turn. It holds only ids, so forgetting need not touch it."""

import json

import apsw
from attrs import frozen

from enso.memory import refs
from enso.memory.entries import Entry, Held
from enso.memory.model import OPERATOR
from enso.memory.search import Item
from enso.store import scalar

HELD_TURNS = 200  # A longer session has been compacted, and has lost what came before these.


@frozen
class Given:
    """What a turn's prompt quoted, as it is now. What has been forgotten since is left out."""

    profile: list[Item]
    recalled: list[Item]


def add(
    db: apsw.Connection, turn_id: int, session_id: str, profile: list[Entry], recalled: list[Entry]
) -> None:
    db.execute(
        "INSERT OR REPLACE INTO _enso_briefings VALUES (?, ?, ?, ?)",
        (turn_id, session_id, [each.key for each in profile], [each.key for each in recalled]),
    )


def follow_fork(db: apsw.Connection, old_id: str, new_id: str) -> None:
    """A session that carries on under a new id holds all that it held before."""
    db.execute("UPDATE _enso_briefings SET session = ? WHERE session = ?", (new_id, old_id))


def given_with(db: apsw.Connection, message_id: int) -> Given:
    """What was given to the turn that this message belongs to."""
    turn_id = scalar(db, "SELECT turn_id FROM _enso_messages WHERE id = ?", (message_id,))
    return given_to(db, turn_id)


def given_to(db: apsw.Connection, turn_id: int) -> Given:
    sql = "SELECT profile, recalled FROM _enso_briefings WHERE turn_id = ?"
    profile, recalled = db.execute(sql, (turn_id,)).get or ("[]", "[]")
    return Given(_load(db, profile), _load(db, recalled))


def _load(db: apsw.Connection, keys: str) -> list[Item]:
    items = (refs.get(db, Entry.ref_of(key), OPERATOR) for key in json.loads(keys))
    return [item for item in items if item is not None]


def held_by(db: apsw.Connection, session_id: str, conversation: str) -> Held:
    """What a session was shown, and what was said in it."""
    sql = """
        SELECT json_group_array(json_array(turn_id, json(profile), json(recalled))) FROM (
            SELECT * FROM _enso_briefings WHERE session = ? ORDER BY turn_id DESC LIMIT ?)
    """
    turn_ids = []
    shown: set[str] = set()
    for turn_id, profile, recalled in json.loads(scalar(db, sql, (session_id, HELD_TURNS))):
        turn_ids.append(turn_id)
        shown.update(profile, recalled)
    # No index leads from a turn to its messages, but they are among the conversation's latest.
    sql = """
        SELECT json_group_array(id) FROM (
            SELECT id, turn_id FROM _enso_messages WHERE conversation = ? ORDER BY at DESC LIMIT ?)
        WHERE turn_id IN (SELECT value FROM json_each(?))
    """
    said = json.loads(scalar(db, sql, (conversation, 3 * HELD_TURNS, turn_ids)))
    return Held(set(said), shown)


def conversations_given(db: apsw.Connection, refs: list[str]) -> list[str]:
    """Those whose present session was shown one of these items."""
    sql = """
        SELECT DISTINCT conversation FROM _enso_sessions JOIN _enso_briefings ON session = id
        WHERE EXISTS (
            SELECT 1 FROM json_each(?) AS ref
            WHERE instr(profile || recalled, '"' || ref.value || '"')
               OR instr(profile || recalled, '"' || ref.value || '.'))
    """
    return [conversation for (conversation,) in db.execute(sql, (refs,))]
