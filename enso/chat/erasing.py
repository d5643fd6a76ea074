"""Blanking the inbox's and the outbox's copies of a message that memory is forgetting."""

from typing import Any

import apsw

from enso.outbox import store as outbox
from enso.store import scalar

FORGOTTEN = "(forgotten)"


def erase_copies(db: apsw.Connection, turn_id: int, role: str, text: str) -> None:
    """`role` says whether the text was the turn's request or its reply."""
    conversation = scalar(db, "SELECT conversation FROM _enso_turns WHERE id = ?", (turn_id,))
    if conversation is None:  # The turn has expired, but later ones may still quote it.
        sql = "SELECT conversation FROM _enso_messages WHERE turn_id = ? LIMIT 1"
        conversation = scalar(db, sql, (turn_id,))
    involved = replied = [turn_id]
    if role != "assistant":
        involved, replied = _blank_request(db, conversation, turn_id)
    outbox.blank_replies(db, replied, FORGOTTEN)

    sql = "SELECT id FROM _enso_turns WHERE conversation = ?"
    senders = [id for (id,) in db.execute(sql, (conversation,))]
    sql = """
        SELECT id, started_at, ended_at FROM _enso_turns
        WHERE id IN (SELECT value FROM json_each(?))
    """
    outbox.blank_quotes(db, text, FORGOTTEN, senders, list(db.execute(sql, (involved,))))

    # Someone may have answered by quoting it.
    db.execute(
        """
        UPDATE _enso_turns SET message = json_set(message, '$.context', '')
        WHERE conversation = ? AND id > ? AND instr(message ->> 'context', ?)
        """,
        (conversation, turn_id, text.strip().partition("\n")[0][:40]),
    )


def _blank_request(
    db: apsw.Connection, conversation: str, turn_id: int
) -> tuple[list[int], list[int]]:
    """Blank each try at a request. Returns the turns involved, and those that got a notice."""
    tries: list[Any] = db.execute(
        """
        UPDATE _enso_turns
        SET message = json_set(message, '$.text', :blank, '$.context', '',
                               '$.attachments', json('[]')),
            state = iif(state IN ('done', 'running', 'retried'), state, 'dropped'),
            ended_at = iif(state = 'queued', received_at, ended_at)
        WHERE conversation = :conversation AND message ->> 'message_id' = (
            SELECT message ->> 'message_id' FROM _enso_turns WHERE id = :turn)
        RETURNING id, identity, state
        """,
        {"blank": FORGOTTEN, "conversation": conversation, "turn": turn_id},
    ).fetchall()
    commands = [
        int(identity.removeprefix("retry:"))
        for _, identity, _ in tries
        if identity.startswith("retry:")
    ]
    unanswered = [id for id, _, state in tries if state != "done"]
    return [id for id, _, _ in tries] + commands, unanswered + commands
