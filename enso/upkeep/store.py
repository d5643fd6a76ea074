"""Upkeep's SQL."""

from contextlib import closing, suppress
from datetime import datetime

import apsw

from enso.core.errors import EnsoError
from enso.store import scalar, theirs
from enso.store.failures import RESTORE
from enso.store.schema import blank, migrate, migrations


def move_outbox_files(db: apsw.Connection, old: str, new: str) -> None:
    db.execute(
        """
        UPDATE _enso_outbox SET file = :new || substr(file, length(:old) + 1)
        WHERE substr(file, 1, length(:old)) = :old
        """,
        {"old": old, "new": new},
    )


def park_outbox(db: apsw.Connection, until: datetime, reason: str) -> int:
    """Park the messages that were queued by then, and count them. Questions are given up.

    A question's buttons are left as they are, since it may show a verdict by now.
    """
    db.execute(
        """
        UPDATE _enso_outbox SET buttons = NULL, state = iif(state = 'queued', 'dropped', state)
        WHERE buttons IS NOT NULL AND kind = 'question'
        """
    )
    db.execute(
        """
        UPDATE _enso_outbox SET state = 'parked', error = ?
        WHERE state <> 'delivered' AND state = 'queued' AND created_at <= ?
        """,
        (reason, until),
    )
    return db.changes()


def interrupt_presses(db: apsw.Connection) -> None:
    """Count the waiting presses as begun, so that each is reported and none is repeated."""
    db.execute("UPDATE _enso_buttons SET state = 'started' WHERE state = 'pressed'")


def move_job_cursors(db: apsw.Connection, to: datetime) -> None:
    db.execute("UPDATE _enso_jobs SET cursor = max(cursor, ?)", (to,))


def expire_invitations(db: apsw.Connection, at: datetime) -> int:
    sql = "UPDATE _enso_invitations SET expires_at = ?1 WHERE guest IS NULL AND expires_at > ?1"
    db.execute(sql, (at,))
    return db.changes()


def schema_version(db: apsw.Connection) -> int:
    return int(scalar(db, "PRAGMA user_version"))


def damage(db: apsw.Connection) -> list[str]:
    """List what SQLite finds wrong with the file. This reads every page."""
    try:
        lines = db.execute("PRAGMA integrity_check(5)").fetchall()
    except apsw.SQLError:  # A table of the owner's may need another program's functions.
        lines = []
        for (table,) in db.execute("SELECT name FROM sqlite_schema WHERE type = 'table'"):
            with suppress(apsw.SQLError):
                lines += db.execute("SELECT * FROM pragma_integrity_check(?)", (table,))
    return [str(line) for (line,) in lines if line != "ok"]


def check_usable(db: apsw.Connection) -> None:
    """Raise unless Enso could migrate the database and write to it. Both are tried on a copy."""
    is_behind = schema_version(db) < max(migrations())
    with closing(blank(schema_version(db))) as model:
        ours = theirs.definitions(model)
    present = theirs.definitions(db)
    lost = [key for key in ours if key not in present]
    if lost:
        raise EnsoError(f"enso.db has lost the {lost[0]}", hint=RESTORE)
    added = (each for key, each in present.items() if key not in ours and each.type == "trigger")
    watched = [each.table for each in added if f"table {each.table}" in ours]
    if not (is_behind or watched):
        return
    with closing(apsw.Connection("")) as copy:  # A temporary file.
        with copy.backup("main", db, "main") as backup:
            backup.step()
        if is_behind:
            migrate(copy)  # It takes out the triggers that would be in the way.
            return
        for table in watched:
            try:
                theirs.check_writable(copy, table)
            except apsw.SQLError as error:
                raise EnsoError(
                    f"A trigger keeps Enso from writing to {table} ({error})",
                    hint="Drop or mend that trigger with sqlite3.",
                ) from None
