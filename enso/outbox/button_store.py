"""The SQL of the buttons that outlast a restart. `enso.outbox.buttons` explains them."""

import os

import apsw
from attrs import frozen

from enso.core.place import Place
from enso.outbox.model import Action, ButtonPressed, ButtonsChanged, Offer, Outgoing
from enso.store import after_commit, fetch, fetch_one
from enso.transports.base import Button

_WITH_MESSAGE = """
    SELECT button.*, message.place, message.kind, (
        SELECT turn.message ->> '$.origin.user_id' FROM _enso_turns AS turn
        WHERE turn.id = message.turn_id AND message.kind = 'reply') AS asked_by
    FROM _enso_buttons AS button JOIN _enso_outbox AS message ON message.id = button.message_id
"""


@frozen
class StoredButton:
    """`place` and `kind` are those of its message."""

    data: str
    message_id: int
    action: Action
    user_id: str | None
    state: str
    place: Place
    kind: str
    asked_by: str | None  # The person to whom its message replies.


def new_button(label: str) -> Button:
    """A button whose data cannot be guessed."""
    return Button(label, os.urandom(12).hex())


def attach(db: apsw.Connection, message_id: int, offer: Offer) -> None:
    """Give a message that has just been queued its buttons."""
    if offer.subject:
        withdraw(db, offer.subject)
    buttons = [new_button(action.label) for action in offer.actions]
    for button, action in zip(buttons, offer.actions, strict=True):
        db.execute(
            """
            INSERT INTO _enso_buttons (data, message_id, action, subject, user_id)
            VALUES (?, ?, ?, ?, ?)
            """,
            (button.data, message_id, action, offer.subject, offer.user_id),
        )
    if buttons:
        db.execute("UPDATE _enso_outbox SET buttons = ? WHERE id = ?", (buttons, message_id))


def withdraw(db: apsw.Connection, subject: str, verdict: str = "") -> None:
    """Take back the unpressed buttons on this subject, and show `verdict` in their place."""
    sql = "DELETE FROM _enso_buttons WHERE subject = ? AND state = 'open' RETURNING message_id"
    for (message_id,) in set(db.execute(sql, (subject,))):
        decide(db, message_id, verdict)


def decide(db: apsw.Connection, message_id: int, verdict: str) -> bool:
    """Record what is to stand in place of a message's buttons. False if something does already."""
    sql = "UPDATE _enso_outbox SET verdict = ? WHERE id = ? AND verdict IS NULL"
    db.execute(sql, (verdict, message_id))
    after_commit(ButtonsChanged())
    return db.changes() > 0


def get(db: apsw.Connection, data: str) -> StoredButton | None:
    return fetch_one(db, StoredButton, f"{_WITH_MESSAGE} WHERE data = ?", (data,))


def of_message(db: apsw.Connection, message_id: int) -> list[StoredButton]:
    return fetch(db, StoredButton, f"{_WITH_MESSAGE} WHERE message_id = ?", (message_id,))


def mark_pressed(db: apsw.Connection, button: StoredButton) -> None:
    db.execute("UPDATE _enso_buttons SET state = 'pressed' WHERE data = ?", (button.data,))
    sql = "DELETE FROM _enso_buttons WHERE message_id = ? AND state = 'open'"
    db.execute(sql, (button.message_id,))
    after_commit(ButtonPressed(button.data))


def mark_started(db: apsw.Connection, data: str) -> None:
    db.execute("UPDATE _enso_buttons SET state = 'started' WHERE data = ?", (data,))


def remove(db: apsw.Connection, data: str) -> None:
    db.execute("DELETE FROM _enso_buttons WHERE data = ?", (data,))


def unfinished_presses(db: apsw.Connection) -> list[str]:
    return [data for (data,) in db.execute("SELECT data FROM _enso_buttons WHERE state <> 'open'")]


def next_decided(db: apsw.Connection) -> Outgoing | None:
    """The oldest message that still shows buttons although it has a verdict."""
    sql = """
        SELECT * FROM _enso_outbox
        WHERE buttons IS NOT NULL AND verdict IS NOT NULL AND state <> 'queued' ORDER BY id LIMIT 1
    """
    return fetch_one(db, Outgoing, sql)
