"""Finding what needs the owner, what is running, what ran and what comes next."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import get_args

import apsw

from enso.beats.model import Beat
from enso.beats.store import list_beats
from enso.config.model import Config
from enso.core.times import now
from enso.jobs.model import BrokenJob, Job
from enso.runs import continuations
from enso.runs.continuations import Continuation
from enso.today import store
from enso.today.model import Item, Today
from enso.today.needs import find_needs, kind_of
from enso.usage.report import day_total, midnight


def gather(
    db: apsw.Connection, config: Config, jobs: Sequence[Job | BrokenJob], *, chats: bool = False
) -> Today:
    """The day so far. `chats` adds the running turns, whose words are not for every reader."""
    instant = now()
    start = midnight(instant, config.zone)
    end = midnight(instant, config.zone, 1)
    beats = list_beats(db, closed=False)
    coming = [*_scheduled(config, jobs, beats, instant), *_going_on(db, jobs, beats)]
    # Two times of one zone compare by their clock faces, which repeat when summer time ends.
    coming.sort(key=lambda item: (item.at or instant).timestamp())
    return Today(
        instant,
        find_needs(db, config, jobs, beats, quotes_chats=chats),
        list(_running(db, chats)),
        store.tallies(db, start, end),
        coming,
        day_total(db, instant, config.zone),
        config.agent.daily_budget_usd,
    )


def _running(db: apsw.Connection, chats: bool) -> Iterator[Item]:
    for work in store.under_way(db, chat=chats):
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
            yield Item("job", job.name, job.header.name, job.schedule.after(instant))
    for beat in beats:
        if beat.due_at and config.heartbeat.enabled:
            yield Item(kind_of(beat), beat.ref, beat.title, beat.due_at)


def _going_on(
    db: apsw.Connection, jobs: Sequence[Job | BrokenJob], beats: list[Beat]
) -> Iterator[Item]:
    for kind in get_args(continuations.Kind):
        for plan in continuations.waiting(db, kind):
            if _will_be_taken_up(plan, jobs, beats):
                yield Item(kind, plan.name, "Going on after a usage limit", plan.at)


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
