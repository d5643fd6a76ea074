"""Running a job by hand. It is here because a stage job needs the board, which is above jobs."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from attrs import Factory, evolve, frozen

from actors import ActorError, Supervisor, running
from enso.authority import store as grants
from enso.authority.model import Refusal
from enso.authority.questions import Questions
from enso.core.errors import EnsoError, check_size
from enso.core.place import TERMINAL
from enso.jobs.actor import JobActors
from enso.jobs.consent import input_changes
from enso.jobs.model import Job
from enso.jobs.operations import runnable
from enso.jobs.running import recover
from enso.operations import Caller, Change, Env, operation
from enso.outbox.model import MessageQueued
from enso.outbox.places import fallback_place
from enso.runs.model import Status
from enso.tasks.board import Board
from enso.transports.hub import Transports


@frozen
class RunJob:
    name: str
    input: str = ""
    attended: bool = False  # Whether a person at the caller's terminal can answer a question.


@frozen
class ManualRun:
    ok: bool
    status: Status
    run_id: int | None = None
    output: str = ""
    exit_code: int | None = None
    task: str | None = None
    error: str | None = None
    note: str | None = None
    refused: list[Refusal] = Factory(list)


async def _run_changes(request: RunJob, env: Env) -> list[Change]:
    job = runnable(env, request.name)
    granted = await env.db.read(grants.list_grants, [f"job:{job.name}"])
    return input_changes(job, request.input, granted, env)


@operation("service.work.run_job", effect=_run_changes)
async def run_by_hand(request: RunJob, env: Env) -> ManualRun:
    """Run a job now, even a disabled one. It moves no slot and sends no failure alert."""
    check_size("The input", len(request.input.encode()))
    job = runnable(env, request.name)
    await recover(env)
    try:
        async with _job_actors(env) as jobs:
            with _terminal_attending(job, env, request.attended):
                run = await jobs.run_now(env, job, request.input)
    except ActorError:
        raise EnsoError("The run was interrupted.", hint="See why: enso runs list") from None
    if run is None:
        return ManualRun(False, "skipped", error=f"The job {job.name} is already running.")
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


@asynccontextmanager
async def _job_actors(env: Env) -> AsyncIterator[JobActors]:
    """The service's job actors or, where it has none, ones that last for the block."""
    jobs = env.part(JobActors)
    if jobs is not None:
        yield jobs
        return
    env = evolve(env, caller=Caller())
    board = Board(env)
    jobs = JobActors(env, board)
    await board.catch_up()
    async with running(Supervisor("run", board.tasks, jobs.node)):
        yield jobs
    await board.catch_up()


@contextmanager
def _terminal_attending(job: Job, env: Env, is_attended: bool) -> Iterator[None]:
    """If the job would ask in the terminal, the one that started it is where the owner is."""
    place = job.header.notify or fallback_place(env)
    questions = env.part(Questions)
    transports = env.part(Transports)
    is_owner = is_attended and env.caller.is_operator
    if not (is_owner and questions and transports and place.transport == TERMINAL):
        yield
        return

    async def show(event: dict[str, object]) -> None:
        await env.emit(event | {"workspace": place.channel})

    with transports.terminal.listening(place.channel, show), questions.attending(place.channel):
        env.wakeups.send(MessageQueued(place.chat))
        yield
