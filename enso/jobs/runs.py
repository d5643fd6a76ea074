"""Reading the history of runs."""

from attrs import Factory, asdict, frozen

from enso.core.errors import EnsoError
from enso.jobs import events
from enso.jobs.events import Event
from enso.jobs.running import recover
from enso.operations import ROUTINE, Env, Numbered, operation
from enso.runs import store as run_store
from enso.runs.model import Attempt, JobRunStatus, Run
from enso.sandbox.exposure import expose_to


@frozen
class ListRuns:
    job: str | None = None
    status: JobRunStatus | None = None
    before: int | None = None
    limit: int = 50


@frozen
class RunDetail(Run):
    attempts: list[Attempt] = Factory(list)
    event: Event | None = None
    input: str = ""  # What it was given by hand.


@operation("jobs.runs.list", effect=ROUTINE)
async def list_runs(request: ListRuns, env: Env) -> list[Run]:
    await recover(env)
    found = await env.db.read(
        run_store.list_runs, request.job, request.status, request.before, request.limit
    )
    await expose_to(env, [f"run:{run.id}" for run in found])
    return found


@operation("jobs.runs.show", effect=ROUTINE)
async def show(request: Numbered, env: Env) -> RunDetail:
    await recover(env)
    run = await env.db.read(run_store.get_run, request.id)
    if run is None:
        raise EnsoError(f"There is no run {request.id}.", hint="See those kept: enso runs list")
    attempts = await env.db.read(run_store.attempts, run.id)
    event = await env.db.read(events.get, run.event_id)
    input = await env.db.read(run_store.input_of, run.id)
    await expose_to(env, [f"run:{run.id}"])
    return RunDetail(**asdict(run, recurse=False), attempts=attempts, event=event, input=input)
