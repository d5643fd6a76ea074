"""Taking a message's text out of every row that holds it, and then out of the log."""

from typing import Any

import apsw

from enso.memory import words
from enso.memory.model import Message, Summary
from enso.memory.store import index, summaries
from enso.store import scalar
from enso.store.schema import BUSY_MS

FORGOTTEN = "(forgotten)"
_UNSWEPT = "memory:unswept"


def remove_message(db: apsw.Connection, message: Message) -> list[Summary]:
    """Empty a message, its copies and whatever cites it. Returns the last of these."""
    if turn_id := scalar(db, "SELECT turn_id FROM _enso_messages WHERE id = ?", (message.id,)):
        _blank_copies(db, message, turn_id)
    tokens = index.message_tokens(message, words.tokens(message.text))
    index.remove(db, index.MESSAGES, message.id, tokens)
    db.execute(
        """
        UPDATE _enso_messages SET workspace = NULL, sender = '', text = '', pending = 0, words = 0
        WHERE id = ?
        """,
        (message.id,),
    )
    cited_by = summaries.citing(db, message.id)
    for summary in cited_by:  # They may well quote it.
        summaries.remove(db, summary)
    db.execute("INSERT OR REPLACE INTO _enso_marks VALUES (?, ?)", (f"{_UNSWEPT}:{message.id}", ""))
    return cited_by


def _blank_copies(db: apsw.Connection, message: Message, turn_id: int) -> None:
    given = {"conversation": message.conversation, "text": message.text, "blank": FORGOTTEN}
    if message.role == "assistant":
        turns = replied = [turn_id]
    else:
        turns, replied = _blank_request(db, message.conversation, turn_id)
    db.execute(
        """
        UPDATE _enso_outbox SET text = :blank
        WHERE kind = 'reply' AND turn_id IN (SELECT value FROM json_each(:replied))
        """,
        given | {"replied": replied},
    )
    # A warm process signs what it sends with an earlier turn's id, so the time counts too.
    db.execute(
        """
        UPDATE _enso_outbox SET text = :blank
        WHERE turn_id IN (SELECT id FROM _enso_turns WHERE conversation = :conversation)
          AND kind = 'background' AND instr(text, :text) AND EXISTS (
              SELECT 1 FROM _enso_turns AS own WHERE own.id IN (SELECT value FROM json_each(:turns))
              AND (own.id = turn_id OR created_at BETWEEN own.started_at AND own.ended_at))
        """,
        given | {"turns": turns},
    )
    # Someone may have answered by quoting it.
    db.execute(
        """
        UPDATE _enso_turns SET message = json_set(message, '$.context', '')
        WHERE conversation = :conversation AND id > :turn AND instr(message ->> 'context', :start)
        """,
        given | {"turn": turn_id, "start": message.text.strip().partition("\n")[0][:40]},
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
    commands = [int(name[6:]) for _, name, _ in tries if name.startswith("retry:")]
    unanswered = [id for id, _, state in tries if state != "done"]
    return [id for id, _, _ in tries] + commands, unanswered + commands


def is_unswept(db: apsw.Connection, id: int) -> bool:
    """Whether forgetting this message was begun and never finished."""
    return bool(scalar(db, "SELECT 1 FROM _enso_marks WHERE name = ?", (f"{_UNSWEPT}:{id}",)))


def mark_swept(db: apsw.Connection, id: int) -> None:
    db.execute("DELETE FROM _enso_marks WHERE name = ?", (f"{_UNSWEPT}:{id}",))


def empty_log(db: apsw.Connection) -> bool:
    """Truncate the write-ahead log, which holds old copies of pages. False if a reader needs it."""
    db.set_busy_timeout(50)  # Every other write waits while this does.
    try:
        db.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE)
    except apsw.BusyError:
        return False
    finally:
        db.set_busy_timeout(BUSY_MS)
    return True
