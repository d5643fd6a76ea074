"""The SQL of runs. A beat's have a `beat_id` in place of a job's name."""

from collections.abc import Sequence
from datetime import datetime

import apsw
from attrs import fields

from enso.authority.model import Refusal
from enso.config.agents import Agent
from enso.core import lineage
from enso.core.place import Place
from enso.core.times import now
from enso.runs.model import FAILURES, INTERRUPTED, Attempt, AttemptKind, Result, Run, Trigger, tail
from enso.runs.scripts import ScriptResult
from enso.store import fetch, fetch_one, scalar

_FAILED = f"status IN {FAILURES}"
_WITHOUT_OUTPUT = ", ".join(field.name for field in fields(Run) if field.name != "output")


def open_run(
    db: apsw.Connection,
    job: str,
    workspace: str,
    agent: Agent | None,
    trigger: Trigger,
    notify: Place | None,
    slot: datetime | None,
    late: bool,
) -> Run:
    sql = """
        INSERT INTO _enso_runs
            (job, workspace, trigger, status, owner, notify, started_at, slot, late, agent)
        VALUES (?, ?, ?, 'running', ?, ?, ?, ?, ?, ?) RETURNING *
    """
    values = (job, workspace, trigger, lineage.myself(), notify, now(), slot, late, agent)
    return fetch(db, Run, sql, values)[0]


def add_refusals(db: apsw.Connection, id: int, refusals: Sequence[Refusal]) -> None:
    sql = "UPDATE _enso_runs SET refused = json_insert(refused, '$[#]', json(?)) WHERE id = ?"
    db.executemany(sql, [(refusal, id) for refusal in refusals])


def abandoned(db: apsw.Connection, *, of_beats: bool) -> list[int]:
    """The open runs of beats, or else of jobs, whose process has died."""
    sql = "SELECT id, owner FROM _enso_runs WHERE ended_at IS NULL AND (beat_id IS NOT NULL) = ?"
    return [id for id, owner in db.execute(sql, (of_beats,)) if not lineage.is_alive(owner)]


def set_task(db: apsw.Connection, id: int, ref: str) -> None:
    db.execute("UPDATE _enso_runs SET task = ? WHERE id = ?", (ref, id))


def note_sent(db: apsw.Connection, id: int) -> None:
    db.execute("UPDATE _enso_runs SET has_sent = 1 WHERE id = ?", (id,))


def has_sent(db: apsw.Connection, id: int) -> bool:
    return bool(scalar(db, "SELECT has_sent FROM _enso_runs WHERE id = ?", (id,)))


def declare_failed(db: apsw.Connection, id: int, reason: str) -> bool:
    """Give a job's open run its error ahead of its end. False if there is no such run."""
    sql = """
        UPDATE _enso_runs SET error = ? WHERE id = ? AND ended_at IS NULL AND beat_id IS NULL
        RETURNING 1
    """
    return bool(scalar(db, sql, (reason, id)))


def declared_failure(db: apsw.Connection, id: int) -> str:
    return str(scalar(db, "SELECT error FROM _enso_runs WHERE id = ?", (id,)) or "")


def begin_attempt(db: apsw.Connection, run_id: int, kind: AttemptKind, number: int) -> int:
    """Record a program before it starts, so that a run that is cut short still tells of it."""
    db.execute(
        """
        INSERT INTO _enso_attempts (run_id, kind, number, status, started_at, duration_ms,
                                    output, error)
        VALUES (?, ?, ?, 'running', ?, 0, '', '')
        """,
        (run_id, kind, number, now()),
    )
    return db.last_insert_rowid()


def end_attempt(
    db: apsw.Connection, id: int, status: str, ran: ScriptResult, session: str | None
) -> None:
    db.execute(
        """
        UPDATE _enso_attempts SET status = ?, duration_ms = max(0, ? - started_at), exit_code = ?,
                                  output = ?, error = ?, session = ?
        WHERE id = ?
        """,
        (status, now(), ran.exit_code, tail(ran.stdout), tail(ran.stderr), session, id),
    )


def close_run(db: apsw.Connection, id: int, result: Result, note: str) -> Run | None:
    """None if it was closed already. Only the process that ran it knows how long it took."""
    sql = "UPDATE _enso_attempts SET status = ? WHERE run_id = ? AND status = 'running'"
    db.execute(sql, ("interrupted" if result.error == INTERRUPTED else "error", id))
    ending = (result.status, result.exit_code, tail(result.output), result.error, note, now())
    return fetch_one(
        db,
        Run,
        """
        UPDATE _enso_runs SET status = ?2, exit_code = ?3, output = ?4, error = ?5, note = ?6,
                              ended_at = ?7,
                              duration_ms = iif(owner = ?8, max(0, ?7 - started_at), NULL)
        WHERE id = ?1 AND ended_at IS NULL RETURNING *
        """,
        (id, *ending, lineage.myself()),
    )


def alert_place(db: apsw.Connection, id: int) -> Place | None:
    place = scalar(db, "SELECT notify FROM _enso_runs WHERE id = ?", (id,))
    if place:
        return Place.parse(place)
    return None


def spare_alert(db: apsw.Connection, id: int, told: Place) -> None:
    """A run owes no alert to a chat that has been told of its failure already."""
    place = alert_place(db, id)
    if place and place.chat == told.chat:
        db.execute("UPDATE _enso_runs SET notify = NULL WHERE id = ?", (id,))


def open_ids(db: apsw.Connection, job: str) -> list[int]:
    rows = db.execute("SELECT id FROM _enso_runs WHERE ended_at IS NULL AND job = ?", (job,))
    return [id for (id,) in rows]


def is_running(db: apsw.Connection, id: int) -> bool:
    """Whether the run is open and its process is alive."""
    owner = scalar(db, "SELECT owner FROM _enso_runs WHERE id = ? AND ended_at IS NULL", (id,))
    return bool(owner) and lineage.is_alive(owner)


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
    where = " AND ".join(["beat_id IS NULL", *given])
    sql = f"SELECT {_WITHOUT_OUTPUT} FROM _enso_runs WHERE {where} ORDER BY id DESC LIMIT ?"
    return fetch(db, Run, sql, (*given.values(), limit))


def get_run(db: apsw.Connection, id: int) -> Run | None:
    return fetch_one(db, Run, "SELECT * FROM _enso_runs WHERE id = ? AND beat_id IS NULL", (id,))


def attempts(db: apsw.Connection, id: int) -> list[Attempt]:
    return fetch(db, Attempt, "SELECT * FROM _enso_attempts WHERE run_id = ? ORDER BY id", (id,))


def standing_failure(db: apsw.Connection, job: str) -> int | None:
    """The job's latest failed run, unless a later one has worked or has found no work.

    A prerun that crashes has failed. An event's failure does not count, since the event itself
    stays until it is settled.
    """
    sql = f"""
        WITH ended AS (
            SELECT id, event_id,
                   {_FAILED} OR (status = 'no_work' AND note LIKE '%traceback%') AS has_failed
            FROM _enso_runs WHERE job = ? AND status NOT IN ('running', 'skipped'))
        SELECT iif(has_failed, id, NULL) FROM ended
        WHERE event_id IS NULL OR NOT has_failed ORDER BY id DESC LIMIT 1
    """
    run: int | None = scalar(db, sql, (job,))
    return run


def keep_input(db: apsw.Connection, id: int, input: str) -> None:
    db.execute("UPDATE _enso_runs SET input = ? WHERE id = ?", (input, id))


def input_of(db: apsw.Connection, id: int) -> str:
    """What a run was given by hand, so that a retry can have it too."""
    return str(scalar(db, "SELECT input FROM _enso_runs WHERE id = ?", (id,)) or "")
