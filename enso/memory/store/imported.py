"""Storing messages from other assistants, each of them once.

Forking a conversation copies its messages, ids and all. So a message is looked for in every
conversation from its source, or a fork would double it, or bring it back after it was forgotten.
"""

import apsw

from enso.memory.model import NewMessage
from enso.memory.store import messages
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


def _is_known(db: apsw.Connection, said: NewMessage) -> bool:
    """A forgotten message has no workspace and no text, but keeps its id and its time."""
    sql = """
        SELECT 1 FROM _enso_messages INDEXED BY _enso_messages_imported
        WHERE channel = '' AND transport = ? AND external_id = ? AND at = ?
          AND (workspace IS NULL OR text = ?)
        LIMIT 1
    """
    return bool(scalar(db, sql, (said.transport, said.external_id, said.at, said.text)))
