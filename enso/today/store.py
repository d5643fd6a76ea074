"""The questions that the overview asks across the tables of other packages. It only reads."""

from datetime import datetime

import apsw
from attrs import frozen

from enso.core import lineage
from enso.outbox.model import Outgoing
from enso.runs.model import FAILURES
from enso.store import fetch, fetch_one, scalar
from enso.tasks.model import Task
from enso.today.model import Tally

_FAILED = f"status IN ({', '.join(map(repr, FAILURES))})"


@frozen
class Work:
    """Something under way. `name` is a conversation, a job or a beat's reference."""

    kind: str
    id: int
    name: str
    title: str
    since: datetime
    owner: str | None


@frozen
class UncertainAction:
    ref: str
    title: str
    key: str
    at: datetime

    @property
    def arguments(self) -> list[str]:
        """The beat and the key as a command takes them. A key may look like an option."""
        if self.key.startswith("-"):
            return ["--", self.ref, self.key]
        return [self.ref, self.key]


@frozen
class Miss:
    slot: datetime
    reason: str


def uncertain_actions(db: apsw.Connection, limit: int) -> list[UncertainAction]:
    """Those of open beats. A closed beat will try nothing again."""
    sql = """
        SELECT ref, title, key, action.at
        FROM _enso_beats AS beat JOIN _enso_beat_actions AS action ON beat.id = beat_id
        WHERE closed_at IS NULL AND status = 'uncertain' ORDER BY action.at LIMIT ?
    """
    return fetch(db, UncertainAction, sql, (limit,))


def stage_of(db: apsw.Connection, ref: str) -> str:
    return str(scalar(db, "SELECT stage FROM _enso_tasks WHERE ref = ?", (ref,)))


def last_remark(db: apsw.Connection, ref: str) -> str:
    """The newest words on a task's timeline, which are usually why it is flagged."""
    sql = """
        SELECT message FROM _enso_task_events WHERE ref = ? AND message <> ''
        ORDER BY id DESC LIMIT 1
    """
    return str(scalar(db, sql, (ref,)) or "")


def under_way(db: apsw.Connection, *, chat: bool) -> list[Work]:
    """List the running work, oldest first. `chat` says whether a service is running its turns."""
    sql = """
        SELECT 'chat' AS kind, id, conversation AS name, message ->> 'text' AS title,
               started_at AS since, NULL AS owner
        FROM _enso_turns INDEXED BY _enso_turns_open
        WHERE ended_at IS NULL AND state = 'running' AND ?
        UNION ALL SELECT 'job', id, job, coalesce(task, ''), started_at, owner
        FROM _enso_runs WHERE ended_at IS NULL AND beat_id IS NULL
        UNION ALL SELECT 'beat', run.id, ref, title, started_at, owner
        FROM _enso_runs AS run JOIN _enso_beats AS beat ON beat.id = beat_id
        WHERE ended_at IS NULL
        ORDER BY since
    """
    return [w for w in fetch(db, Work, sql, (chat,)) if not w.owner or lineage.is_alive(w.owner)]


def outcomes(db: apsw.Connection, start: datetime, end: datetime) -> tuple[int, int]:
    """How many of the runs that ended in this span succeeded, and how many failed."""
    sql = f"""
        SELECT count(*) FILTER (WHERE status = 'ok'), count(*) FILTER (WHERE {_FAILED})
        FROM _enso_runs WHERE ended_at >= ? AND ended_at < ? AND beat_id IS NULL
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


def tallies(db: apsw.Connection, start: datetime, end: datetime) -> list[Tally]:
    """What ended in this span, by job and beat. Those that failed come first."""
    sql = f"""
        WITH ended (kind, name, title, status, at) AS (
            SELECT 'job', job, job, status, ended_at FROM _enso_runs WHERE beat_id IS NULL
            UNION ALL SELECT 'beat', ref, title, iif(status = 'interrupted', 'error', status),
                             ended_at
            FROM _enso_runs JOIN _enso_beats AS beat ON beat.id = beat_id
            UNION ALL SELECT 'reminder', ref, title, 'ok', event.at
            FROM _enso_beats AS beat JOIN _enso_beat_events AS event ON beat.id = beat_id
            WHERE last_check_at >= ?1 AND event.kind = 'reminded'
        )
        SELECT kind, name, title,
               count(*) FILTER (WHERE status = 'ok') AS ok,
               count(*) FILTER (WHERE {_FAILED}) AS failed,
               count(*) FILTER (WHERE status = 'no_work') AS no_work,
               count(*) FILTER (WHERE status IN ('skipped', 'stopped')) AS skipped
        FROM ended WHERE at >= ?1 AND at < ?2 GROUP BY kind, name ORDER BY failed = 0, kind, name
    """
    return fetch(db, Tally, sql, (start, end))


def standing_miss(db: apsw.Connection, job: str) -> Miss | None:
    """The last slot that a job missed and the reason, unless it has been started since."""
    sql = """
        SELECT missed_slot AS slot, missed_reason AS reason FROM _enso_jobs
        WHERE name = ?1 AND missed_slot > coalesce(
            (SELECT started_at FROM _enso_runs WHERE job = ?1 ORDER BY id DESC LIMIT 1), 0)
    """
    return fetch_one(db, Miss, sql, (job,))
