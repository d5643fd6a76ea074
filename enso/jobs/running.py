"""The outside of a job's run: its lock and its row."""

import logging
from contextlib import AbstractContextManager, ExitStack
from functools import partial

import apsw
from attrs import evolve

from enso.core.errors import EnsoError
from enso.core.locks import locked
from enso.core.place import Place
from enso.core.redact import redact
from enso.core.times import now
from enso.engine import Env
from enso.home.paths import Home
from enso.jobs import events, failed_events, limits, store
from enso.jobs.events import Event
from enso.jobs.execution import Execution, Order, Prerun, group_lock
from enso.jobs.model import Due, Job
from enso.outbox.places import owners_place
from enso.runs import alerts, continuations
from enso.runs import store as runs
from enso.runs.continuations import Continuation
from enso.runs.lifecycle import abandoned_runs, admitted, closed_if_cut_short
from enso.runs.model import INTERRUPTED, Result, Run
from enso.store import after_commit

STILL_RUNNING = "the run before it had not finished"
AT_LIMIT = "the run before it was waiting for a usage limit to reset"
NOT_RUNNING = "Enso was not running"
log = logging.getLogger(__name__)


def job_lock(home: Home, name: str) -> AbstractContextManager[bool]:
    return locked(home.runtime / "jobs" / f"{name}.lock")


async def run_job(env: Env, job: Job, order: Order) -> Run | None:
    """Run a job and return its closed row. None if it is busy, or the order no longer stands.

    Cancelling ends what it started and closes the row as interrupted.
    """
    with admitted(env, "job", job.name) as is_admitted, ExitStack() as locks:
        if not is_admitted and order.trigger == "manual":
            raise EnsoError("An update has paused new work.", hint="See it: enso update status")
        if not is_admitted or not await _lock(env, job, order, locks):
            return None
        await recover(env)  # So that a run which a kill cut short is reported first.
        alert_place = None if order.trigger == "manual" else job.header.notify or owners_place(env)
        async with closed_if_cut_short(partial(_abandon, env, job)):
            opened = await env.db.write(open_run, job, order, alert_place)
            if opened is None:
                return None
            execution = Execution(env, job, *opened)
            log.info("Run %d has started", execution.id)
            result = await execution.perform(locks)
            log.info("Run %d ended: %s %s", execution.id, result.status, result.error)
            return await _close(env, execution.id, result, execution)


async def _lock(env: Env, job: Job, order: Order, locks: ExitStack) -> bool:
    """Take the job's lock. Work that can wait takes its group's too, so that it is not skipped."""
    if not locks.enter_context(job_lock(env.home, job.name)):
        if order.slot:
            await miss(env, job, order.slot, STILL_RUNNING)
        return False
    group = job.header.concurrency_group
    if group and order.has_waited:
        return locks.enter_context(group_lock(env.home, group))
    return True


async def miss(env: Env, job: Job, due: Due, reason: str) -> None:
    if await env.db.write(store.pass_slot, job.name, evolve(due, missed=due.slot), reason):
        log.warning("%s missed its slot at %s: %s", job.name, due.slot.astimezone(job.zone), reason)


async def recover(env: Env) -> None:
    """Close the runs of processes that died."""
    for id in await abandoned_runs(env, of_beats=False):
        log.warning("Run %d was interrupted", id)
        await _close(env, id, Result("error", error=INTERRUPTED))


def open_run(
    db: apsw.Connection, job: Job, order: Order, alert_place: Place | None
) -> tuple[Run, Order] | None:
    """Use up the order's slot, event or plan and open its run together. None if that has gone."""
    due = order.slot
    plan = order.continuation
    if due and not store.pass_slot(db, job.name, due, NOT_RUNNING):
        return None
    if plan and not continuations.remove(db, plan):
        return None
    if order.trigger == "event" and not events.count_waiting(db, job.name):
        return None
    agent = plan.agent if plan else job.header.agent
    timing = (due.slot, due.late) if due else (None, False)
    workspace = job.header.workspace
    run = runs.open_run(db, job.name, workspace, agent, order.trigger, alert_place, *timing)
    event = None
    if order.trigger == "event":
        event = events.take_oldest(db, job.name, run.id)
    elif plan:
        event = events.take_over(db, plan.stopped_id, run.id)
    elif order.input:
        event = events.take_replayed(db, job.name, order.input, run.id)
    if event:
        return run, evolve(order, event=event, input=event.body)
    input = runs.input_of(db, plan.stopped_id) if plan else order.input
    if input:
        runs.keep_input(db, run.id, input)
    return run, order


async def _abandon(env: Env, job: Job, error: BaseException) -> None:
    result = Result("error", error=INTERRUPTED)
    if isinstance(error, Exception):
        result = Result("error", error=redact(f"Enso hit a bug ({error!r})."))
    # Asked of the writer, since a cancelled `open_run` may still be waiting there.
    for id in await env.db.write_with_retry(runs.open_ids, job.name):
        await _close(env, id, result)


async def _close(
    env: Env, id: int, result: Result, execution: Execution | None = None
) -> Run | None:
    return await env.db.write_with_retry(_finish, id, result, execution)


def _finish(
    db: apsw.Connection, id: int, result: Result, execution: Execution | None
) -> Run | None:
    """The row and its alert are one transaction, so a crash neither loses nor doubles the alert."""
    note = " ".join(execution.notes) if execution else ""
    run = runs.close_run(db, id, result, note)
    if run is None:
        return None
    prerun = execution.prerun if execution else None
    event = events.get(db, run.event_id)
    if execution and execution.plan:
        limits.keep(db, run, execution.plan)
    elif event and execution and execution.event_waits:
        _try_later(db, run, event, execution.going_on)
    elif event and _is_done(run, event, prerun):
        events.settle(db, event.id)
        failed_events.tell_of_success(db, run)
    elif event:
        failed_events.tell_of_failure(db, run, run.error or "Its check crashed.")
    elif prerun == "crashed":
        alerts.tell_of_crash(db, run)
    else:
        alerts.tell_of_failure(db, run)
    alerts.tell_of_recovery(db, run, prerun == "works", failed_events.count_of(db, run.job))
    if events.count_waiting(db, run.job):
        after_commit(events.WorkWaits(run.job))
    return run


def _try_later(db: apsw.Connection, run: Run, event: Event, plan: Continuation | None) -> None:
    """Have an event wait. One that was going on keeps its plan, since it may have acted before."""
    at = now() + event.next_wait
    events.set_tries(db, event.id, event.tries + 1)
    if plan:
        continuations.add(db, evolve(plan, stopped_id=run.id, at=at))
    else:
        events.put_back(db, event.id, at)
    alerts.tell_of_failure(db, run)


def _is_done(run: Run, event: Event, prerun: Prerun) -> bool:
    """A prerun that finds nothing in a replayed event may have used it up the first time."""
    if run.status == "no_work":
        return prerun == "works" and event.prerun_output is None
    return run.status == "ok"
