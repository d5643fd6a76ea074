"""Running a job by hand: from a terminal, or with a button."""

from collections.abc import Iterator
from contextlib import contextmanager

from attrs import Factory, frozen

from enso.authority import store as grants
from enso.authority.model import Refusal
from enso.core.errors import EnsoError, check_size
from enso.core.place import TERMINAL
from enso.core.text import one_line
from enso.core.wording import as_text
from enso.jobs import guests
from enso.jobs.consent import input_changes
from enso.jobs.execution import Order
from enso.jobs.model import Job
from enso.jobs.operations import runnable
from enso.jobs.running import run_job
from enso.operations import Change, Env, Named, operation
from enso.outbox.model import MessageQueued
from enso.outbox.places import owners_place
from enso.runs.model import JobRunStatus
from enso.runs.store import input_of, standing_failure
from enso.sandbox.exposure import expose_to


@frozen
class RunJob:
    name: str
    input: str = ""
    attended: bool = False  # Whether a person at the caller's terminal can answer a question.


@frozen
class ManualRun:
    ok: bool
    status: JobRunStatus
    run_id: int | None = None
    output: str = ""
    exit_code: int | None = None
    task: str | None = None
    error: str | None = None
    note: str | None = None
    refused: list[Refusal] = Factory(list)


async def _run_changes(request: RunJob, env: Env) -> list[Change]:
    guests.check_reach(request.name, env)
    job = runnable(env, request.name)
    granted = await env.db.read(grants.list_grants, [f"job:{job.name}"])
    return input_changes(job, request.input, granted, env)


@operation("jobs.run", effect=_run_changes, for_guests=True)
async def run_by_hand(request: RunJob, env: Env) -> ManualRun:
    """Run a job now, even a disabled one. It moves no slot and sends no failure alert."""
    check_size("The input", len(request.input.encode()))
    job = runnable(env, request.name)
    with _terminal_attending(job, env, request.attended):
        if job.header.stage:
            run = await env.parts.board.run_by_hand(env, job, request.input)
        else:
            run = await run_job(env, job, Order("manual", input=request.input))
    if run is None:
        return ManualRun(False, "skipped", error=f"The job {job.name} is already running.")
    await expose_to(env, [f"run:{run.id}"])
    return ManualRun(
        run.status in ("ok", "no_work"),
        run.status,
        run.id,
        run.output,
        run.exit_code,
        run.task,
        run.error or None,
        run.note or None,
        run.refused,
    )


@contextmanager
def _terminal_attending(job: Job, env: Env, is_attended: bool) -> Iterator[None]:
    """If the job would ask in the terminal, the one that started it is where the owner is."""
    place = job.header.notify or owners_place(env)
    is_owner = is_attended and env.caller.is_operator
    if not (is_owner and env.parts.tree and place.transport == TERMINAL):
        yield
        return

    async def show(event: dict[str, object]) -> None:
        await env.emit(event | {"workspace": place.channel})

    listening = env.parts.transports.terminal.listening(place.channel, show)
    with listening, env.parts.questions.attending(place.channel):
        env.wakeups.send(MessageQueued(place.chat))
        yield


async def _press_changes(request: Named, env: Env) -> list[Change]:
    return await _run_changes(RunJob(request.name), env)


@operation("jobs.run_now", effect=_press_changes, for_guests=True)
async def run_now(request: Named, env: Env) -> str:
    """The Run button."""
    return await _run_for_button(RunJob(request.name), env)


async def _run_for_button(request: RunJob, env: Env) -> str:
    """Run a job, and return the words that take the button's place."""
    run = await run_by_hand(request, env)
    job = f"Job `{request.name}`"
    if run.status == "ok":
        return f"{job} has run."
    if run.status == "no_work":
        return f"{job} had nothing to do."
    why = as_text(one_line(run.error or "", 500))
    if run.status == "skipped":
        raise EnsoError(f"{job} did not run. {why}")
    raise EnsoError(f"{job} failed. {why}", hint=f"See: `enso runs show {run.run_id}`")


async def _retry_of(name: str, env: Env) -> RunJob:
    """The request that repeats a job's failed run, with the input that it had."""
    failure = await env.db.read(standing_failure, name)
    if failure is None:
        raise EnsoError(f"Job `{name}` has worked since then, so it was not run again.")
    return RunJob(name, await env.db.read(input_of, failure))


async def _retry_changes(request: Named, env: Env) -> list[Change]:
    guests.check_reach(request.name, env)
    return await _run_changes(await _retry_of(request.name, env), env)


@operation("jobs.retry", effect=_retry_changes, for_guests=True)
async def retry_job(request: Named, env: Env) -> str:
    return await _run_for_button(await _retry_of(request.name, env), env)
