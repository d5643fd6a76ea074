"""Jobs as listings, the doctor and the viewer show them. A read-only connection is enough."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import apsw
from attrs import Factory, evolve, frozen

from enso.config.agents import Agent
from enso.config.model import Config
from enso.core.findings import Finding
from enso.core.times import now
from enso.home.paths import Home
from enso.jobs import events, failed_events, store
from enso.jobs.files import FILE, load_jobs
from enso.jobs.model import BrokenJob, Header, Job
from enso.runs import store as run_store
from enso.runs.model import FAILURES, Run
from enso.store.marks import get_mark

LAST_TICK = "jobs.last_tick"
RECENT_RUNS = 10


@frozen
class JobView:
    """A broken job has only a name, a path, its problems and its past."""

    name: str
    title: str
    path: Path
    enabled: bool = False
    schedule: str | None = None
    schedule_words: str | None = None
    timezone: str | None = None
    workspace: str | None = None
    agent: Agent | None = None
    project: str | None = None
    stage: str | None = None
    problems: list[str] = Factory(list)
    warnings: list[str] = Factory(list)
    next_runs: list[datetime] = Factory(list)
    recent: list[Run] = Factory(list)
    missed_slot: datetime | None = None
    running: bool = False
    events: bool = False
    on_mail: str | None = None
    waiting_events: int = 0
    failed_events: int = 0


@frozen
class JobDetail(JobView):
    """`upcoming` is the schedule's next times in the job's own zone, even while it is disabled."""

    upcoming: list[str] = Factory(list)
    header: Header | None = None
    prompt: str = ""


def overview(db: apsw.Connection, home: Home, config: Config) -> list[JobView]:
    return [view(db, job) for job in load_jobs(home, config)]


def last_tick(db: apsw.Connection) -> datetime | None:
    """When the scheduler last got through a tick."""
    mark = get_mark(db, LAST_TICK)
    if mark:
        return datetime.fromisoformat(mark)
    return None


def view(db: apsw.Connection, job: Job | BrokenJob) -> JobView:
    recent = run_store.list_runs(db, job.name, limit=RECENT_RUNS)
    running = bool(recent) and run_store.is_running(db, recent[0].id)
    past = JobView(job.name, job.name, job.directory / FILE, recent=recent, running=running)
    past = evolve(past, waiting_events=events.count_waiting(db, job.name))
    past = evolve(past, failed_events=failed_events.count_of(db, job.name))
    if isinstance(job, BrokenJob):
        return evolve(past, problems=job.problems)
    header = job.header
    state = store.state(db, job.name)
    missed = state and state.missed_slot
    warnings = [*job.warnings, *(f"run {run.id}: {run.note}" for run in recent[:1] if run.note)]
    # A miss stays in sight for a day, and after that until the job has run again.
    if state and missed and (now() - missed < timedelta(days=1) or not _ran_since(recent, missed)):
        when = missed.astimezone(job.zone)
        warnings.append(f"missed its slot at {when:%Y-%m-%d %H:%M}: {state.missed_reason}")
    return evolve(
        past,
        title=header.name,
        enabled=header.enabled,
        schedule=header.schedule,
        schedule_words=job.schedule.words if job.schedule else None,
        timezone=str(job.zone),
        workspace=header.workspace,
        agent=header.agent,
        project=header.project,
        stage=header.stage,
        events=header.events,
        on_mail=header.on_mail,
        warnings=warnings,
        next_runs=job.schedule.upcoming(now()) if job.schedule and job.rhythm else [],
        missed_slot=state.missed_slot if state else None,
    )


def _ran_since(recent: list[Run], instant: datetime) -> bool:
    return any(run.started_at > instant for run in recent)


def audit(db: apsw.Connection, home: Home, config: Config) -> list[Finding]:
    return [finding for job in overview(db, home, config) for finding in _findings(job)]


def _findings(job: JobView) -> Iterator[Finding]:
    for problem in job.problems:
        yield Finding("error", "jobs", f"{job.name}: {problem}", f"Edit {job.path}")
    for warning in job.warnings:
        yield Finding("warning", "jobs", f"{job.name}: {warning}", f"See: enso job show {job.name}")
    for run in job.recent[:1]:
        if job.enabled and run.status in FAILURES:
            message = f"{job.name}: its last run failed. {run.error}"
            yield Finding("warning", "jobs", message, f"See: enso runs show {run.id}")
