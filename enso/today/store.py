"""The questions that the overview asks across the tables of other packages. It only reads."""

from datetime import datetime

import apsw
from attrs import frozen

from enso.core import lineage
from enso.core.place import TERMINAL
from enso.core.times import now
from enso.outbox.model import Outgoing
from enso.runs.model import FAILURES
from enso.runs.store import abandoned
from enso.store import fetch, scalar
from enso.tasks.model import Task
from enso.today.model import Tally

MOST_OF_A_KIND = 100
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
class Background:
    number: str
    state: str
    request: str
    since: datetime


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
class Stuck:
    """The messages that wait in those of a platform's chats whose `first` in line has failed."""

    platform: str
    count: int
    first: int
    since: datetime
    error: str


def uncertain_actions(db: apsw.Connection) -> list[UncertainAction]:
    """Those that are marked so, and those that a killed run had begun."""
    sql = """
        SELECT ref, title, key, action.at
        FROM _enso_beats AS beat JOIN _enso_beat_actions AS action ON beat.id = beat_id
        WHERE status = 'uncertain'
           OR (status = 'pending' AND beat_id IN (SELECT value FROM json_each(?)))
        ORDER BY action.at LIMIT ?
    """
    return fetch(db, UncertainAction, sql, (interrupted_beats(db), MOST_OF_A_KIND))


def interrupted_beats(db: apsw.Connection) -> list[int]:
    """The beats with an open run whose process has died."""
    sql = "SELECT beat_id FROM _enso_runs WHERE id IN (SELECT value FROM json_each(?))"
    return [id for (id,) in db.execute(sql, (abandoned(db, of_beats=True),))]


def under_way(db: apsw.Connection, *, chat: bool) -> list[Work]:
    """List the running work, oldest first. `chat` says whether a service is running its turns."""
    sql = """
        SELECT 'chat' AS kind, id, conversation AS name, message ->> 'text' AS title,
               started_at AS since, NULL AS owner
        FROM _enso_turns INDEXED BY _enso_turns_open
        WHERE ended_at IS NULL AND state = 'running' AND NOT instr(conversation, '#') AND ?
        UNION ALL SELECT 'job', id, job, coalesce(task, ''), started_at, owner
        FROM _enso_runs WHERE ended_at IS NULL AND beat_id IS NULL
        UNION ALL SELECT 'beat', run.id, ref, title, started_at, owner
        FROM _enso_runs AS run JOIN _enso_beats AS beat ON beat.id = beat_id
        WHERE ended_at IS NULL
        ORDER BY since
    """
    return [w for w in fetch(db, Work, sql, (chat,)) if not w.owner or lineage.is_alive(w.owner)]


def background_work(db: apsw.Connection) -> list[Background]:
    """The open turns that are beside a chat. Their conversation is written `CHAT#NUMBER`."""
    sql = """
        SELECT substr(conversation, instr(conversation, '#') + 1) AS number, state,
               message ->> 'text' AS request, coalesce(started_at, received_at) AS since
        FROM _enso_turns INDEXED BY _enso_turns_open
        WHERE ended_at IS NULL AND instr(conversation, '#') ORDER BY id
    """
    return fetch(db, Background, sql)


def outcomes(db: apsw.Connection, start: datetime, end: datetime) -> tuple[int, int]:
    """How many of the runs that ended in this span succeeded, and how many failed."""
    sql = f"""
        SELECT count(*) FILTER (WHERE status = 'ok'), count(*) FILTER (WHERE {_FAILED})
        FROM _enso_runs WHERE ended_at >= ? AND ended_at < ? AND beat_id IS NULL
    """
    [(ok, failed)] = db.execute(sql, (start, end))
    if start <= now() < end:  # As in `tallies`.
        failed += len(abandoned(db, of_beats=False))
    return int(ok), int(failed)


def tasks_for_a_person(
    db: apsw.Connection, projects: list[str], checkpoints: list[str]
) -> list[Task]:
    """List tasks that are flagged, blocked on a person, or at a `KEY stage` in `checkpoints`.

    So are those with a failed hook, if their project is still there to run it again.
    """
    sql = """
        SELECT * FROM _enso_tasks
        WHERE attention OR (stage = 'blocked' AND block ->> 'until' <> 'tasks')
           OR project || ' ' || stage IN (SELECT value FROM json_each(?))
           OR (project IN (SELECT value FROM json_each(?))
               AND ref IN (SELECT ref FROM _enso_task_hooks WHERE state = 'failed'))
        ORDER BY updated_at DESC LIMIT ?
    """
    return fetch(db, Task, sql, (checkpoints, projects, MOST_OF_A_KIND))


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
    """What ended in this span, by job and beat. Those that failed come first.

    A run whose process has died counts as failed now, as it will once the service is back.
    """
    sql = f"""
        WITH runs AS (
            SELECT job, beat_id, error, coalesce(ended_at, ?1) AS at,
                   iif(status IN ('running', 'interrupted'), 'error', status) AS status
            FROM _enso_runs WHERE ended_at >= ?1 OR id IN (SELECT value FROM json_each(?3))
        ), ended (kind, name, title, status, error, at) AS (
            SELECT 'job', job, job, status, error, at FROM runs WHERE beat_id IS NULL
            UNION ALL SELECT 'beat', ref, title, status, error, runs.at
            FROM runs JOIN _enso_beats AS beat ON beat.id = beat_id
            UNION ALL SELECT 'reminder', ref, title, 'ok', '', event.at
            FROM _enso_beats AS beat JOIN _enso_beat_events AS event ON beat.id = beat_id
            WHERE last_check_at >= ?1 AND event.kind = 'reminded'
        )
        SELECT kind, name, title,
               count(*) FILTER (WHERE status = 'ok') AS ok,
               count(*) FILTER (WHERE {_FAILED}) AS failed,
               count(*) FILTER (WHERE status = 'no_work') AS no_work,
               count(*) FILTER (WHERE status IN ('skipped', 'stopped')) AS skipped,
               count(*) FILTER (WHERE status = 'skipped' AND instr(error, 'daily budget'))
                   AS over_budget
        FROM ended WHERE at >= ?1 AND at < ?2 GROUP BY kind, name ORDER BY failed = 0, kind, name
    """
    killed = [*abandoned(db, of_beats=False), *abandoned(db, of_beats=True)]
    return fetch(db, Tally, sql, (start, end, killed))


def has_run_since(db: apsw.Connection, job: str, instant: datetime) -> bool:
    sql = """
        SELECT started_at >= ? FROM _enso_runs WHERE job = ? AND status <> 'skipped'
        ORDER BY id DESC LIMIT 1
    """
    return bool(scalar(db, sql, (instant, job)))


def stuck_messages(db: apsw.Connection) -> list[Stuck]:
    """A terminal's messages are left out, since they only wait for it to be opened."""
    # Beside `min`, SQLite takes the plain columns from the row that has the minimum.
    sql = """
        WITH heads AS (
            SELECT chat, count(*) AS count, min(id) AS id, created_at, error
            FROM _enso_outbox INDEXED BY _enso_outbox_by_state
            WHERE state <> 'delivered' AND state = 'queued' AND NOT held GROUP BY chat)
        SELECT substr(chat, 1, instr(chat, ':') - 1) AS platform, sum(count) AS count,
               min(id) AS first, created_at AS since, error
        FROM heads WHERE error IS NOT NULL AND platform <> ? GROUP BY platform
    """
    return fetch(db, Stuck, sql, (TERMINAL,))


def unreachable_inboxes(db: apsw.Connection) -> list[str]:
    """The accounts that a job or beat waits on, and whose watcher has told that it fails."""
    sql = """
        SELECT DISTINCT account FROM _enso_mail_cursors
        WHERE 'mail-account:' || account IN (SELECT subject FROM _enso_notices)
    """
    return [address for (address,) in db.execute(sql)]
