"""What the buttons of jobs and tasks do. Each returns the words that take the buttons' place."""

from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.text import one_line
from enso.core.wording import as_text
from enso.jobs import operations as jobs
from enso.jobs.operations import Named
from enso.operations import ROUTINE, Change, Env, find, operation
from enso.service.work import RunJob, run_by_hand
from enso.tasks import moves, offers
from enso.tasks import operations as tasks
from enso.tasks.ledger import Ledger, transact
from enso.tasks.model import Task
from enso.tasks.moves import Move
from enso.tasks.rules import Who
from enso.today.store import standing_failure


@frozen
class SetEnabled:
    name: str
    enabled: bool


@frozen
class SeenTask:
    """`seen` tells which state of the task the message showed."""

    ref: str
    seen: int


async def _run_changes(request: Named, env: Env) -> list[Change]:
    return await find("service.work.run_job").effect(RunJob(request.name), env)


@operation("service.actions.run_job", effect=_run_changes)
async def run_job(request: Named, env: Env) -> str:
    run = await run_by_hand(RunJob(request.name), env)
    job = f"Job `{request.name}`"
    if run.status == "ok":
        return f"{job} has run."
    if run.status == "no_work":
        return f"{job} had nothing to do."
    why = as_text(one_line(run.error or "", 500))
    if run.status == "skipped":
        raise EnsoError(f"{job} did not run. {why}")
    raise EnsoError(f"{job} failed. {why}", hint=f"See: `enso runs show {run.run_id}`")


@operation("service.actions.retry_job", effect=_run_changes)
async def retry_job(request: Named, env: Env) -> str:
    if await env.db.read(standing_failure, request.name) is None:
        raise EnsoError(f"Job `{request.name}` has worked since then, so it was not run again.")
    return await run_job(Named(request.name), env)


async def _enabled_changes(request: SetEnabled, env: Env) -> list[Change]:
    return await find("jobs.update").effect(jobs.Update(request.name, enabled=request.enabled), env)


@operation("service.actions.set_enabled", effect=_enabled_changes)
async def set_enabled(request: SetEnabled, env: Env) -> str:
    job = await jobs.update(jobs.Update(request.name, enabled=request.enabled), env)
    if request.enabled:
        return f"Job `{job.name}` is on again."
    return f"Job `{job.name}` is paused."


@operation("service.actions.approve_task", effect=ROUTINE)
async def approve_task(request: SeenTask, env: Env) -> str:
    task = await _move(request, Move(request.ref, "advance", "Approved with a button."), env)
    return f"Approved. {task.ref} is now in {task.stage}."


@operation("service.actions.return_task", effect=ROUTINE)
async def return_task(request: SeenTask, env: Env) -> str:
    message = "Returned with a button. Any reason is in the task's notes."
    task = await _move(request, Move(request.ref, "return", message), env)
    return f"Returned. {task.ref} is now in {task.stage}."


@operation("service.actions.retry_task", effect=ROUTINE)
async def retry_task(request: SeenTask, env: Env) -> str:
    def retry(ledger: Ledger) -> Task:
        offers.check_unchanged(ledger.db, request.ref, request.seen)
        return moves.retry(ledger, request.ref, "")

    task = await tasks.act(env, retry)
    return f"{task['ref']} is back in {task['stage']}."


async def _move(request: SeenTask, move: Move, env: Env) -> Task:
    """Move a task that is still as it was seen, once the checks of its stage have passed."""

    def move_unless_checked(ledger: Ledger) -> tuple[Task, bool]:
        offers.check_unchanged(ledger.db, request.ref, request.seen)
        task = moves.permitted(ledger, move)
        if moves.needs_checks(ledger, task, move):
            return task, True
        return moves.move(ledger, move), False

    who = Who.of(env.caller)
    task, needs_checks = await transact(env, who, move_unless_checked)
    if needs_checks:
        await tasks.move(move, env)
        return await transact(env, who, Ledger.task, task.ref)
    return task
