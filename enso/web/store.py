"""The viewer's connection, and the questions that only it asks."""

from datetime import datetime
from pathlib import Path

import apsw
from attrs import frozen

from enso.core import lineage
from enso.core.errors import EnsoError
from enso.outbox.model import Outgoing
from enso.store import fetch, scalar
from enso.store.schema import check_version, migrations, open_reader
from enso.tasks.model import Task
from enso.upkeep.store import blank

_FAILED = "status IN ('prerun_error', 'timeout', 'error')"


@frozen
class Work:
    """Something under way. `name` is a conversation, a job or a beat's reference."""

    kind: str
    id: int
    name: str
    title: str
    since: datetime
    owner: str | None


def snapshot(path: Path) -> apsw.Connection:
    """A read-only connection inside a transaction. A home with no database yet reads as empty."""
    if not path.exists():
        return blank()
    db = open_reader(path)
    db.execute("BEGIN")
    if check_version(db) < max(migrations()):
        db.close()
        raise EnsoError(
            "enso.db is from an older Enso, and the viewer never changes it.",
            hint="Have it brought up to date: enso service restart",
        )
    return db


def under_way(db: apsw.Connection, *, chat: bool) -> list[Work]:
    """List the running work, oldest first. `chat` says whether a service is running its turns."""
    sql = """
        SELECT 'chat' AS kind, id, conversation AS name, message ->> 'text' AS title,
               started_at AS since, NULL AS owner
        FROM _enso_turns INDEXED BY _enso_turns_open
        WHERE ended_at IS NULL AND state = 'running' AND ?
        UNION ALL SELECT 'job', id, job, coalesce(task, ''), started_at, owner
        FROM _enso_runs WHERE ended_at IS NULL
        UNION ALL SELECT 'beat', run.id, ref, title, started_at, owner
        FROM _enso_beat_runs AS run JOIN _enso_beats AS beat ON beat.id = beat_id
        WHERE ended_at IS NULL
        ORDER BY since
    """
    return [w for w in fetch(db, Work, sql, (chat,)) if not w.owner or lineage.is_alive(w.owner)]


def standing_failure(db: apsw.Connection, job: str) -> int | None:
    """The job's latest failed run, unless a later one shows that the fault has gone."""
    sql = f"""
        SELECT id FROM (SELECT id, status FROM _enso_runs
                        WHERE job = ?1 AND (status = 'ok' OR {_FAILED})
                        ORDER BY id DESC LIMIT 1) AS last
        WHERE {_FAILED} AND NOT (status = 'prerun_error' AND EXISTS (
            SELECT 1 FROM _enso_runs WHERE job = ?1 AND id > last.id AND status = 'no_work'))
    """
    run: int | None = scalar(db, sql, (job,))
    return run


def outcomes(db: apsw.Connection, start: datetime, end: datetime) -> tuple[int, int]:
    """How many of the runs that ended in this span succeeded, and how many failed."""
    sql = f"""
        SELECT count(*) FILTER (WHERE status = 'ok'), count(*) FILTER (WHERE {_FAILED})
        FROM _enso_runs WHERE ended_at >= ? AND ended_at < ?
    """
    [(ok, failed)] = db.execute(sql, (start, end))
    return int(ok), int(failed)


def tasks_for_a_person(db: apsw.Connection, checkpoints: list[str], limit: int) -> list[Task]:
    """List tasks that are flagged, blocked on a person, or at a `KEY stage` in `checkpoints`."""
    sql = """
        SELECT * FROM _enso_tasks
        WHERE attention OR (stage = 'blocked' AND block ->> 'until' <> 'tasks')
           OR project || ' ' || stage IN (SELECT value FROM json_each(?))
        ORDER BY updated_at DESC LIMIT ?
    """
    return fetch(db, Task, sql, (checkpoints, limit))


def undelivered(
    db: apsw.Connection, state: str | None, limit: int, start: int = 0
) -> list[Outgoing]:
    sql = """
        SELECT * FROM _enso_outbox INDEXED BY _enso_outbox_by_state
        WHERE state <> 'delivered' AND state IN ('queued', 'parked') AND state = coalesce(?, state)
        ORDER BY id DESC LIMIT ? OFFSET ?
    """
    return fetch(db, Outgoing, sql, (state, limit, start))
