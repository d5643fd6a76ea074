"""Taking a message's text out of every row that holds it, and then out of the log."""

import apsw

from enso.memory import words
from enso.memory.model import Message, Summary
from enso.memory.store import index, summaries
from enso.operations.env import Hooks
from enso.store import scalar
from enso.store.marks import get_mark, remove_mark, set_mark
from enso.store.schema import BUSY_MS

_UNSWEPT = "memory:unswept"


def remove_message(db: apsw.Connection, message: Message, hooks: Hooks) -> list[Summary]:
    """Empty a message, its copies and whatever cites it. Returns the last of these."""
    turn_id = scalar(db, "SELECT turn_id FROM _enso_messages WHERE id = ?", (message.id,))
    if turn_id:
        hooks.erase_copies(db, turn_id, message.role, message.text)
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
    set_mark(db, f"{_UNSWEPT}:{message.id}", "")
    return cited_by


def is_unswept(db: apsw.Connection, id: int) -> bool:
    """Whether forgetting this message was begun and never finished."""
    return get_mark(db, f"{_UNSWEPT}:{id}") is not None


def mark_swept(db: apsw.Connection, id: int) -> None:
    remove_mark(db, f"{_UNSWEPT}:{id}")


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
