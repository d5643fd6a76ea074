"""The outside of a job's run: its lock and its row."""

import logging
from contextlib import AbstractContextManager, ExitStack
from functools import partial

import apsw
from attrs import evolve

from enso.config.model import RunSettings
from enso.core.locks import locked
from enso.core.place import Place
from enso.core.redact import redact
from enso.engine import Env
from enso.home.paths import Home
from enso.jobs import events, limits, store
from enso.jobs.execution import Execution, Start, group_lock
from enso.jobs.model import Due, Job
from enso.jobs.stages import Stages
from enso.outbox.places import fallback_place
from enso.runs import alerts, continuations
from enso.runs import store as runs
from enso.runs.continuations import Continuation
from enso.runs.lifecycle import abandoned_runs, closed_if_cut_short
from enso.runs.model import INTERRUPTED, Result, Run, Trigger
from enso.store import after_commit

STILL_RUNNING = "the run before it had not finished"
AT_LIMIT = "the run before it was waiting for a usage limit to reset"
NOT_RUNNING = "Enso was not running"
log = logging.getLogger(__name__)


def job_lock(home: Home, name: str) -> AbstractContextManager[bool]:
    return locked(home.runtime / "jobs" / f"{name}.lock")


async def run_job(
    env: Env, job: Job, stages: Stages, trigger: Trigger, due: Due | None, input: str
) -> Run | None:
    """Run a job and return its closed row, or None if another process is running it.

    Cancelling ends what it started and closes the row as interrupted.
    """
    with ExitStack() as locks:
        if not locks.enter_context(job_lock(env.home, job.name)):
            if due:
                await miss(env, job, due, STILL_RUNNING)
            return None
        alert_place = None if trigger == "manual" else job.header.notify or fallback_place(env)
        async with closed_if_cut_short(partial(_abandon, env, job)):
            run = await env.db.write(open_for_slot, job, trigger, alert_place, due)
            if run is None:
                return None
            return await _execute(env, job, Start(run, input), stages, locks)


async def run_waiting(env: Env, job: Job, stages: Stages, plan: Continuation | None) -> bool:
    """Carry out `plan` or, without one, run the oldest event. The caller holds a provider slot.

    Returns False, with the row still waiting, if the job or its group is busy.
    """
    group = job.header.concurrency_group
    with ExitStack() as locks:
        if not locks.enter_context(job_lock(env.home, job.name)):
            return False
        if group and not locks.enter_context(group_lock(env.home, group)):
            return False
        await recover(env)  # So that a run which a kill cut short is reported first.
        alert_place = job.header.notify or fallback_place(env)
        async with closed_if_cut_short(partial(_abandon, env, job)):
            start = await env.db.write_with_retry(_open_for_waiting, job, alert_place, plan)
            if start is not None:
                await _execute(env, job, start, stages, locks)
    return True


async def _execute(
    env: Env, job: Job, start: Start, stages: Stages, locks: ExitStack
) -> Run | None:
    id = start.run.id
    log.info("Run %d has started", id)
    execution = Execution(env, job, start)
    result = await execution.perform(stages, locks)
    log.info("Run %d ended: %s %s", id, result.status, result.error)
    return await _close(env, id, result, execution)


async def miss(env: Env, job: Job, due: Due, reason: str) -> None:
    if await env.db.write(store.pass_slot, job.name, evolve(due, missed=due.slot), reason):
        log.warning("%s missed its slot at %s: %s", job.name, due.slot.astimezone(job.zone), reason)


async def recover(env: Env) -> None:
    """Close the runs of processes that died."""
    for id in await abandoned_runs(env, runs.JOB_RUNS):
        log.warning("Run %d was interrupted", id)
        await _close(env, id, Result("error", error=INTERRUPTED))


def open_for_slot(
    db: apsw.Connection, job: Job, trigger: Trigger, alert_place: Place | None, due: Due | None
) -> Run | None:
    """Record the slot and the run together. None if the slot has been had already."""
    if due and not store.pass_slot(db, job.name, due, NOT_RUNNING):
        return None
    slot = due.slot if due else None
    late = due is not None and due.late
    header = job.header
    return runs.open_run(
        db, job.name, header.workspace, header.agent, trigger, alert_place, slot, late
    )


def _open_for_waiting(
    db: apsw.Connection, job: Job, alert_place: Place, plan: Continuation | None
) -> Start | None:
    """Take the row and open its run together. None if the row has gone meanwhile."""
    header = job.header
    open_run = partial(runs.open_run, db, job.name, header.workspace)
    if plan is not None:
        if not continuations.remove(db, plan):
            return None
        run = open_run(plan.agent, "continuation", alert_place, None, False)
        return Start(run, continuation=plan)
    if not events.count_waiting(db, job.name):
        return None
    run = open_run(header.agent, "event", alert_place, None, False)
    event = events.take_oldest(db, job.name, run.id)
    return Start(run, event.body, event)


async def _abandon(env: Env, job: Job, error: BaseException) -> None:
    result = Result("error", error=INTERRUPTED)
    if isinstance(error, Exception):
        result = Result("error", error=redact(f"Enso hit a bug ({error!r})."))
    # Asked of the writer, since a cancelled `open_for_slot` may still be waiting there.
    for id in await env.db.write_with_retry(runs.open_ids, job.name):
        await _close(env, id, result)


async def _close(
    env: Env, id: int, result: Result, execution: Execution | None = None
) -> Run | None:
    return await env.db.write_with_retry(_finish, id, result, execution, env.config.runs)


def _finish(
    db: apsw.Connection, id: int, result: Result, execution: Execution | None, keep: RunSettings
) -> Run | None:
    """The row and its alert are one transaction, so a crash neither loses nor doubles the alert."""
    note = " ".join(execution.notes) if execution else ""
    run = runs.close_run(db, id, result, note)
    if run is None:
        return None
    if execution and execution.plan:
        limits.keep(db, run, execution.plan)
    else:
        alerts.tell_of_outcome(db, run, execution is not None and execution.prerun_works)
    runs.prune(db, run.job, keep)
    if events.count_waiting(db, run.job):
        after_commit(events.WorkWaits(run.job))
    return run
