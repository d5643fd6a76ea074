"""A conversation as it is read: its title, any stretch of it, and the turns behind that."""

import apsw
from attrs import frozen

from enso.memory.model import Message
from enso.store import fetch, fetch_one, scalar

_OF_CONVERSATION = """
    _enso_messages INDEXED BY _enso_messages_by_conversation
    WHERE conversation = :key AND workspace IS NOT NULL
"""


@frozen
class Stretch:
    """Consecutive messages, oldest first, and whether there are more on either side."""

    messages: list[Message]
    has_earlier: bool
    has_later: bool


def holds(db: apsw.Connection, key: str, id: int) -> bool:
    """Whether a message is of this conversation. A forgotten one keeps its place."""
    sql = "SELECT 1 FROM _enso_messages WHERE id = ? AND conversation = ?"
    return bool(scalar(db, sql, (id, key)))


def before(db: apsw.Connection, key: str, id: int | None, size: int) -> Stretch:
    """Return the messages up to this one, or else the latest."""
    found = _beyond(db, key, id, "<", size + 1)
    return Stretch(found[:size][::-1], len(found) > size, id is not None)


def after(db: apsw.Connection, key: str, id: int | None, size: int) -> Stretch:
    """Return the messages that follow this one, or else the first."""
    found = _beyond(db, key, id, ">", size + 1)
    return Stretch(found[:size], id is not None, len(found) > size)


def around(db: apsw.Connection, key: str, id: int, size: int) -> Stretch:
    earlier = before(db, key, id, size // 2)
    room = size - len(earlier.messages)
    later = _beyond(db, key, id, ">=", room + 1)
    return Stretch(earlier.messages + later[:room], earlier.has_earlier, len(later) > room)


def _beyond(db: apsw.Connection, key: str, id: int | None, sign: str, limit: int) -> list[Message]:
    """Return the messages on one side of this one, the nearest first."""
    order = "DESC" if sign == "<" else "ASC"
    side = f"AND (at, id) {sign} (SELECT at, id FROM _enso_messages WHERE id = :id)" if id else ""
    sql = f"SELECT * FROM {_OF_CONVERSATION} {side} ORDER BY at {order}, id {order} LIMIT :limit"
    return fetch(db, Message, sql, {"key": key, "id": id, "limit": limit})


def title_of(db: apsw.Connection, key: str) -> str:
    """Return an imported chat's title, or else its first words. Any other goes by its place."""
    sql = f"SELECT * FROM {_OF_CONVERSATION} ORDER BY at, id LIMIT 1"
    first = fetch_one(db, Message, sql, {"key": key})
    if first is None or first.channel or not first.transport:
        return key
    title = scalar(db, "SELECT title FROM _enso_titles WHERE conversation = ?", (key,))
    return str(title or first.text.strip() or key)


def sources(db: apsw.Connection) -> list[str]:
    """List the assistants that chats were imported from, hopping along their index."""
    names = [""]
    sql = "SELECT min(transport) FROM _enso_messages WHERE channel = '' AND transport > ?"
    while name := scalar(db, sql, (names[-1],)):
        names.append(name)
    return names[1:]


def turns(db: apsw.Connection, messages: list[Message]) -> dict[int, list[int]]:
    """Return the ids of these messages, in their order, by the turn that they belong to."""
    sql = """
        SELECT turn_id, m.id FROM json_each(?) wanted CROSS JOIN _enso_messages m
        ON m.id = wanted.value WHERE turn_id IS NOT NULL ORDER BY wanted.key
    """
    found: dict[int, list[int]] = {}
    for turn_id, id in db.execute(sql, ([each.id for each in messages],)):
        found.setdefault(turn_id, []).append(id)
    return found
