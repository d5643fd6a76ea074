"""The outbox's SQL. After committing new rows, call `env.changed("outbox", place.chat)`."""

import apsw

from enso.core.place import Origin, Place
from enso.core.redact import redact
from enso.core.times import now
from enso.outbox.model import Outgoing
from enso.store import fetch, fetch_one, scalar


def add_reply(db: apsw.Connection, place: Place, text: str, turn_id: int | None) -> int:
    """Queue the answer to a message. The next turn is not shown it."""
    return _add(db, place, "reply", text, "enso", turn_id)


def add_background(
    db: apsw.Connection, place: Place, text: str, source: str, turn_id: int | None = None
) -> int:
    """Queue something said outside a reply. The next turn there is shown it."""
    return _add(db, place, "background", text, source, turn_id)


def _add(
    db: apsw.Connection, place: Place, kind: str, text: str, source: str, turn_id: int | None
) -> int:
    db.execute(
        """
        INSERT INTO _enso_outbox (chat, place, kind, text, source, turn_id, unread, created_at)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?)
        """,
        (place.chat, place, kind, redact(text), source, turn_id, kind == "background", now()),
    )
    return db.last_insert_rowid()


_IN_CONVERSATION = "chat = :chat AND unread AND (:direct OR place IN (:chat, :place))"


def _conversation(origin: Origin) -> dict[str, object]:
    return {"chat": origin.place.chat, "place": origin.place, "direct": origin.is_direct}


def consume(db: apsw.Connection, origin: Origin) -> list[Outgoing]:
    """Take the background messages that this origin's conversation has not been shown."""
    sql = f"UPDATE _enso_outbox SET unread = 0 WHERE {_IN_CONVERSATION} RETURNING *"
    return sorted(fetch(db, Outgoing, sql, _conversation(origin)), key=lambda row: row.id)


def retire(db: apsw.Connection, origin: Origin, turn_id: int) -> None:
    """A turn knows what it sent to its own conversation, so the next need not be shown it."""
    db.execute(
        f"UPDATE _enso_outbox SET unread = 0 WHERE {_IN_CONVERSATION} AND turn_id = :turn",
        _conversation(origin) | {"turn": turn_id},
    )


def is_delivered(db: apsw.Connection, turn_id: int) -> bool:
    """Whether no reply to this turn is still waiting."""
    sql = "SELECT 1 FROM _enso_outbox WHERE turn_id = ? AND kind = 'reply' AND state = 'queued'"
    return not scalar(db, sql, (turn_id,))


def next_queued(db: apsw.Connection, chat: str) -> Outgoing | None:
    return fetch_one(
        db,
        Outgoing,
        """
        SELECT * FROM _enso_outbox
        WHERE state <> 'delivered' AND state = 'queued' AND chat = ? ORDER BY id LIMIT 1
        """,
        (chat,),
    )


def waiting_chats(db: apsw.Connection) -> list[str]:
    sql = "SELECT DISTINCT chat FROM _enso_outbox WHERE state <> 'delivered' AND state = 'queued'"
    return [str(chat) for (chat,) in db.execute(sql)]


def undelivered(db: apsw.Connection) -> dict[str, int]:
    sql = "SELECT state, count(*) FROM _enso_outbox WHERE state <> 'delivered' GROUP BY state"
    return {"queued": 0, "parked": 0} | dict(db.execute(sql))


def record_progress(
    db: apsw.Connection, id: int, receipts: list[str], state: str, error: str | None = None
) -> None:
    db.execute(
        "UPDATE _enso_outbox SET receipts = ?, state = ?, error = ? WHERE id = ?",
        (receipts, state, error, id),
    )
