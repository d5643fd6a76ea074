"""The board's SQL. The rules are in `rules`, and every change goes through a `Ledger`."""

import apsw
from attrs import asdict, fields

from enso.core import lineage
from enso.core.errors import EnsoError
from enso.core.times import now
from enso.store import fetch, fetch_one, scalar
from enso.tasks.model import Event, Evidence, Hook, Task, format_ref, parse_ref

_COLUMNS = [field.name for field in fields(Task)]
_VALUES = f"({', '.join(_COLUMNS)}) VALUES ({', '.join(f':{name}' for name in _COLUMNS)})"
_CLOSED = "stage IN ('done', 'cancelled')"
_OWES_HOOKS = "ref IN (SELECT ref FROM _enso_task_hooks WHERE state = 'pending')"
_NEWEST = 2**62


def find(db: apsw.Connection, ref: str) -> Task:
    ref = parse_ref(ref)
    task = fetch_one(db, Task, "SELECT * FROM _enso_tasks WHERE ref = ?", (ref,))
    if task:
        return task
    raise EnsoError(f"There is no task {ref}.", hint="See them all: enso task list --all")


def list_tasks(
    db: apsw.Connection,
    project: str | None = None,
    stage: str | None = None,
    *,
    closed: bool = False,
    attention: bool = False,
    limit: int = -1,
    offset: int = 0,
) -> list[Task]:
    """Open tasks in the order they are claimed, then closed ones, the latest first."""
    sql = f"""
        SELECT * FROM _enso_tasks
        WHERE project = coalesce(?, project) AND stage = coalesce(?, stage)
          AND (? OR NOT {_CLOSED}) AND attention >= ?
        ORDER BY {_CLOSED}, iif({_CLOSED}, updated_at, priority) DESC, id LIMIT ? OFFSET ?
    """
    closed = closed or attention or stage is not None
    return fetch(db, Task, sql, (project, stage, closed, attention, limit, offset))


def counts(db: apsw.Connection) -> dict[str, dict[str, int]]:
    """How many tasks each project has in each stage."""
    found: dict[str, dict[str, int]] = {}
    sql = "SELECT project, stage, count(*) FROM _enso_tasks GROUP BY project, stage"
    for project, stage, number in db.execute(sql):
        found.setdefault(project, {})[stage] = number
    return found


def next_ref(db: apsw.Connection, project: str) -> str:
    # Tasks are never deleted, so no reference is used twice.
    sql = "SELECT count(*) + 1 FROM _enso_tasks WHERE project = ?"
    return format_ref(project, scalar(db, sql, (project,)))


def insert(db: apsw.Connection, task: Task) -> None:
    db.execute(f"INSERT INTO _enso_tasks {_VALUES}", asdict(task, recurse=False))


def update(db: apsw.Connection, task: Task) -> None:
    changes = ", ".join(f"{name} = :{name}" for name in _COLUMNS if name != "ref")
    db.execute(f"UPDATE _enso_tasks SET {changes} WHERE ref = :ref", asdict(task, recurse=False))


def next_ready(db: apsw.Connection, project: str, stage: str, slots: int) -> Task | None:
    """The task to claim next, if the project has one of its `slots` free."""
    sql = f"""
        SELECT * FROM _enso_tasks
        WHERE project = :project AND stage = :stage AND claim IS NULL AND NOT {_OWES_HOOKS}
          AND :slots > (SELECT count(*) FROM _enso_tasks
                        WHERE project = :project AND claim IS NOT NULL)
        ORDER BY priority DESC, id LIMIT 1
    """
    return fetch_one(db, Task, sql, {"project": project, "stage": stage, "slots": slots})


def claimed(db: apsw.Connection) -> list[Task]:
    return fetch(db, Task, "SELECT * FROM _enso_tasks WHERE claim IS NOT NULL")


def abandoned(db: apsw.Connection) -> list[Task]:
    """The tasks that are claimed by a process that has died."""
    return [task for task in claimed(db) if task.claim and not lineage.is_alive(task.claim.owner)]


def waiting_for(db: apsw.Connection, ref: str) -> list[Task]:
    sql = """
        SELECT * FROM _enso_tasks
        WHERE stage = 'blocked' AND block ->> 'until' = 'tasks'
          AND ? IN (SELECT value FROM json_each(after))
        ORDER BY id
    """
    return fetch(db, Task, sql, (ref,))


def with_worktrees(db: apsw.Connection) -> list[Task]:
    sql = """
        SELECT * FROM _enso_tasks
        WHERE worktree IS NOT NULL AND worktree ->> 'state' <> 'removed' ORDER BY id
    """
    return fetch(db, Task, sql)


def owing_hooks_or_sweep(db: apsw.Connection) -> list[str]:
    """The tasks that owe a hook, or have closed with a worktree that no sweep has looked at."""
    sql = f"""
        SELECT ref FROM _enso_task_hooks WHERE state = 'pending'
        UNION SELECT ref FROM _enso_tasks
        WHERE worktree IS NOT NULL AND {_CLOSED}
          AND worktree ->> 'state' <> 'removed' AND worktree ->> 'kept' = ''
    """
    return [ref for (ref,) in db.execute(sql)]


def add_event(
    db: apsw.Connection,
    ref: str,
    kind: str,
    actor: str,
    run_id: int | None,
    message: str,
    stages: tuple[str | None, str | None],
    candidate: str | None,
) -> int:
    db.execute(
        "INSERT INTO _enso_task_events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (ref, now(), kind, actor, run_id, message, *stages, candidate),
    )
    return db.last_insert_rowid()


def timeline(
    db: apsw.Connection,
    ref: str,
    before: int | None = None,
    limit: int = -1,
    kind: str | None = None,
) -> list[Event]:
    """Return a task's events, newest first. `before` is an event's id."""
    sql = """
        SELECT * FROM _enso_task_events WHERE ref = ? AND id < ? AND kind = coalesce(?, kind)
        ORDER BY id DESC LIMIT ?
    """
    return fetch(db, Event, sql, (ref, before or _NEWEST, kind, limit))


def add_evidence(db: apsw.Connection, ref: str, evidence: Evidence) -> None:
    db.execute(
        """
        INSERT INTO _enso_task_checks VALUES
        (:id, :ref, :at, :stage, :name, :command, :candidate, :ok, :verdict, :duration_ms, :output)
        """,
        asdict(evidence, recurse=False) | {"ref": ref},
    )


def evidence(
    db: apsw.Connection, ref: str, before: int | None = None, limit: int = -1
) -> list[Evidence]:
    """Return the results of a task's checks, newest first. `before` is an event's id."""
    sql = "SELECT * FROM _enso_task_checks WHERE ref = ? AND id < ? ORDER BY id DESC LIMIT ?"
    return fetch(db, Evidence, sql, (ref, before or _NEWEST, limit))


def add_hook(db: apsw.Connection, ref: str, event_id: int, name: str, command: str) -> None:
    db.execute(
        "INSERT OR IGNORE INTO _enso_task_hooks (event_id, ref, name, command) VALUES (?, ?, ?, ?)",
        (event_id, ref, name, command),
    )


def notes_in_stage(db: apsw.Connection, ref: str) -> list[str]:
    """The last notes since a task last moved, newest first. One is usually why it is flagged."""
    sql = """
        SELECT message FROM _enso_task_events
        WHERE ref = ?1 AND kind = 'note' AND id > (
            SELECT coalesce(max(id), 0) FROM _enso_task_events WHERE ref = ?1 AND kind = 'moved')
        ORDER BY id DESC LIMIT 3
    """
    return [message for (message,) in db.execute(sql, (ref,))]


def hooks(db: apsw.Connection, ref: str, state: str | None = None) -> list[Hook]:
    """Return a task's hooks in the order of their delivery."""
    sql = """
        SELECT hook.*, from_stage, to_stage
        FROM _enso_task_hooks AS hook JOIN _enso_task_events AS event ON event.id = event_id
        WHERE hook.ref = ? AND state = coalesce(?, state) ORDER BY hook.id
    """
    return fetch(db, Hook, sql, (ref, state))


def update_hook(db: apsw.Connection, hook: Hook) -> None:
    db.execute(
        "UPDATE _enso_task_hooks SET command = ?, state = ?, tries = ?, output = ? WHERE id = ?",
        (hook.command, hook.state, hook.tries, hook.output, hook.id),
    )
