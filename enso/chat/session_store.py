"""The SQL of where each conversation works, and of its sessions there."""

from datetime import datetime

import apsw
from attrs import frozen

from enso.chat.model import ChatTurn
from enso.core.times import now
from enso.providers.model import ContextUsed, Outcome, Session, Usage
from enso.store import fetch, fetch_one, scalar
from enso.transports.base import Incoming

MAX_KNOWN = 200


def repository(db: apsw.Connection, conversation: str) -> str:
    """The chosen repository's path, or nothing while the conversation works in its workspace."""
    sql = "SELECT path FROM _enso_repositories WHERE conversation = ? AND is_chosen"
    return str(scalar(db, sql, (conversation,)) or "")


def choose_repository(db: apsw.Connection, conversation: str, path: str) -> None:
    sql = "UPDATE _enso_repositories SET is_chosen = 0 WHERE conversation = ?"
    db.execute(sql, (conversation,))
    if path:
        sql = "INSERT OR REPLACE INTO _enso_repositories VALUES (?, ?, 1, ?)"
        db.execute(sql, (conversation, path, now()))


def used_repositories(db: apsw.Connection) -> list[str]:
    """Those that any conversation has chosen, the latest first."""
    sql = "SELECT path FROM _enso_repositories GROUP BY path ORDER BY max(chosen_at) DESC"
    return [str(path) for (path,) in db.execute(sql)]


@frozen
class _SessionRow:
    provider: str
    id: str
    totals: Usage


def sessions(db: apsw.Connection, turn: ChatTurn) -> dict[str, Session]:
    """The sessions that continue in this turn's folder, by provider."""
    sql = "SELECT * FROM _enso_sessions WHERE conversation = ? AND repository = ? AND workspace = ?"
    rows = fetch(db, _SessionRow, sql, (turn.conversation, turn.repository, turn.workspace))
    return {row.provider: Session(row.id, row.totals) for row in rows}


def keep(db: apsw.Connection, turn: ChatTurn, provider: str, session: Session) -> None:
    """Make this the session that the conversation continues in the turn's folder."""
    db.execute(
        "INSERT OR REPLACE INTO _enso_sessions VALUES (?, ?, ?, ?, ?, ?)",
        (turn.conversation, provider, turn.workspace, session.id, session.totals, turn.repository),
    )


def drop(db: apsw.Connection, turn: ChatTurn, provider: str | None = None) -> None:
    """Give up one provider's session in the turn's folder, or else all of them."""
    sql = """
        DELETE FROM _enso_sessions
        WHERE conversation = ? AND repository = ? AND provider = coalesce(?, provider)
    """
    db.execute(sql, (turn.conversation, turn.repository, provider))


def is_used_by_another(db: apsw.Connection, conversation: str, id: str) -> bool:
    sql = "SELECT 1 FROM _enso_sessions WHERE id = ? AND conversation <> ?"
    return bool(scalar(db, sql, (id, conversation)))


@frozen
class KnownSession:
    """A session that a chat has used. `message` is the first that it took from there."""

    provider: str
    id: str
    updated_at: datetime
    totals: Usage
    context: ContextUsed | None
    instructions: str
    growth: int  # Tokens, since it began or was compacted.
    message: Incoming


_KNOWN = """
    SELECT known.*, turn.message
    FROM _enso_known_sessions AS known JOIN _enso_turns AS turn ON turn.id = known.first_turn
"""


def known(db: apsw.Connection, provider: str, id: str) -> KnownSession | None:
    sql = f"{_KNOWN} WHERE known.provider = ? AND known.id = ?"
    return fetch_one(db, KnownSession, sql, (provider, id))


def known_in_folder(db: apsw.Connection, turn: ChatTurn) -> list[KnownSession]:
    sql = f"""
        {_KNOWN} WHERE turn.repository = ?1 AND (?1 <> '' OR turn.workspace = ?2)
        ORDER BY updated_at DESC LIMIT ?3
    """
    return fetch(db, KnownSession, sql, (turn.repository, turn.workspace, MAX_KNOWN))


def note_use(db: apsw.Connection, turn: ChatTurn, outcome: Outcome, session: Session) -> None:
    db.execute(
        """
        INSERT INTO _enso_known_sessions (provider, id, first_turn, updated_at, totals, context)
        VALUES (?, ?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET updated_at = excluded.updated_at, totals = excluded.totals,
                                  context = coalesce(excluded.context, context)
        """,
        (outcome.agent.provider, session.id, turn.id, now(), session.totals, outcome.context),
    )


def note_growth(db: apsw.Connection, provider: str, id: str, tokens: int) -> None:
    """Count the session as used just now, and as this much larger."""
    sql = """
        UPDATE _enso_known_sessions SET growth = growth + ?, updated_at = ?
        WHERE provider = ? AND id = ?
    """
    db.execute(sql, (tokens, now(), provider, id))


def note_instructions(db: apsw.Connection, provider: str, id: str, digest: str) -> None:
    sql = "UPDATE _enso_known_sessions SET instructions = ? WHERE provider = ? AND id = ?"
    db.execute(sql, (digest, provider, id))


def note_compaction(db: apsw.Connection, provider: str, id: str) -> None:
    """What was known of its context no longer holds, and its instructions may be gone."""
    sql = """
        UPDATE _enso_known_sessions SET context = NULL, instructions = '', growth = 0
        WHERE provider = ? AND id = ?
    """
    db.execute(sql, (provider, id))
