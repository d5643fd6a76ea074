"""The SQL of messages' ids, of letters, and of how far each listener has got."""

import re
from collections.abc import Collection
from datetime import datetime, timedelta

import apsw
from attrs import astuple

from enso.core.errors import EnsoError
from enso.core.text import one_line
from enso.core.times import now
from enso.mail.model import Cursor, Letter, Location
from enso.store import fetch, fetch_one, scalar

KEPT = timedelta(days=180)  # An id since it was last shown, and the record of a sent letter.


def ids_for(db: apsw.Connection, locations: list[Location]) -> list[str]:
    return [_id_for(db, location) for location in locations]


def _id_for(db: apsw.Connection, location: Location) -> str:
    values = (*astuple(location), now())
    sql = """
        UPDATE _enso_mail_ids SET used_at = ?5
        WHERE (account, folder, validity, uid) = (?1, ?2, ?3, ?4) RETURNING id
    """
    known = db.execute(sql, values).fetchall()
    if known:
        return f"m{min(known)[0]}"
    db.execute("INSERT INTO _enso_mail_ids VALUES (NULL, ?, ?, ?, ?, NULL, ?)", values)
    return f"m{db.last_insert_rowid()}"


def locate(db: apsw.Connection, id: str) -> Location:
    found = None
    if re.fullmatch(r"m[0-9]{1,15}", id):
        found = fetch_one(db, Location, "SELECT * FROM _enso_mail_ids WHERE id = ?", (id[1:],))
    if found is None:
        raise EnsoError(
            f"No message has the id {one_line(id, 40)}.", hint="Find it: enso mail search"
        )
    return found


def relocate(db: apsw.Connection, id: str, location: Location) -> None:
    sql = """
        UPDATE _enso_mail_ids SET (account, folder, validity, uid, used_at) = (?, ?, ?, ?, ?)
        WHERE id = ?
    """
    db.execute(sql, (*astuple(location), now(), id[1:]))


def note_move(db: apsw.Connection, id: str, fingerprint: str) -> None:
    db.execute("UPDATE _enso_mail_ids SET moved = ? WHERE id = ?", (fingerprint, id[1:]))


def was_moved(db: apsw.Connection, fingerprint: str) -> bool:
    return bool(scalar(db, "SELECT 1 FROM _enso_mail_ids WHERE moved = ?", (fingerprint,)))


def save_letter(db: apsw.Connection, letter: Letter) -> None:
    is_needed = letter.state not in ("sent", "unknown")
    head = (letter.message_id, letter.account, letter.fingerprint, letter.state, now())
    rest = (letter.recipients, letter.bcc, letter.shown, letter.content)
    sql = "INSERT OR REPLACE INTO _enso_mail_letters VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"
    db.execute(sql, (*head, letter.draft, *(rest if is_needed else ("[]", "[]", "", ""))))


def drop_letter(db: apsw.Connection, message_id: str) -> None:
    db.execute("DELETE FROM _enso_mail_letters WHERE message_id = ?", (message_id,))


def letter(db: apsw.Connection, message_id: str) -> Letter | None:
    sql = "SELECT * FROM _enso_mail_letters WHERE message_id = ?"
    return fetch_one(db, Letter, sql, (message_id,))


def held_letters(db: apsw.Connection) -> list[Letter]:
    """The letters that wait for the owner, oldest first, without their content."""
    sql = """
        SELECT message_id, account, fingerprint, recipients, bcc, shown, '' AS content, state, draft
        FROM _enso_mail_letters WHERE state = 'held' ORDER BY at
    """
    return fetch(db, Letter, sql)


def held(db: apsw.Connection, id: str) -> Letter | None:
    """The letter that waits under this Message-ID, or with the draft of this id."""
    sql = "SELECT * FROM _enso_mail_letters WHERE state = 'held' AND ? IN (message_id, draft)"
    return fetch_one(db, Letter, sql, (id,))


def held_twin(db: apsw.Connection, fingerprint: str) -> Letter | None:
    sql = "SELECT * FROM _enso_mail_letters WHERE fingerprint = ? AND state = 'held'"
    return fetch_one(db, Letter, sql, (fingerprint,))


def sent_twin(db: apsw.Connection, fingerprint: str, since: datetime) -> Letter | None:
    sql = "SELECT * FROM _enso_mail_letters WHERE fingerprint = ? AND state <> 'held' AND at > ?"
    return fetch_one(db, Letter, f"{sql} ORDER BY at DESC LIMIT 1", (fingerprint, since))


def unfinished(db: apsw.Connection, account: str) -> list[Letter]:
    sql = "SELECT * FROM _enso_mail_letters WHERE account = ? AND state IN ('sending', 'unfiled')"
    return fetch(db, Letter, sql, (account,))


def cursors(db: apsw.Connection, account: str) -> list[Cursor]:
    return fetch(db, Cursor, "SELECT * FROM _enso_mail_cursors WHERE account = ?", (account,))


def keep_cursors(
    db: apsw.Connection, account: str, new: Collection[str], gone: Collection[str]
) -> None:
    """Give each new listener a cursor that starts now, and drop those of the others."""
    sql = "DELETE FROM _enso_mail_cursors WHERE listener = ? AND account = ?"
    db.executemany(sql, [(listener, account) for listener in gone])
    sql = "INSERT OR IGNORE INTO _enso_mail_cursors VALUES (?1, ?2, ?3, NULL, 0, ?3, 0)"
    db.executemany(sql, [(listener, account, now()) for listener in new])


def advance(db: apsw.Connection, before: Cursor, after: Cursor) -> bool:
    """Store a cursor, unless it is no longer as it was read."""
    if before not in cursors(db, before.account):
        return False
    db.execute("REPLACE INTO _enso_mail_cursors VALUES (?, ?, ?, ?, ?, ?, ?)", astuple(after))
    return True


def drop_listener(db: apsw.Connection, listener: str) -> None:
    db.execute("DELETE FROM _enso_mail_cursors WHERE listener = ?", (listener,))


def drop_cursors(db: apsw.Connection) -> bool:
    """Have every listener start again from now. Returns whether there were any."""
    db.execute("DELETE FROM _enso_mail_cursors")
    return db.changes() > 0


def drop_account(db: apsw.Connection, account: str) -> None:
    for table in ("_enso_mail_ids", "_enso_mail_letters", "_enso_mail_cursors"):
        db.execute(f"DELETE FROM {table} WHERE account = ?", (account,))


def remove_expired(db: apsw.Connection) -> None:
    """A held letter has no end, and nor has the id of its draft."""
    before = now() - KEPT
    db.execute("DELETE FROM _enso_mail_letters WHERE at < ? AND state <> 'held'", (before,))
    sql = """
        DELETE FROM _enso_mail_ids WHERE used_at < ?
        AND 'm' || id NOT IN (SELECT draft FROM _enso_mail_letters WHERE draft IS NOT NULL)
    """
    db.execute(sql, (before,))
