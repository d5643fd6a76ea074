"""Storing messages from other assistants, each of them once.

Forking a conversation copies its messages, ids and all. So a message is looked for in every
conversation from its source, or a fork would double it, or bring it back after it was forgotten.
"""

import apsw

from enso.core.files import sha256
from enso.core.times import now
from enso.memory.model import ImportedNote, NewMessage
from enso.memory.store import messages, summaries
from enso.memory.store.messages import TokenizedMessage
from enso.store import scalar


def unknown(db: apsw.Connection, batch: list[NewMessage]) -> list[NewMessage]:
    return [said for said in batch if not _is_known(db, said)]


def add(db: apsw.Connection, batch: list[TokenizedMessage], *, pending: bool) -> int:
    """Store those that are new, and return how many were."""
    new: dict[object, TokenizedMessage] = {}
    for each in batch:
        said = each.said
        if not _is_known(db, said):
            new.setdefault((said.external_id, said.at, said.text), each)
    return messages.add(db, list(new.values()), pending=pending)


def add_notes(db: apsw.Connection, notes: list[ImportedNote], source: str, workspace: str) -> int:
    """Store those that are new, and return how many were.

    A note must cite a message, so each text is stored as one too. That also keeps a note that was
    corrected or forgotten from coming back with the next import.
    """
    added = 0
    for note in notes:
        key = sha256(f"{note.file}\n{note.text}")[:12]
        place = (workspace, f"{source}:{note.file}", key, source, "")
        said = NewMessage(*place, note.file, "assistant", now(), note.text)
        if messages.add(db, [TokenizedMessage.of(said)], pending=False):
            content = (note.topic, note.text, [messages.id_of(db, said)])
            id = summaries.add(db, workspace, f"{source}-{key}", said.at, *content)
            summaries.set_pinned(db, id, note.pinned)
            added += 1
    return added


def add_titles(db: apsw.Connection, workspace: str, titles: dict[str, str]) -> None:
    """Name the conversations that are wholly in this workspace, with nothing forgotten."""
    sql = """
        INSERT OR IGNORE INTO _enso_titles SELECT ?1, ?2
        WHERE (SELECT min(workspace IS ?3) FROM _enso_messages WHERE conversation = ?1)
    """
    db.executemany(sql, [(key, title, workspace) for key, title in titles.items() if title])


def _is_known(db: apsw.Connection, said: NewMessage) -> bool:
    """A forgotten message has no workspace and no text, but keeps its id and its time."""
    sql = """
        SELECT 1 FROM _enso_messages INDEXED BY _enso_messages_imported
        WHERE channel = '' AND transport = ? AND external_id = ? AND at = ?
          AND (workspace IS NULL OR text = ?)
        LIMIT 1
    """
    return bool(scalar(db, sql, (said.transport, said.external_id, said.at, said.text)))
