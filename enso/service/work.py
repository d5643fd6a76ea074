"""Running a job by hand. It is here because a stage job needs the board, which is above jobs."""

from attrs import frozen

from enso.core.errors import EnsoError, check_size
from enso.jobs.model import Status
from enso.jobs.operations import runnable
from enso.jobs.running import recover, run_job
from enso.operations import Env, operation
from enso.tasks.actor import Board


@frozen
class RunJob:
    name: str
    input: str = ""


@frozen
class Ran:
    ok: bool
    status: Status
    run_id: int | None = None
    output: str = ""
    exit_code: int | None = None
    task: str | None = None
    error: str | None = None
    note: str | None = None


@operation("service.work.run_job")
async def run_by_hand(request: RunJob, env: Env) -> Ran:
    """Run a job now, even a disabled one. It moves no slot and sends no alert."""
    check_size("The input", len(request.input.encode()))
    job = runnable(env, request.name)
    await recover(env)
    if not env.admission.is_open:
        raise EnsoError("An update has paused new work.", hint="See it: enso update status")
    board = env.part(Board) or Board(env)
    with env.admission.working(f"job {job.name}"):
        run = await run_job(env, job, board, "manual", input=request.input)
    if run is None:
        return Ran(False, "skipped", error=f"The job {job.name} is already running.")
    if run.task:
        env.changed("stage", job.header.project or "")
    ok = run.status in ("ok", "no_work")
    details = run.error or None, run.note or None
    return Ran(ok, run.status, run.id, run.output, run.exit_code, run.task, *details)
