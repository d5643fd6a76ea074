"""The front page: what needs the owner, what is running, what comes next, and two weeks' totals."""

from collections.abc import Iterator
from datetime import date, datetime
from itertools import pairwise
from urllib.parse import quote

from attrs import frozen
from starlette.responses import Response

from enso.beats.model import Beat
from enso.beats.store import list_beats
from enso.jobs.model import BrokenJob, Job
from enso.runs.store import get_run
from enso.usage.model import UsageTotal
from enso.usage.report import daily, midnight
from enso.web import store
from enso.web.visit import Visit

DAYS = 14
COMING = 6
MOST_OF_A_KIND = 100


@frozen
class Item:
    """A line that leads to the page with the whole story. `section` picks its icon."""

    section: str
    title: str
    href: str
    at: datetime | None = None
    state: str = ""
    detail: str = ""


@frozen
class Day:
    date: date
    ok: int
    failed: int
    spent: UsageTotal

    @property
    def runs(self) -> int:
        return self.ok + self.failed


def today(visit: Visit) -> Response:
    service = visit.service_status()
    jobs = visit.jobs()
    beats = list_beats(visit.db, closed=False)
    needs = [*_tasks(visit), *_jobs(visit, jobs), *_messages(visit), *_beats(beats)]
    return visit.render(
        "today.html",
        service=service,
        needs=visit.page_of(needs),
        needed=len(needs),
        running=visit.page_of([*_running(visit, service["running"])], "running"),
        coming=sorted(_coming(visit, jobs, beats), key=_instant)[:COMING],
        days=list(_days(visit)),
    )


def outbox(visit: Visit) -> Response:
    messages = visit.page_at(lambda start, size: store.undelivered(visit.db, None, size, start))
    return visit.render("outbox.html", messages=messages)


def _tasks(visit: Visit) -> Iterator[Item]:
    projects = visit.config.projects.items()
    human = [f"{key} {s.name}" for key, project in projects for s in project.stages if s.human]
    for task in store.tasks_for_a_person(visit.db, human, MOST_OF_A_KIND):
        waits = f"{task.project} {task.stage}" in human
        if task.block:
            state = "blocked"
        elif waits:
            state = "your_turn"
        else:
            state = "flagged"
        why = task.block.reason if task.block else task.handoff
        yield Item(
            "tasks", f"{task.ref} {task.title}", f"/tasks/{task.ref}", task.updated_at, state, why
        )


def _jobs(visit: Visit, jobs: list[Job | BrokenJob]) -> Iterator[Item]:
    for job in jobs:
        if isinstance(job, BrokenJob):
            if not visit.config_is_unknown:
                yield Item("jobs", job.name, _job_page(job), None, "broken", job.problems[0])
        elif (id := store.standing_failure(visit.db, job.name)) and (run := get_run(visit.db, id)):
            yield Item("jobs", job.header.name, f"/runs/{id}", run.ended_at, "failed", run.error)


def _messages(visit: Visit) -> Iterator[Item]:
    for message in store.undelivered(visit.db, "parked", MOST_OF_A_KIND):
        title = f"A message to {message.place}"
        why = message.error or ""
        yield Item("outbox", title, "/outbox", message.created_at, "parked", why)


def _beats(beats: list[Beat]) -> Iterator[Item]:
    for beat in beats:
        if beat.state == "paused":
            yield Item(
                "beats", beat.title, f"/beats/{beat.ref}", None, "paused", beat.problem or beat.ref
            )


def _running(visit: Visit, serving: bool) -> Iterator[Item]:
    for work in store.under_way(visit.db, chat=serving):
        section, title, href, detail = {
            "chat": ("memory", work.name, f"/conversations/{quote(work.name)}", work.title),
            "job": ("jobs", work.name, f"/runs/{work.id}", work.title),
            "beat": ("beats", work.title, f"/beats/{work.name}", work.name),
        }[work.kind]
        yield Item(section, title, href, work.since, "running", detail)


def _coming(visit: Visit, jobs: list[Job | BrokenJob], beats: list[Beat]) -> Iterator[Item]:
    for job in jobs:
        if isinstance(job, Job) and job.schedule and job.header.enabled:
            yield Item("jobs", job.header.name, _job_page(job), job.schedule.after(visit.now))
    for beat in beats:
        if beat.due_at and visit.config.heartbeat.enabled:
            yield Item("beats", beat.title, f"/beats/{beat.ref}", beat.due_at)


def _days(visit: Visit) -> Iterator[Day]:
    starts = [midnight(visit.now, visit.zone, offset) for offset in range(1 - DAYS, 2)]
    spent = {line.name: line for line in daily(visit.db, starts[0], visit.zone)}
    for start, end in pairwise(starts):
        day = start.date()
        yield Day(
            day, *store.outcomes(visit.db, start, end), spent.get(str(day), UsageTotal(str(day)))
        )


def _job_page(job: Job | BrokenJob) -> str:
    return f"/jobs/{quote(job.name)}"


def _instant(item: Item) -> float:
    if item.at:
        return item.at.timestamp()
    return 0
