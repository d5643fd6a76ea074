"""Listing, creating, changing and previewing jobs."""

import re
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from functools import partial

import apsw
import trio
from attrs import Factory, asdict, evolve, fields_dict, frozen

from enso.authority import store as grants
from enso.authority.rules import ALLOW_DESCRIPTION
from enso.core.errors import EnsoError, Invalid
from enso.core.fields import optional, required
from enso.core.place import Place
from enso.core.text import count
from enso.core.times import now, parse_instant
from enso.history.keeping import doer_of
from enso.history.model import Doer
from enso.history.snapshots import Area
from enso.history.store import record_lasting
from enso.history.watch import watching
from enso.home.paths import Home
from enso.jobs import consent, events, failed_events, files, guests, rules
from enso.jobs.bundled import install_bundled_jobs
from enso.jobs.keeper import JobKeeper
from enso.jobs.model import BrokenJob, Header, Job, JobsChanged
from enso.jobs.overview import JobDetail, JobView, overview, view
from enso.jobs.running import job_lock
from enso.operations import ROUTINE, Change, Env, Nothing, Tool, operation
from enso.runs import alerts, continuations
from enso.runs.mail import listen_for_mail
from enso.runs.rights import check_tool_rules
from enso.sandbox import exposure

MAX_PREVIEW = 1000


@frozen
class JobRequest:
    name: str = required("A short name, like morning-inbox.")
    prompt: str | None = optional(
        "What the agent does on each run, complete in itself: it will not see this conversation. "
        "Its final text is only recorded, so tell it to report with `enso message send`."
    )
    schedule: str | None = optional("Five cron fields, like '0 9 * * 1-5', or @daily.")
    events: bool | None = optional(
        "Run once for each event posted to its webhook, with the body in place of {{input}} in the "
        "prompt. It then needs no schedule. The owner gets the address from `enso job hook NAME`."
    )
    on_mail: str | None = optional(
        "Run once for each new mail that matches this search, or * for all. It needs no schedule."
    )
    title: str | None = optional("A name for people; by default the short one.")
    timezone: str | None = optional("An IANA zone; by default the user's.")
    workspace: str | None = optional("By default the current one.")
    enabled: bool | None = optional("By default true.")
    provider: str | None = optional("With model and effort; by default the workspace's agent.")
    model: str | None = None
    effort: str | None = None
    notify: str | None = optional("Where messages and alerts go; by default this chat.")
    prerun_script: str | None = optional(
        "Bash text run first. Exit 0 starts the agent, with stdout in place of {{prerun_output}} "
        "in the prompt; exit 1 means nothing to do; anything else is a failure."
    )
    postrun_script: str | None = optional(
        "Bash text run last, with the agent's output on stdin. Exit 0 accepts; exit 10 sends its "
        "stdout to the agent as a follow-up; anything else fails the run."
    )
    allow: list[str] | None = optional(ALLOW_DESCRIPTION)
    timeout: int | None = optional("Seconds for all the agent's turns; by default 900.")
    prerun_timeout: int | None = None
    postrun_timeout: int | None = None
    max_followups: int | None = None
    concurrency_group: str | None = optional("Jobs of one group never run at the same time.")
    catch_up: bool | None = optional("Run once after downtime that hid a slot.")
    misfire_grace_seconds: int | None = None
    project: str | None = optional("With stage, makes it a stage job of the task board.")
    stage: str | None = None
    text: str | None = optional("A whole JOB.md, to which the other fields are applied.")


@frozen
class UpdateJob(JobRequest):
    unset: list[str] = Factory(list)


@frozen
class Named:
    name: str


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


async def _create_changes(request: JobRequest, env: Env) -> list[Change]:
    name = _new_name(request)
    files.check_new(name, env.home.jobs / name / files.FILE)
    changes, scripts = _changes(request)
    changes = _defaults(request, env) | changes
    base = request.text or ""
    job, _ = files.draft_job(env.home, env.config, name, changes, request.prompt, scripts, base)
    guests.check_draft(job, env)
    return consent.job_changes(None, job, scripts, [], env)


@operation(
    "jobs.create",
    effect=_create_changes,
    for_guests=True,
    tool=Tool(
        "job_create",
        "Arrange work that recurs without an end: a prompt that an agent runs on a cron schedule. "
        "Nobody watches it run, so list in `allow` each right that it needs, such as web.",
    ),
)
async def create(request: JobRequest, env: Env) -> JobDetail:
    """Create a job: work that recurs on a schedule, with no end."""
    name = _new_name(request)
    check_tool_rules(request.allow, env)
    changes, scripts = _changes(request)
    changes = _defaults(request, env) | changes
    save = partial(files.save_job, env.home, env.config, name, changes, request.prompt, scripts)
    files.check_new(name, env.home.jobs / name / files.FILE)
    await env.db.write(_forget, name)  # An earlier one may have been deleted by hand.
    await env.db.write(exposure.clear, f"job:{name}")
    async with _keeping(name, env):
        job = await trio.to_thread.run_sync(partial(save, base=request.text or "", replace=False))
    return await _saved(job, env, is_new=True)


async def _update_changes(request: UpdateJob, env: Env) -> list[Change]:
    guests.check_reach(request.name, env)
    before = files.load_job(env.home, env.config, request.name)
    changes, scripts = _changes(request)
    how = (changes, request.prompt, scripts, request.text)
    after, _ = files.draft_job(env.home, env.config, before.name, *how)
    guests.check_draft(after, env)
    granted = await env.db.read(grants.list_grants, [f"job:{before.name}"])
    return consent.job_changes(before, after, scripts, granted, env)


@operation("jobs.update", effect=_update_changes, for_guests=True)
async def update(request: UpdateJob, env: Env) -> JobDetail:
    name = files.existing(env.home, request.name).name
    check_tool_rules(request.allow, env)
    changes, scripts = _changes(request)
    if not changes and request.prompt is None and request.text is None:
        raise EnsoError("Nothing to change was given.", hint="See: enso job update --help")
    save = partial(files.save_job, env.home, env.config, name, changes, request.prompt, scripts)
    async with _keeping(name, env):
        job = await trio.to_thread.run_sync(partial(save, base=request.text))
    return await _saved(job, env)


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
    """Written here as text, since a job's zone need not be the one that other instants are in."""
    job = runnable(env, request.name)
    if not 1 <= request.count <= MAX_PREVIEW:
        raise EnsoError(f"Ask for 1 to {MAX_PREVIEW:,} slots.")
    if request.after:
        after = parse_instant(request.after, job.zone)
    else:
        after = now()
    if job.schedule is None or job.header.stage:
        return []
    try:
        slots: list[datetime] = await trio.to_thread.run_sync(
            job.schedule.upcoming, after, request.count
        )
    except (ValueError, OverflowError):
        raise EnsoError("Those slots lie beyond the calendar.") from None
    return [slot.astimezone(job.zone).isoformat() for slot in slots]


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


def _new_name(request: JobRequest) -> str:
    name = re.sub(r"\s+", "-", request.name.strip().lower())
    if name.startswith("enso-"):
        raise EnsoError("Names that start with enso- are kept for Enso's own jobs.")
    return name


def _defaults(request: JobRequest, env: Env) -> dict[str, object]:
    if request.text:  # A whole JOB.md says all that it means to.
        return {}
    config = env.config
    origin = env.caller.origin
    project = config.projects.get(request.project or "")
    workspace = request.workspace or (project.workspace if project else env.caller.workspace)
    stated: dict[str, object] = {"name": request.name, "workspace": workspace, "enabled": True}
    header = Header(request.name, workspace, True, project=request.project, stage=request.stage)
    if rules.needs_agent(header, config) and not (request.provider or request.model):
        stated |= asdict(config.agent_for(workspace))
    if origin:  # With its topic, but not its thread: what recurs would soon be buried there.
        stated["notify"] = Place(origin.transport, origin.channel, origin.topic or "")
    return stated


def _changes(request: JobRequest) -> tuple[dict[str, object], dict[str, str]]:
    """The header's keys to set, or to remove where None, and the scripts to write."""
    given = asdict(request) | {"name": request.title}
    changes = {key: given[key] for key in fields_dict(Header) if given.get(key) is not None}
    if request.on_mail == "":
        changes["on_mail"] = "*"
    if isinstance(request, UpdateJob):
        changes = dict.fromkeys(key.replace("-", "_") for key in request.unset) | changes
    scripts = {}
    for hook in ("prerun", "postrun"):
        script = given[f"{hook}_script"]
        if script:
            changes[hook] = f"{hook}.sh"
            scripts[f"{hook}.sh"] = script
    return changes, scripts


async def _saved(job: Job, env: Env, *, is_new: bool = False) -> JobDetail:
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
    if isinstance(job, Job):
        return evolve(detail, header=job.header, prompt=job.prompt)
    return detail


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
