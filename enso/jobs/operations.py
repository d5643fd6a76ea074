"""Listing, creating, changing and previewing jobs."""

import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial

import apsw
import trio
from attrs import asdict, evolve, frozen

from enso.authority import store as grants
from enso.core.errors import EnsoError, Invalid
from enso.core.text import count
from enso.core.times import now
from enso.history.keeping import doer_of
from enso.history.model import Doer
from enso.history.snapshots import Area
from enso.history.store import record_lasting
from enso.history.watch import watching
from enso.home.paths import Home
from enso.jobs import consent, events, failed_events, files, guests, requests
from enso.jobs.bundled import install_bundled_jobs
from enso.jobs.keeper import JobKeeper
from enso.jobs.model import BrokenJob, Job, JobsChanged
from enso.jobs.overview import JobDetail, JobView, overview, view
from enso.jobs.requests import JobRequest, UpdateJob, UpdateJobs
from enso.jobs.running import job_lock
from enso.operations import ROUTINE, Change, Env, Named, Nothing, Tool, operation
from enso.runs import alerts, continuations
from enso.runs.mail import listen_for_mail
from enso.runs.rights import check_tool_rules
from enso.sandbox import exposure
from enso.schedules.moments import parse_moment
from enso.schedules.schedule import UPCOMING

MAX_PREVIEW = 1000


@frozen
class Preview:
    name: str
    after: str | None = None
    count: int = 5


async def _within_reach(request: Named | Preview, env: Env) -> list[Change]:
    guests.check_reach(request.name, env)
    return []


@operation("jobs.list", effect=ROUTINE, for_guests=True)
async def list_jobs(request: Nothing, env: Env) -> list[JobView]:
    _install(env)
    views = await env.db.read(overview, env.home, env.config)
    if env.guest_workspace is None:
        return views
    jobs = files.load_jobs(env.home, env.config)
    theirs = {job.name for job in jobs if guests.is_theirs(job, env.guest_workspace)}
    return [each for each in views if each.name in theirs]


@operation("jobs.show", effect=_within_reach, for_guests=True)
async def show(request: Named, env: Env) -> JobDetail:
    _install(env)
    return await _detail(files.load_job(env.home, env.config, request.name), env)


def _new_draft(request: JobRequest, env: Env) -> files.Draft:
    name = requests.new_name(request)
    files.check_new(name, env.home.jobs / name / files.FILE)
    requests.check_trigger(request)
    changes = requests.defaults(request, env) | requests.header_changes(request, None, env)
    return files.Draft(name, changes, request.prompt, requests.scripts(request), request.text or "")


async def _create_changes(request: JobRequest, env: Env) -> list[Change]:
    draft = _new_draft(request, env)
    job, _ = files.draft_job(env.home, env.config, draft)
    guests.check_draft(job, env)
    return consent.job_changes(None, job, draft.scripts, [], env)


@operation(
    "jobs.create",
    effect=_create_changes,
    for_guests=True,
    tool=Tool(
        "job_create",
        "Arrange work that recurs without an end: a prompt that an agent runs on a schedule. "
        "Nobody watches it run, so list in `allow` each right that it needs, such as web.",
    ),
)
async def create(request: JobRequest, env: Env) -> JobDetail:
    """Create a job: work that recurs on a schedule, with no end."""
    draft = _new_draft(request, env)
    check_tool_rules(request.allow, env)
    await env.db.write(_forget, draft.name)  # An earlier one may have been deleted by hand.
    await env.db.write(exposure.clear, f"job:{draft.name}")
    return await _save(draft, env, is_new=True)


def _changed_draft(request: UpdateJob, env: Env) -> tuple[Job | BrokenJob, files.Draft]:
    """The job as it is, and what the request would make of it."""
    before = files.load_job(env.home, env.config, request.name)
    header = before.header if isinstance(before, Job) else None
    changes = requests.header_changes(request, header, env)
    if not changes and request.prompt is None and request.text is None:
        raise EnsoError("Nothing to change was given.", hint="See: enso job update --help")
    scripts = requests.scripts(request)
    return before, files.Draft(before.name, changes, request.prompt, scripts, request.text)


async def _update_changes(request: UpdateJob, env: Env) -> list[Change]:
    guests.check_reach(request.name, env)
    before, draft = _changed_draft(request, env)
    after, _ = files.draft_job(env.home, env.config, draft)
    guests.check_draft(after, env)
    granted = await env.db.read(grants.list_grants, [f"job:{before.name}"])
    return consent.job_changes(before, after, draft.scripts, granted, env)


@operation("jobs.update", effect=_update_changes, for_guests=True)
async def update(request: UpdateJob, env: Env) -> JobDetail:
    before, draft = _changed_draft(request, env)
    check_tool_rules(request.allow, env)
    detail = await _save(draft, env)
    if isinstance(before, Job) and request.allow:
        lost = ", ".join(rule for rule in before.header.allow if rule not in request.allow)
        if lost:
            warning = f"allow replaces the list, so it no longer has {lost}"
            return evolve(detail, warnings=[*detail.warnings, warning])
    return detail


async def _several_changes(request: UpdateJobs, env: Env) -> list[Change]:
    return [change for each in request.each() for change in await _update_changes(each, env)]


@operation("jobs.update_several", effect=_several_changes, for_guests=True)
async def update_several(request: UpdateJobs, env: Env) -> list[JobDetail]:
    """Make one change to several jobs, or to none if it would break one of them."""
    for each in request.each():
        files.draft_job(env.home, env.config, _changed_draft(each, env)[1])
    return [await update(each, env) for each in request.each()]


async def _delete_changes(request: Named, env: Env) -> list[Change]:
    guests.check_reach(request.name, env)
    directory = files.existing(env.home, request.name)
    others = sorted(path.name for path in directory.iterdir() if path.name != files.FILE)
    waiting = await env.db.read(events.count_waiting, request.name)
    if waiting:
        others.append(count(waiting, "waiting event"))
    failed = await env.db.read(failed_events.count_of, request.name)
    if failed:
        others.append(count(failed, "failed event"))
    if others:
        return [Change(f"Delete the job {request.name}, with {', '.join(others)}")]
    return []


@operation("jobs.delete", effect=_delete_changes, for_guests=True)
async def delete(request: Named, env: Env) -> dict[str, object]:
    directory = files.existing(env.home, request.name)
    with job_lock(env.home, request.name) as free:
        if not free:
            raise EnsoError(f"The job {request.name} is running.", hint="Try again when it ends.")
        async with _keeping(request.name, env):
            if directory.is_symlink():
                directory.unlink()
            else:
                await trio.to_thread.run_sync(shutil.rmtree, directory)
    dropped = await env.db.write(_drop_rows, request.name, env.home, await doer_of(env))
    env.wakeups.send(JobsChanged())
    return {"ok": True, "name": request.name, "dropped_events": dropped}


@asynccontextmanager
async def _keeping(name: str, env: Env) -> AsyncIterator[None]:
    """Keep what a turn or run does to the job's files during the block."""
    doer = await doer_of(env)
    if doer is None:
        yield
        return
    await env.db.write(exposure.hand_on, doer, f"job:{name}")
    async with watching(env, doer, [Area.at(env.home, env.home.jobs, name)]):
        yield


def _drop_rows(db: apsw.Connection, name: str, home: Home, doer: Doer | None) -> int:
    """Remove a deleted job's rows. Returns how many events it had."""
    with JobKeeper(home).changing(db, doer, name, f"the rights of job {name}"):
        _forget(db, name)
    dropped = events.drop_unsettled(db, name)
    failed_events.forget(db, name)
    if dropped:
        record_lasting(db, doer, f"dropping {count(dropped, 'event')} of job {name}")
    return dropped


def _forget(db: apsw.Connection, name: str) -> None:
    """Leave nothing of a job for a later one of the same name to inherit, but its runs."""
    grants.revoke_scope(db, f"job:{name}")
    events.revoke_secret(db, name)
    continuations.end(db, "job", name, "Cancelled.")
    alerts.forget(db, f"job:{name}")


@operation("jobs.next", effect=_within_reach, for_guests=True)
async def next_slots(request: Preview, env: Env) -> list[str]:
    job = runnable(env, request.name)
    if not 1 <= request.count <= MAX_PREVIEW:
        raise EnsoError(f"Ask for 1 to {MAX_PREVIEW:,} slots.")
    after = parse_moment(request.after, job.zone, needs_time=False) if request.after else now()
    try:
        return await trio.to_thread.run_sync(_slots, job, after, request.count)
    except (ValueError, OverflowError):
        raise EnsoError("Those slots lie beyond the calendar.") from None


def _slots(job: Job, after: datetime, count: int = UPCOMING) -> list[str]:
    """The next slots as text, since a job's zone need not be the one that other instants are in."""
    if job.schedule is None or job.header.stage:
        return []
    return [slot.astimezone(job.zone).isoformat() for slot in job.schedule.upcoming(after, count)]


def runnable(env: Env, name: str) -> Job:
    _install(env)
    job = files.load_job(env.home, env.config, name)
    if isinstance(job, BrokenJob):
        raise Invalid(str(job.directory / files.FILE), job.problems)
    return job


def _install(env: Env) -> None:
    """A config.json written by hand passed no writer, and here no scheduler has seen it either."""
    if env.unattended:
        install_bundled_jobs(env.home, env.config)


async def _save(draft: files.Draft, env: Env, *, is_new: bool = False) -> JobDetail:
    save = partial(files.save_job, env.home, env.config, draft, replace=not is_new)
    async with _keeping(draft.name, env):
        job = await trio.to_thread.run_sync(save)
    warnings = []
    if job.header.on_mail:
        warnings = await listen_for_mail(env, job.name if is_new else None)
    env.wakeups.send(JobsChanged())
    detail = await _detail(job, env)
    detail = evolve(detail, warnings=[*detail.warnings, *warnings])
    if job.header.enabled:
        return evolve(detail, warnings=[*detail.warnings, *env.unattended])
    return detail


async def _detail(job: Job | BrokenJob, env: Env) -> JobDetail:
    detail = JobDetail(**asdict(await env.db.read(view, job), recurse=False))
    if isinstance(job, BrokenJob):
        return detail
    return evolve(detail, header=job.header, prompt=job.prompt, upcoming=_slots(job, now()))


@frozen
class SetEnabled:
    name: str
    enabled: bool


async def _enabled_changes(request: SetEnabled, env: Env) -> list[Change]:
    return await _update_changes(UpdateJob(request.name, enabled=request.enabled), env)


@operation("jobs.set_enabled", effect=_enabled_changes, for_guests=True)
async def set_enabled(request: SetEnabled, env: Env) -> str:
    job = await update(UpdateJob(request.name, enabled=request.enabled), env)
    if request.enabled:
        return f"Job `{job.name}` is on again."
    return f"Job `{job.name}` is paused."
