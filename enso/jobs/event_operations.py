"""Listing a job's events, and rerunning or dismissing those that have failed."""

import apsw
from attrs import Factory, frozen

from enso.core.errors import EnsoError
from enso.core.text import count
from enso.jobs import events, failed_events
from enso.jobs.events import OpenEvent
from enso.jobs.operations import runnable
from enso.jobs.running import recover
from enso.operations import ROUTINE, Change, Env, operation
from enso.sandbox.exposure import expose


@frozen
class ListEvents:
    name: str | None = None


@frozen
class Choice:
    """Some of a job's events: those in `ids`, or else `all` that had failed by `last_run`."""

    name: str
    ids: list[int] = Factory(list)
    all: bool = False
    last_run: int | None = None


@operation("jobs.events.list", effect=ROUTINE)
async def list_events(request: ListEvents, env: Env) -> list[OpenEvent]:
    await recover(env)
    found = await env.db.read(events.unsettled, request.name)
    if any(event.kind == events.MAIL for event in found):
        await expose(env)
    return found


async def _rerun_changes(request: Choice, env: Env) -> list[Change]:
    which = await _described(request, env)
    return [Change(f"Run {which} again, which may repeat what was done the first time")]


@operation("jobs.events.rerun", effect=_rerun_changes)
async def rerun(request: Choice, env: Env) -> str:
    """Put failed events back in their places in the queue, or have waiting ones tried at once."""
    job = runnable(env, request.name)
    await recover(env)
    number = await env.db.write(_rerun, request)
    said = f"Job `{job.name}` has {count(number, 'event')} back in its queue."
    if not job.header.enabled:
        return f"{said} It is paused, so nothing runs until it is resumed."
    return " ".join([said, *env.unattended])


def _rerun(db: apsw.Connection, request: Choice) -> int:
    chosen = _chosen(db, request)
    for event in chosen:
        if event.state == "going_on":
            raise EnsoError(
                f"Event {event.id} goes on by itself, where a usage limit stopped it.",
                hint=f"To rerun it instead, first run: enso runs cancel {event.last_run}",
            )
        events.set_tries(db, event.id, 0)
        events.put_back(db, event.id)
    failed_events.forget(db, request.name)
    return len(chosen)


async def _dismiss_changes(request: Choice, env: Env) -> list[Change]:
    return [Change(f"Dismiss {await _described(request, env)}")]


@operation("jobs.events.dismiss", effect=_dismiss_changes)
async def dismiss(request: Choice, env: Env) -> str:
    await recover(env)
    number = await env.db.write(_dismiss, request)
    return f"Dismissed {count(number, 'event')} of job `{request.name}`."


def _dismiss(db: apsw.Connection, request: Choice) -> int:
    chosen = _chosen(db, request)
    for event in chosen:
        events.dismiss(db, event)
    failed_events.forget(db, request.name)
    return len(chosen)


async def _described(request: Choice, env: Env) -> str:
    await recover(env)
    chosen = await env.db.read(_chosen, request)
    return f"{count(len(chosen), 'event')} of the job {request.name}"


def _chosen(db: apsw.Connection, request: Choice) -> list[OpenEvent]:
    """Find the events that a request means. It is refused whole if one of them cannot be had."""
    hint = f"See its events: enso job events {request.name}"
    if bool(request.ids) == request.all:
        raise EnsoError("Give either the events' numbers or --all.", hint=hint)
    found = {event.id: event for event in events.unsettled(db, request.name)}
    if request.all:
        failed = [event for event in found.values() if event.state == "failed"]
        if request.last_run:
            failed = [event for event in failed if (event.last_run or 0) <= request.last_run]
        if not failed:
            raise EnsoError(f"Job `{request.name}` has no such failed events left.", hint=hint)
        return failed
    for id in request.ids:
        if id not in found:
            raise EnsoError(
                f"Job `{request.name}` has no event {id} that has failed or waits.", hint=hint
            )
        if found[id].state == "running":
            raise EnsoError(f"Event {id} is running.", hint="Try again when it ends.")
    return [found[id] for id in set(request.ids)]
