"""Finding what needs the owner, what is running, what ran and what comes next."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import apsw

from enso.beats.model import Beat
from enso.beats.store import list_beats
from enso.config.model import Config
from enso.core.times import from_ms, now
from enso.jobs.model import BrokenJob, Job
from enso.outbox.store import open_questions
from enso.runs.store import get_run
from enso.tasks.model import Task
from enso.today import store
from enso.today.model import Item, Kind, Today
from enso.usage.report import midnight
from enso.usage.store import between

COMING = 6
MOST_OF_A_KIND = 100


def gather(
    db: apsw.Connection, config: Config, jobs: Sequence[Job | BrokenJob], *, chats: bool = False
) -> Today:
    """The day so far. `chats` adds the running turns, whose words are not for every reader."""
    instant = now()
    start = midnight(instant, config.zone)
    end = midnight(instant, config.zone, 1)
    beats = list_beats(db, closed=False)
    job_needs = [job_need(db, job) for job in jobs]
    needs = [
        *_questions(db),
        *_tasks(db, config),
        *filter(None, job_needs),
        *_parked_messages(db),
        *_paused_beats(beats),
    ]
    return Today(
        instant,
        needs,
        list(_running(db, chats)),
        store.tallies(db, start, end),
        _coming(config, jobs, beats, instant),
        between(db, str(start.date()), start, end),
        config.agent.daily_budget_usd,
    )


def _questions(db: apsw.Connection) -> Iterator[Item]:
    for row in open_questions(db):
        title = f"A question at {row.place}"
        yield Item("question", str(row.id), title, row.created_at, "your_turn")


def _tasks(db: apsw.Connection, config: Config) -> Iterator[Item]:
    checkpoints = []
    for key, project in config.projects.items():
        checkpoints += [f"{key} {stage.name}" for stage in project.stages if stage.human]
    for task in store.tasks_for_a_person(db, checkpoints, MOST_OF_A_KIND):
        yield task_item(task, config)


def task_item(task: Task, config: Config) -> Item:
    project = config.projects.get(task.project)
    stage = project.stage(task.stage) if project else None
    state = ""
    detail = task.handoff
    if task.block:
        state = "blocked"
        detail = task.block.reason
    elif stage and stage.human:
        state = "your_turn"
    elif task.attention:
        state = "flagged"
    return Item("task", task.ref, task.title, task.updated_at, state, detail)


def job_need(db: apsw.Connection, job: Job | BrokenJob) -> Item | None:
    """Why a job needs the owner, if it does."""
    if isinstance(job, BrokenJob):
        return Item("job", job.name, job.name, None, "broken", job.problems[0])
    title = job.header.name
    failure = store.standing_failure(db, job.name)
    run = get_run(db, failure) if failure else None
    if run:
        return Item("job", job.name, title, run.ended_at, "failed", run.error, run.id)
    miss = store.standing_miss(db, job.name)
    if miss and job.header.enabled and not job.header.stage:
        slot, reason = miss
        return Item("job", job.name, title, from_ms(slot), "missed", reason)
    return None


def _parked_messages(db: apsw.Connection) -> Iterator[Item]:
    for row in store.undelivered(db, "parked", MOST_OF_A_KIND):
        title = f"A message to {row.place}"
        yield Item("message", str(row.id), title, row.created_at, "parked", row.error or "")


def _paused_beats(beats: list[Beat]) -> Iterator[Item]:
    for beat in beats:
        if beat.state == "paused":
            yield Item(_kind(beat), beat.ref, beat.title, None, "paused", beat.problem)


def _running(db: apsw.Connection, chats: bool) -> Iterator[Item]:
    for work in store.under_way(db, chat=chats):
        if work.kind == "beat":
            yield Item("beat", work.name, work.title, work.since, "running")
        elif work.kind == "job":
            yield Item("job", work.name, work.name, work.since, "running", work.title, work.id)
        else:
            yield Item("chat", work.name, work.name, work.since, "running", work.title)


def _coming(
    config: Config, jobs: Sequence[Job | BrokenJob], beats: list[Beat], instant: datetime
) -> list[Item]:
    items = []
    for job in jobs:
        if isinstance(job, Job) and job.schedule and job.header.enabled:
            items.append(Item("job", job.name, job.header.name, job.schedule.after(instant)))
    for beat in beats:
        if beat.due_at and config.heartbeat.enabled:
            items.append(Item(_kind(beat), beat.ref, beat.title, beat.due_at))
    items.sort(key=lambda item: item.at or instant)
    return items[:COMING]


def _kind(beat: Beat) -> Kind:
    return "reminder" if beat.reminder else "beat"
