"""The SQL of what Enso remembers of each job."""

from collections.abc import Mapping, Sequence
from datetime import datetime

import apsw

from enso.jobs import missed
from enso.jobs.model import Due, JobState
from enso.store import fetch_one, scalar


def cursors(db: apsw.Connection) -> dict[str, tuple[str, int]]:
    """Each job's rhythm and cursor. Left as SQLite has them, since every tick reads them all."""
    rows = db.execute("SELECT name, rhythm, cursor FROM _enso_jobs")
    return {name: (rhythm, cursor) for name, rhythm, cursor in rows}


def state(db: apsw.Connection, name: str) -> JobState | None:
    return fetch_one(db, JobState, "SELECT * FROM _enso_jobs WHERE name = ?", (name,))


def reset(
    db: apsw.Connection, rhythms: Mapping[str, str], gone: Sequence[str], at: datetime
) -> None:
    """Have these jobs wait for their first slot after `at`, and forget those that are gone."""
    db.executemany(
        """
        INSERT INTO _enso_jobs (name, rhythm, cursor) VALUES (?, ?, ?)
        ON CONFLICT DO UPDATE SET rhythm = excluded.rhythm, cursor = excluded.cursor
        """,
        [(name, rhythm, at) for name, rhythm in rhythms.items()],
    )
    db.executemany("DELETE FROM _enso_jobs WHERE name = ?", [(name,) for name in gone])


def pass_slot(db: apsw.Connection, name: str, due: Due, reason: str) -> bool:
    """Move the cursor to the slot and record any miss. False if it was already there."""
    missed.record(db, name, due, reason)
    sql = "UPDATE _enso_jobs SET cursor = :slot WHERE name = :name AND cursor < :slot RETURNING 1"
    if not scalar(db, sql, {"slot": due.slot, "name": name}):
        return False
    if due.missed:
        sql = "UPDATE _enso_jobs SET missed_slot = ?, missed_reason = ? WHERE name = ?"
        db.execute(sql, (due.missed, reason, name))
    return True
