"""The outside of a run: its job's lock and its row. The service and `job run` share this."""

import logging
from contextlib import AbstractContextManager, ExitStack
from functools import partial

import apsw
import trio
from attrs import evolve

from enso.config.model import RunSettings
from enso.core import lineage, processes
from enso.core.locks import locked
from enso.core.place import Place
from enso.core.redact import redact
from enso.home.log import tagged
from enso.home.paths import Home
from enso.jobs import alerts, store
from enso.jobs.execution import Execution
from enso.jobs.model import Due, Job, Result, Run, Trigger
from enso.jobs.stages import Stages
from enso.operations import Env
from enso.outbox.places import fallback_place

CLOSING_SECONDS = 5.0
INTERRUPTED = Result("error", error="The run was interrupted, and is not repeated.")
log = logging.getLogger(__name__)


def job_lock(home: Home, name: str) -> AbstractContextManager[bool]:
    return locked(home.runtime / "jobs" / f"{name}.lock")


async def run_job(
    env: Env, job: Job, stages: Stages, trigger: Trigger, due: Due | None = None, input: str = ""
) -> Run | None:
    """Run a job and return its closed row, or None if it is already running."""
    with ExitStack() as locks, tagged(job=job.name):
        if not locks.enter_context(job_lock(env.home, job.name)):
            if due:
                await miss(env, job, due, "the run before it had not finished")
            return None
        notify = None if trigger == "manual" else job.header.notify or fallback_place(env)
        try:
            if (run := await env.db.write(store.open_run, job, trigger, notify, due)) is None:
                return None
            return await _see_through(env, Execution(env, job, run, input), stages, locks)
        except BaseException as error:
            with trio.move_on_after(CLOSING_SECONDS, shield=True):
                await _abandon(env, job, error)
            raise


async def miss(env: Env, job: Job, due: Due, reason: str) -> None:
    if await env.db.write(store.pass_slot, job.name, evolve(due, missed=due.slot), reason):
        log.warning("%s missed its slot at %s: %s", job.name, due.slot.astimezone(job.zone), reason)


async def recover(env: Env) -> None:
    """Close the runs of processes that died, and end what they left running."""
    if dead := await env.db.read(store.abandoned):
        await processes.end_all(partial(lineage.orphans, str(env.home.root)))
    for id in dead:
        log.warning("Run %d was interrupted", id)
        await _close(env, id, INTERRUPTED)


async def _see_through(
    env: Env, execution: Execution, stages: Stages, locks: ExitStack
) -> Run | None:
    log.info("Run %d has started", execution.id)
    result = await execution.perform(stages, locks)
    log.info("Run %d ended: %s %s", execution.id, result.status, result.error)
    return await _close(env, execution.id, result, execution)


async def _abandon(env: Env, job: Job, error: BaseException) -> None:
    bug = Result("error", error=redact(f"Enso hit a bug ({error!r})."))
    # Asked of the writer, since a cancelled `open_run` may still be waiting there.
    for id in await env.db.insist(store.open_ids, job.name):
        await _close(env, id, bug if isinstance(error, Exception) else INTERRUPTED)


async def _close(
    env: Env, id: int, result: Result, execution: Execution | None = None
) -> Run | None:
    note, works = (" ".join(execution.notes), execution.prerun_works) if execution else ("", False)
    run, told = await env.db.insist(_finish, id, result, note, works, env.config.runs)
    if told:
        env.changed("outbox", told.chat)
    return run


def _finish(
    db: apsw.Connection, id: int, result: Result, note: str, prerun_works: bool, keep: RunSettings
) -> tuple[Run | None, Place | None]:
    """The row and its alert are one transaction, so a crash neither loses nor doubles the alert."""
    if (run := store.close_run(db, id, result, note)) is None:
        return None, None
    told = alerts.tell(db, run, prerun_works)
    store.prune(db, run.job, keep)
    return run, told
