"""Finding what needs the owner, what is running, what ran and what comes next."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import get_args

import apsw
from attrs import evolve

from enso.beats.model import Beat
from enso.beats.store import list_beats
from enso.config.model import Config
from enso.core.place import main_of
from enso.core.text import count
from enso.core.times import now
from enso.jobs import events
from enso.jobs.model import BrokenJob, Job
from enso.runs import continuations
from enso.runs.budget import exhaustion
from enso.runs.continuations import Continuation
from enso.tasks.store import list_tasks
from enso.today import store
from enso.today.model import Item, Today, View
from enso.today.needs import background_work, find_needs, kind_of
from enso.usage.report import day_total, midnight

GOING_ON = "Going on after a usage limit"
_WAITS = "It waits for the next day's budget."


def gather(
    db: apsw.Connection, config: Config, jobs: Sequence[Job | BrokenJob], view: View
) -> Today:
    """The day so far."""
    instant = now()
    start = midnight(instant, config.zone)
    end = midnight(instant, config.zone, 1)
    beats = list_beats(db, closed=False)
    coming = [*_scheduled(config, jobs, beats, instant), *_going_on(db, jobs, beats)]
    if exhaustion(db, config):
        coming = [_under_spent_budget(item, end) for item in coming]
        coming += _waiting_for_budget(db, jobs, end)
    # Two times of one zone compare by their clock faces, which repeat when summer time ends.
    coming.sort(key=lambda item: (item.at or instant).timestamp())
    return Today(
        instant,
        find_needs(db, config, jobs, beats, view),
        list(_running(db, view)),
        store.tallies(db, start, end),
        coming,
        day_total(db, instant, config.zone),
        config.agent.daily_budget_usd,
    )


def _running(db: apsw.Connection, view: View) -> Iterator[Item]:
    if view.has_service:
        yield from background_work(db, view)
    for work in store.under_way(db, chat=view.has_service and view.quotes_chats):
        if work.kind == "beat":
            yield Item("beat", work.name, work.title, work.since, "running")
        elif work.kind == "job":
            yield Item("job", work.name, work.name, work.since, "running", work.title, work.id)
        else:
            yield Item("chat", work.name, work.name, work.since, "running", work.title)


def _scheduled(
    config: Config, jobs: Sequence[Job | BrokenJob], beats: list[Beat], instant: datetime
) -> Iterator[Item]:
    for job in jobs:
        if isinstance(job, Job) and job.schedule and job.rhythm:
            for slot in job.schedule.upcoming(instant, 1):
                yield Item("job", job.name, job.header.name, slot)
    for beat in beats:
        if beat.due_at and config.heartbeat.enabled:
            yield Item(kind_of(beat), beat.ref, beat.title, beat.due_at)


def _going_on(
    db: apsw.Connection, jobs: Sequence[Job | BrokenJob], beats: list[Beat]
) -> Iterator[Item]:
    for kind in get_args(continuations.Kind):
        for plan in continuations.waiting(db, kind):
            if _will_be_taken_up(plan, jobs, beats):
                yield Item(kind, main_of(plan.name), GOING_ON, plan.at)


def _will_be_taken_up(
    plan: Continuation, jobs: Sequence[Job | BrokenJob], beats: list[Beat]
) -> bool:
    """A paused job or beat keeps its plan, but does not go on until it is resumed."""
    if plan.kind == "beat":
        return any(beat.ref == plan.name and beat.state == "active" for beat in beats)
    if plan.kind == "job":
        for job in jobs:
            if isinstance(job, Job) and job.name == plan.name:
                return job.header.enabled or plan.by_hand
        return False
    return True


def _under_spent_budget(item: Item, renewal: datetime) -> Item:
    """What becomes of planned work: a job's slot is skipped, and the rest waits for `renewal`."""
    if item.kind in ("reminder", "chat") or not item.at or item.at >= renewal:
        return item
    if item.kind == "job" and item.title != GOING_ON:
        return evolve(item, state="held", detail="The budget is spent, so it will be skipped.")
    return evolve(item, at=renewal, state="held", detail=_WAITS)


def _waiting_for_budget(
    db: apsw.Connection, jobs: Sequence[Job | BrokenJob], renewal: datetime
) -> Iterator[Item]:
    """The events and tasks that an agent would otherwise be working on."""
    for job in jobs:
        if isinstance(job, BrokenJob) or not job.header.enabled or not job.header.agent:
            continue
        header = job.header
        waiting = events.count_waiting(db, job.name)
        if waiting:
            detail = f"{_WAITS} It has {count(waiting, 'event')}."
            yield Item("job", job.name, header.name, renewal, "held", detail)
        if header.stage:
            for task in list_tasks(db, header.project, header.stage, limit=store.MOST_OF_A_KIND):
                if task.claim is None:
                    yield Item("task", task.ref, task.title, renewal, "held", _WAITS)
