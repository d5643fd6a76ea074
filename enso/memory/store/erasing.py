"""Taking a message's text out of every row that holds it, and then out of the log."""

from collections.abc import Callable

import apsw

from enso.history import store as history
from enso.memory.model import Message, Summary
from enso.memory.store import index, summaries
from enso.store import scalar
from enso.store.marks import get_mark, remove_mark, set_mark
from enso.store.schema import BUSY_MS

_UNSWEPT = "memory:unswept"

# Blanks what chat keeps of a turn's request or reply, given the turn's id, the role and the text.
EraseCopies = Callable[[apsw.Connection, int, str, str], None]


def remove_message(
    db: apsw.Connection, message: Message, erase_copies: EraseCopies
) -> list[Summary]:
    """Empty a message, its copies and whatever cites it. Returns the last of these."""
    turn_id = scalar(db, "SELECT turn_id FROM _enso_messages WHERE id = ?", (message.id,))
    if turn_id:
        erase_copies(db, turn_id, message.role, message.text)
    index.remove_message(db, message)
    sql = "DELETE FROM _enso_revisions WHERE ? IN (SELECT value FROM json_each(sources))"
    db.execute(sql, (message.id,))
    db.execute(
        """
        UPDATE _enso_messages SET workspace = NULL, sender = '', text = '', pending = 0, words = 0
        WHERE id = ?
        """,
        (message.id,),
    )
    cited_by = summaries.citing(db, message.id)
    for summary in cited_by:  # They may well quote it.
        remove_summary(db, summary, erase_copies)
    for id in history.summaries_that_cited(db, message.id):
        history.forget(db, "summary", id)
    set_mark(db, f"{_UNSWEPT}:{message.id}", "")
    return cited_by


def remove_summary(db: apsw.Connection, summary: Summary, erase_copies: EraseCopies) -> None:
    """Empty an episode or a note, and the chat replies that listed it."""
    summaries.remove(db, summary)
    history.forget(db, "summary", str(summary.id))
    sql = "DELETE FROM _enso_listings WHERE summary = ? RETURNING turn_id"
    for (turn_id,) in list(db.execute(sql, (summary.id,))):
        erase_copies(db, turn_id, "assistant", summary.summary)


def record_listing(db: apsw.Connection, notes: list[Summary], turn_id: int) -> None:
    """Note that a turn's reply quotes these notes, so that it is erased with any of them."""
    rows = [(note.id, turn_id) for note in notes]
    db.executemany("INSERT OR IGNORE INTO _enso_listings VALUES (?, ?)", rows)


def unswept(db: apsw.Connection) -> list[int]:
    """The messages that were forgotten, but whose text may still be in the file."""
    sql = "SELECT name FROM _enso_marks WHERE name GLOB ?"
    return [int(name.rpartition(":")[2]) for (name,) in db.execute(sql, (f"{_UNSWEPT}:*",))]


def is_unswept(db: apsw.Connection, id: int) -> bool:
    """Whether forgetting this message was begun and never finished."""
    return get_mark(db, f"{_UNSWEPT}:{id}") is not None


def mark_swept(db: apsw.Connection, ids: list[int]) -> None:
    for id in ids:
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
