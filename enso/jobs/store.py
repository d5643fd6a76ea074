"""The SQL of jobs and runs."""

from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

import apsw
from attrs import astuple, fields

from enso.config.model import RunSettings
from enso.core import lineage
from enso.core.place import Place
from enso.core.times import now
from enso.jobs.model import Attempt, Due, Job, JobState, Result, Run, Trigger, tail
from enso.store import fetch, fetch_one, scalar

_WITHOUT_OUTPUT = ", ".join(field.name for field in fields(Run) if field.name != "output")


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
    sql = "UPDATE _enso_jobs SET cursor = :slot WHERE name = :name AND cursor < :slot RETURNING 1"
    if not scalar(db, sql, {"slot": due.slot, "name": name}):
        return False
    if due.missed:
        sql = "UPDATE _enso_jobs SET missed_slot = ?, missed_reason = ? WHERE name = ?"
        db.execute(sql, (due.missed, reason, name))
    return True


def set_alert(db: apsw.Connection, name: str, alert: str) -> None:
    db.execute(
        """
        INSERT INTO _enso_jobs (name, rhythm, cursor, alert, alerted_at) VALUES (?1, '', ?2, ?3, ?2)
        ON CONFLICT DO UPDATE SET alert = ?3, alerted_at = ?2
        """,
        (name, now(), alert),
    )


def open_run(
    db: apsw.Connection, job: Job, trigger: Trigger, notify: Place | None, due: Due | None
) -> Run | None:
    """Record the slot and the run together. None if the slot has been had already."""
    if due and not pass_slot(db, job.name, due, "Enso was not running"):
        return None
    slot, late = (due.slot, due.late) if due else (None, False)
    header, owner = job.header, lineage.myself()
    return fetch_one(
        db,
        Run,
        """
        INSERT INTO _enso_runs
            (job, workspace, trigger, status, owner, notify, started_at, slot, late, agent)
        VALUES (?, ?, ?, 'running', ?, ?, ?, ?, ?, ?) RETURNING *
        """,
        (job.name, header.workspace, trigger, owner, notify, now(), slot, late, header.agent),
    )


def set_task(db: apsw.Connection, id: int, ref: str) -> None:
    db.execute("UPDATE _enso_runs SET task = ? WHERE id = ?", (ref, id))


def add_attempt(db: apsw.Connection, id: int, attempt: Attempt) -> None:
    db.execute(
        """
        INSERT INTO _enso_attempts (run_id, kind, number, status, started_at, duration_ms,
                                    exit_code, output, error, session)
        VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
        """,
        (id, *astuple(attempt)),
    )


def close_run(db: apsw.Connection, id: int, result: Result, note: str) -> Run | None:
    """None if it was closed already."""
    return fetch_one(
        db,
        Run,
        """
        UPDATE _enso_runs SET status = ?2, exit_code = ?3, output = ?4, error = ?5, note = ?6,
                              ended_at = ?7, duration_ms = max(0, ?7 - started_at)
        WHERE id = ?1 AND ended_at IS NULL RETURNING *
        """,
        (id, result.status, result.exit_code, tail(result.output), result.error, note, now()),
    )


def alert_place(db: apsw.Connection, id: int) -> Place | None:
    place = scalar(db, "SELECT notify FROM _enso_runs WHERE id = ?", (id,))
    return Place.parse(place) if place else None


def spare_alert(db: apsw.Connection, id: int, told: Place) -> None:
    """A run owes no alert to a chat that has been told of its failure already."""
    if (place := alert_place(db, id)) and place.chat == told.chat:
        db.execute("UPDATE _enso_runs SET notify = NULL WHERE id = ?", (id,))


def abandoned(db: apsw.Connection) -> list[int]:
    """The open runs whose process has died."""
    rows = db.execute("SELECT id, owner FROM _enso_runs WHERE ended_at IS NULL")
    return [id for id, owner in rows if not lineage.is_alive(owner)]


def open_ids(db: apsw.Connection, job: str) -> list[int]:
    rows = db.execute("SELECT id FROM _enso_runs WHERE ended_at IS NULL AND job = ?", (job,))
    return [id for (id,) in rows]


def is_running(db: apsw.Connection, id: int) -> bool:
    """Whether the run is open and its process is alive."""
    owner = scalar(db, "SELECT owner FROM _enso_runs WHERE id = ? AND ended_at IS NULL", (id,))
    return bool(owner) and lineage.is_alive(owner)


def prune(db: apsw.Connection, job: str, settings: RunSettings) -> None:
    """Drop this job's runs beyond the newest `keep`, and any job's that are too old."""
    db.execute(
        """
        DELETE FROM _enso_runs WHERE job = ?1 AND ended_at IS NOT NULL AND id <=
            (SELECT id FROM _enso_runs WHERE job = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)
        """,
        (job, settings.keep),
    )
    oldest = now() - timedelta(days=min(settings.max_age_days, 36_500))
    db.execute("DELETE FROM _enso_runs WHERE ended_at < ?", (oldest,))


def list_runs(
    db: apsw.Connection,
    job: str | None = None,
    status: str | None = None,
    before: int | None = None,
    limit: int = 50,
) -> list[Run]:
    """Runs without their output, newest first. `before` is a run's id."""
    filters = {"job = ?": job, "status = ?": status, "id < ?": before}
    given = {test: value for test, value in filters.items() if value is not None}
    where = " AND ".join(given) or "TRUE"
    sql = f"SELECT {_WITHOUT_OUTPUT} FROM _enso_runs WHERE {where} ORDER BY id DESC LIMIT ?"
    return fetch(db, Run, sql, (*given.values(), limit))


def get_run(db: apsw.Connection, id: int) -> Run | None:
    return fetch_one(db, Run, "SELECT * FROM _enso_runs WHERE id = ?", (id,))


def attempts(db: apsw.Connection, id: int) -> list[Attempt]:
    return fetch(db, Attempt, "SELECT * FROM _enso_attempts WHERE run_id = ? ORDER BY id", (id,))
