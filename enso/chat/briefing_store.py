"""The record of what memory gave each turn. It holds ids and names, and no text."""

import json
from typing import Literal

import apsw
from attrs import frozen

from enso.memory import refs
from enso.memory.entries import KNOWLEDGE, Entry, Held
from enso.memory.model import OPERATOR, Message
from enso.memory.search import Item
from enso.memory.store import summaries
from enso.store import scalar

HELD_TURNS = 200  # A longer session has been compacted, and has lost what came before these.


@frozen
class Quoted:
    """Something that a turn's prompt quoted, and what has become of it."""

    is_profile: bool
    ref: str  # As a person would type it, also for a knowledge note.
    state: Literal["same", "corrected", "forgotten", "knowledge"]
    item: Item | None = None  # As it is now.
    text: str = ""  # As it was then, if that is still kept.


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


def quoted_with(db: apsw.Connection, message_id: int) -> list[Quoted]:
    """What was given to the turn that this message belongs to, in the prompt's order."""
    sql = """
        SELECT profile, recalled FROM _enso_briefings JOIN _enso_messages USING (turn_id)
        WHERE id = ?
    """
    profile, recalled = db.execute(sql, (message_id,)).get or ("[]", "[]")
    quoted = [_quoted(db, key, is_profile=True) for key in json.loads(profile)]
    return quoted + [_quoted(db, key, is_profile=False) for key in json.loads(recalled)]


def _quoted(db: apsw.Connection, key: str, *, is_profile: bool) -> Quoted:
    if key.startswith(KNOWLEDGE):
        return Quoted(is_profile, key.removeprefix(KNOWLEDGE).rpartition(".")[0], "knowledge")
    ref, _, revision = key.partition(".")
    item = refs.get(db, ref, OPERATOR)
    if item is None:
        return Quoted(is_profile, ref, "forgotten")
    if isinstance(item, Message):
        return Quoted(is_profile, ref, "same", item, item.text)
    then = item.summary
    if item.revision != int(revision):
        then = summaries.earlier_text(db, item.id, int(revision)) or ""
    return Quoted(is_profile, ref, "same" if then == item.summary else "corrected", item, then)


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
