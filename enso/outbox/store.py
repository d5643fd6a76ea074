"""The outbox's SQL. Queuing a row wakes its chat's courier once the transaction commits."""

from datetime import datetime
from pathlib import Path

import apsw
from attrs import evolve

from enso.core.errors import EnsoError
from enso.core.place import Origin, Place
from enso.core.redact import hide_secrets
from enso.core.times import from_ms, now
from enso.outbox import button_store
from enso.outbox.model import ButtonsChanged, MessageQueued, Offer, Outgoing
from enso.store import after_commit, fetch, fetch_one, scalar
from enso.transports.base import Button


def add_reply(db: apsw.Connection, place: Place, text: str | Offer, turn_id: int | None) -> int:
    """Queue the answer to a message. The next turn is not shown it."""
    return _add(db, place, "reply", text, "enso", turn_id)


def add_background(
    db: apsw.Connection, place: Place, text: str | Offer, source: str, turn_id: int | None = None
) -> int:
    """Queue something said outside a reply. The next turn there is shown it."""
    return _add(db, place, "background", text, source, turn_id)


def add_reminder(db: apsw.Connection, place: Place, text: str | Offer, source: str) -> int:
    """Like `add_background`, but it is heard even in quiet hours."""
    return _add(db, place, "reminder", text, source, None)


def add_aside(db: apsw.Connection, place: Place, text: str) -> None:
    """Have the next turn there shown something that the person knows, and so is not sent."""
    id = add_background(db, place, text, "enso")
    db.execute("UPDATE _enso_outbox SET state = 'delivered' WHERE id = ?", (id,))


def add_sent(
    db: apsw.Connection,
    place: Place,
    text: str,
    source: str,
    turn_id: int | None,
    file: Path | None,
    key: str | None,
) -> tuple[int, bool]:
    """Queue a background message unless its source has used the key. Returns (id, is_new)."""
    sql = "SELECT id FROM _enso_outbox WHERE source = ? AND action_key = ?"
    if key and (earlier := scalar(db, sql, (source, key))):
        return earlier, False
    id = add_background(db, place, text, source, turn_id)
    db.execute("UPDATE _enso_outbox SET file = ?, action_key = ? WHERE id = ?", (file, key, id))
    return id, True


def set_file(db: apsw.Connection, id: int, file: Path) -> None:
    """Make a message that has just been queued the caption of this file."""
    db.execute("UPDATE _enso_outbox SET file = ? WHERE id = ?", (file, id))


def add_question(
    db: apsw.Connection,
    place: Place,
    text: str,
    source: str,
    turn_id: int | None,
    buttons: list[Button],
) -> int:
    id = _add(db, place, "question", text, source, turn_id)
    db.execute("UPDATE _enso_outbox SET buttons = ? WHERE id = ?", (buttons, id))
    return id


def decide_question(db: apsw.Connection, button: str, verdict: str, *, answered: bool) -> None:
    """Record the verdict on the question with this button. One that nobody has seen is dropped."""
    db.execute(
        """
        UPDATE _enso_outbox
        SET verdict = :verdict, state = iif(state = 'queued' AND NOT :answered, 'dropped', state)
        WHERE buttons IS NOT NULL AND kind = 'question' AND verdict IS NULL
          AND instr(buttons, :button)
        """,
        {"verdict": verdict, "answered": answered, "button": button},
    )
    after_commit(ButtonsChanged())


def open_questions(db: apsw.Connection) -> list[Outgoing]:
    sql = """
        SELECT * FROM _enso_outbox
        WHERE buttons IS NOT NULL AND kind = 'question' AND verdict IS NULL ORDER BY id
    """
    return fetch(db, Outgoing, sql)


def remove_buttons(db: apsw.Connection, id: int) -> None:
    db.execute("UPDATE _enso_outbox SET buttons = NULL WHERE id = ?", (id,))
    after_commit(ButtonsChanged())


def _add(
    db: apsw.Connection,
    place: Place,
    kind: str,
    text: str | Offer,
    source: str,
    turn_id: int | None,
) -> int:
    if isinstance(text, Offer):
        id = _add(db, place, kind, text.text, source, turn_id)
        button_store.attach(db, id, text)
        return id
    is_unread = kind in ("background", "reminder")
    db.execute(
        """
        INSERT INTO _enso_outbox (chat, place, kind, text, source, turn_id, unread, created_at)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?)
        """,
        (place.chat, place, kind, hide_secrets(text), source, turn_id, is_unread, now()),
    )
    after_commit(MessageQueued(place.chat))
    return db.last_insert_rowid()


_IN_VIEW = "(:places IS NULL OR place IN (SELECT value FROM json_each(:places)))"
_IN_CONVERSATION = f"chat IN (:chat, :person) AND unread AND {_IN_VIEW}"


def _conversation(origin: Origin) -> dict[str, object]:
    person = origin.person or origin.place
    places = None
    if origin.threads_in_view is not None:
        places = [str(evolve(origin.place, thread=each)) for each in origin.threads_in_view]
    return {"chat": origin.place.chat, "person": person.chat, "places": places}


def unread(db: apsw.Connection, origin: Origin) -> list[Outgoing]:
    """The background messages that this origin's conversation has not been shown."""
    sql = f"SELECT * FROM _enso_outbox WHERE {_IN_CONVERSATION}"
    return sorted(fetch(db, Outgoing, sql, _conversation(origin)), key=lambda row: row.id)


def said_lately(db: apsw.Connection, origin: Origin) -> list[Outgoing]:
    """The last messages that may have reached this origin's chat, newest first.

    One that is queued may be there before its receipt is here. Commands' answers are left out.
    """
    sql = """
        SELECT * FROM _enso_outbox
        WHERE chat IN (:chat, :person) AND (receipts <> '[]' OR state = 'queued' AND NOT held)
        AND NOT EXISTS (
            SELECT 1 FROM _enso_turns AS turn
            WHERE turn.id = turn_id AND turn.state IN ('handled', 'steered', 'queued')
        )
        ORDER BY id DESC LIMIT 200
    """
    return fetch(db, Outgoing, sql, _conversation(origin))


def last_request_at(db: apsw.Connection, origin: Origin) -> datetime | None:
    """When this person last gave the agent something to answer in this conversation."""
    sql = """
        SELECT received_at FROM _enso_turns
        WHERE conversation = ? AND state <> 'handled' AND message ->> '$.origin.user_id' = ?
        ORDER BY id DESC LIMIT 1
    """
    at = scalar(db, sql, (origin.conversation, origin.user_id))
    return from_ms(at) if at else None


def receipts_of_replies(db: apsw.Connection, turn_id: int | None) -> list[str]:
    sql = "SELECT value FROM _enso_outbox, json_each(receipts) WHERE turn_id = ? AND kind = 'reply'"
    return [str(receipt) for (receipt,) in db.execute(sql, (turn_id,))]


def mark_read(db: apsw.Connection, rows: list[Outgoing]) -> None:
    db.executemany("UPDATE _enso_outbox SET unread = 0 WHERE id = ?", [(row.id,) for row in rows])


def drop_replies_underway(db: apsw.Connection, origin: Origin) -> int:
    """Give up the rest of any reply to this conversation that is half sent. Returns how many."""
    db.execute(
        """
        UPDATE _enso_outbox SET state = 'dropped'
        WHERE state <> 'delivered' AND state = 'queued' AND chat = :chat AND kind = 'reply'
          AND (:places IS NULL OR place = :place) AND receipts <> '[]'
        """,
        _conversation(origin) | {"place": origin.place},
    )
    return db.changes()


def last_reply(db: apsw.Connection, turn_id: int) -> str:
    sql = """
        SELECT text FROM _enso_outbox WHERE turn_id = ? AND kind = 'reply'
        ORDER BY file IS NOT NULL, id DESC
    """
    return str(scalar(db, sql, (turn_id,)) or "")


def blank_replies(db: apsw.Connection, turn_ids: list[int], blank: str) -> None:
    sql = "UPDATE _enso_outbox SET text = ? WHERE kind = 'reply' AND turn_id = ?"
    db.executemany(sql, [(blank, id) for id in turn_ids])


def blank_questions(db: apsw.Connection, turn_ids: list[int], blank: str) -> None:
    """A verdict may quote a typed answer, after a colon."""
    sql = """
        UPDATE _enso_outbox SET text = ?1, verdict = iif(instr(verdict, ':'), ?1, verdict)
        WHERE kind = 'question' AND turn_id = ?2
    """
    db.executemany(sql, [(blank, id) for id in turn_ids])


def blank_quotes(
    db: apsw.Connection,
    text: str,
    blank: str,
    senders: list[int],
    during: list[tuple[int, int | None, int | None]],
) -> None:
    """Blank what quotes `text`, if one of the turns `senders` sent it during one of these turns.

    Each of those is an id, a start and an end. The time counts because a warm process may sign
    what it sends with an earlier turn's id.
    """
    db.executemany(
        """
        UPDATE _enso_outbox SET text = ?1
        WHERE turn_id IN (SELECT value FROM json_each(?2)) AND kind <> 'reply' AND instr(text, ?3)
          AND (turn_id = ?4 OR created_at BETWEEN ?5 AND ?6)
        """,
        [(blank, senders, text, *turn) for turn in during],
    )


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
    """The first in line. That is a held message only if the chat has no other."""
    return fetch_one(
        db,
        Outgoing,
        """
        SELECT * FROM _enso_outbox
        WHERE state <> 'delivered' AND state = 'queued' AND chat = ? ORDER BY held, id LIMIT 1
        """,
        (chat,),
    )


def hold(db: apsw.Connection, row: Outgoing, reason: str) -> Outgoing | None:
    """Let later messages pass this one, and return the one that its chat should send next."""
    db.execute("UPDATE _enso_outbox SET held = 1, error = ? WHERE id = ?", (reason, row.id))
    return next_queued(db, row.place.chat)


_HELD = "state <> 'delivered' AND state = 'queued' AND chat = ? AND held = 1"


def has_held(db: apsw.Connection, chat: str) -> bool:
    return bool(scalar(db, f"SELECT 1 FROM _enso_outbox WHERE {_HELD} LIMIT 1", (chat,)))


def release_held(db: apsw.Connection, chat: str) -> Outgoing | None:
    """Put a chat's held messages back in line, and return the first that it should send."""
    db.execute(f"UPDATE _enso_outbox SET held = 0, error = NULL WHERE {_HELD}", (chat,))
    return next_queued(db, chat)


def waiting_chats(db: apsw.Connection) -> list[str]:
    sql = "SELECT DISTINCT chat FROM _enso_outbox WHERE state <> 'delivered' AND state = 'queued'"
    return [str(chat) for (chat,) in db.execute(sql)]


def undelivered(db: apsw.Connection) -> dict[str, int]:
    sql = "SELECT state, count(*) FROM _enso_outbox WHERE state <> 'delivered' GROUP BY state"
    counts = dict(db.execute(sql))
    return {state: counts.get(state, 0) for state in ("queued", "parked")}


def get(db: apsw.Connection, id: int) -> Outgoing:
    row = fetch_one(db, Outgoing, "SELECT * FROM _enso_outbox WHERE id = ?", (id,))
    if not row:
        raise EnsoError(f"There is no message {id}.", hint="See them: enso message list")
    return row


def progress(db: apsw.Connection, id: int) -> Outgoing:
    """A message, with the error of whichever one is holding up its chat."""
    row = get(db, id)
    head = next_queued(db, row.place.chat) if row.state == "queued" else None
    if head and not row.held:
        return evolve(row, error=head.error)
    return row


def recent(db: apsw.Connection, limit: int, state: str | None, chat: str | None) -> list[Outgoing]:
    """The newest messages, and any older ones that are parked; newest first."""
    return fetch(
        db,
        Outgoing,
        """
        WITH wanted AS NOT MATERIALIZED (
            SELECT * FROM _enso_outbox
            WHERE (:state IS NULL OR state = :state) AND (:chat IS NULL OR chat = :chat)
        )
        SELECT * FROM (SELECT * FROM wanted ORDER BY id DESC LIMIT :limit)
        UNION SELECT * FROM wanted WHERE state <> 'delivered' AND state = 'parked'
        ORDER BY id DESC
        """,
        {"limit": limit, "state": state, "chat": chat},
    )


def unclaimed(db: apsw.Connection, chat: str, receipts: list[str]) -> str | None:
    """The first of these receipts that no message to the chat already holds."""
    sql = "SELECT 1 FROM _enso_outbox, json_each(receipts) WHERE chat = ? AND value = ? LIMIT 1"
    return next((each for each in receipts if not scalar(db, sql, (chat, each))), None)


def record_progress(
    db: apsw.Connection, row: Outgoing, receipts: list[str], state: str, error: str | None = None
) -> Outgoing | None:
    """Record how far a message got, and return the one that its chat should send next."""
    db.execute(
        """
        UPDATE _enso_outbox SET receipts = ?, state = ?, error = ?
        WHERE id = ? AND state = 'queued'
        """,
        (receipts, state, error, row.id),
    )
    if row.buttons:
        after_commit(ButtonsChanged())
    return next_queued(db, row.place.chat)


def reconsider(db: apsw.Connection, id: int, state: str) -> Outgoing:
    """Queue again, or drop, a message that has not been delivered."""
    row = get(db, id)
    if row.state not in ("queued", "parked"):
        raise EnsoError(f"Message {id} has been {row.state}.")
    db.execute(
        """
        UPDATE _enso_outbox SET state = ?1, error = NULL, unread = unread AND ?1 = 'queued'
        WHERE id = ?2
        """,
        (state, id),
    )
    after_commit(MessageQueued(row.place.chat))
    return get(db, id)
