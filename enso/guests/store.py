"""The SQL of invitations."""

from datetime import datetime

import apsw
from attrs import frozen

from enso.core.files import sha256
from enso.core.place import Origin
from enso.core.times import now
from enso.store import fetch, fetch_one


@frozen
class Invitation:
    id: int
    transport: str
    workspace: str
    expires_at: datetime
    guest: Origin | None
    welcomed_at: datetime | None

    @property
    def ref(self) -> str:
        return f"invitation:{self.id}"

    @property
    def is_open(self) -> bool:
        return self.guest is None and now() < self.expires_at


def add(db: apsw.Connection, code: str, transport: str, workspace: str, until: datetime) -> int:
    db.execute(
        """
        INSERT INTO _enso_invitations (digest, transport, workspace, expires_at)
        VALUES (?, ?, ?, ?)
        """,
        (sha256(code), transport, workspace, until),
    )
    return db.last_insert_rowid()


def find(db: apsw.Connection, code: str, transport: str) -> Invitation | None:
    sql = "SELECT * FROM _enso_invitations WHERE digest = ? AND transport = ?"
    return fetch_one(db, Invitation, sql, (sha256(code), transport))


def list_invitations(db: apsw.Connection) -> list[Invitation]:
    return fetch(db, Invitation, "SELECT * FROM _enso_invitations ORDER BY id")


def claim(db: apsw.Connection, id: int, guest: Origin) -> bool:
    """Give an open invitation to this person. False if it is not open."""
    sql = "UPDATE _enso_invitations SET guest = ? WHERE id = ? AND guest IS NULL AND expires_at > ?"
    db.execute(sql, (guest, id, now()))
    return db.changes() > 0


def mark_welcomed(db: apsw.Connection, id: int) -> bool:
    """False if they have been welcomed before."""
    sql = "UPDATE _enso_invitations SET welcomed_at = ? WHERE id = ? AND welcomed_at IS NULL"
    db.execute(sql, (now(), id))
    return db.changes() > 0


def remove(db: apsw.Connection, id: int) -> None:
    db.execute("DELETE FROM _enso_invitations WHERE id = ?", (id,))
