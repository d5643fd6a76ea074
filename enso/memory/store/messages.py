"""Storing and reading messages."""

import apsw
from attrs import frozen

from enso.memory import english, words
from enso.memory.model import OPERATOR, Conversation, Message, NewMessage, Reader, Scope
from enso.memory.store import index, visible
from enso.store import fetch, scalar


@frozen
class TokenizedMessage:
    """A message with its search tokens, worked out beforehand so that the writer is not held up."""

    said: NewMessage
    tokens: str
    words: int
    asks: bool
    tells_time: bool

    @classmethod
    def of(cls, said: NewMessage) -> "TokenizedMessage":
        found = list(words.tokens(said.text))
        asks = said.text.rstrip().endswith(("?", "？", "؟"))
        tells_time = not english.TIME_WORDS.isdisjoint(found)
        return cls(said, index.message_tokens(said, found), len(found), asks, tells_time)


def add(
    db: apsw.Connection, batch: list[TokenizedMessage], *, pending: bool, turn_id: int | None = None
) -> int:
    """Store those that are new, and return how many were."""
    indexed = []
    for each in batch:
        said = each.said
        where = (said.conversation, said.external_id, said.workspace, said.transport, said.channel)
        traits = (each.words, each.asks, each.tells_time)
        db.execute(
            """
            INSERT INTO _enso_messages (conversation, external_id, workspace, transport, channel,
                sender, role, at, text, turn_id, pending, words, asks, tells_time)
            SELECT ?1, ?2, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?
            WHERE NOT EXISTS (
                SELECT 1 FROM _enso_messages WHERE conversation = ?1 AND external_id = ?2)
            """,
            (*where, said.sender, said.role, said.at, said.text, turn_id, pending, *traits),
        )
        if db.changes():
            indexed.append((db.last_insert_rowid(), said, each.tokens))
    index.add_messages(db, indexed)
    return len(indexed)


def id_of(db: apsw.Connection, said: NewMessage) -> int:
    sql = "SELECT id FROM _enso_messages WHERE conversation = ? AND external_id = ?"
    return int(scalar(db, sql, (said.conversation, said.external_id)))


def get(db: apsw.Connection, ids: list[int], reader: Reader = OPERATOR) -> list[Message]:
    """Those of `ids` that the reader sees, in the order given."""
    scope = Scope(reader)
    return fetch(
        db,
        Message,
        f"""
        SELECT m.* FROM json_each(:ids) wanted CROSS JOIN _enso_messages m ON m.id = wanted.value
        WHERE {visible.messages(scope, by_id=True)} ORDER BY wanted.key
        """,
        visible.bound(scope, ids=ids),
    )


def after(db: apsw.Connection, scope: Scope, id: int, limit: int) -> list[Message]:
    """The next messages in the order they were stored."""
    sql = f"""
        SELECT * FROM _enso_messages m NOT INDEXED
        WHERE id > :id AND {visible.messages(scope)} ORDER BY id LIMIT :limit
    """
    return fetch(db, Message, sql, visible.bound(scope, id=id, limit=limit))


def count(db: apsw.Connection, scope: Scope) -> int:
    sql = f"SELECT count(*) FROM _enso_messages m WHERE {visible.messages(scope)}"
    return int(scalar(db, sql, visible.bound(scope)))


def has_any(db: apsw.Connection, workspace: str) -> bool:
    sql = "SELECT 1 FROM _enso_messages WHERE workspace = ? LIMIT 1"
    return bool(scalar(db, sql, (workspace,)))


def conversations(db: apsw.Connection, limit: int = 200) -> list[Conversation]:
    """List conversations, latest first, each under the workspace of its last message."""
    return fetch(
        db,
        Conversation,
        """
        WITH counted AS (
            SELECT conversation, count(*) AS messages, max(at) AS last_at
            FROM _enso_messages GROUP BY conversation
        ), forgotten AS (
            SELECT conversation, count(*) AS messages
            FROM _enso_messages INDEXED BY _enso_messages_by_workspace
            WHERE workspace IS NULL GROUP BY conversation
        )
        SELECT c.conversation, c.messages - coalesce(f.messages, 0) AS messages, m.workspace,
               m.at AS last_at
        FROM counted c LEFT JOIN forgotten f USING (conversation)
        JOIN _enso_messages m ON m.id = (
            SELECT id FROM _enso_messages
            WHERE conversation = c.conversation AND +workspace IS NOT NULL
            ORDER BY at DESC, id DESC LIMIT 1)
        ORDER BY m.at DESC LIMIT ?
        """,
        (limit,),
    )


def oldest_pending_workspace(db: apsw.Connection) -> str | None:
    sql = "SELECT workspace FROM _enso_messages WHERE pending ORDER BY id LIMIT 1"
    workspace: str | None = scalar(db, sql)
    return workspace


_PENDING = "_enso_messages INDEXED BY _enso_messages_pending"


def pending(db: apsw.Connection, workspace: str, limit: int) -> list[Message]:
    sql = f"SELECT * FROM {_PENDING} WHERE pending AND workspace = ? ORDER BY id LIMIT ?"
    return fetch(db, Message, sql, (workspace, limit))


def count_pending(db: apsw.Connection, workspace: str) -> int:
    sql = f"SELECT count(*) FROM {_PENDING} WHERE pending AND workspace = ?"
    return int(scalar(db, sql, (workspace,)))


def settle(db: apsw.Connection, workspace: str, through: int) -> set[int]:
    """Mark a workspace's pending messages as handled, up to an id, and return their ids."""
    sql = f"""
        UPDATE {_PENDING} SET pending = 0 WHERE pending AND workspace = ? AND id <= ? RETURNING id
    """
    return {id for (id,) in db.execute(sql, (workspace, through))}
