"""The front page: what needs the owner, what is running, what comes next, and two weeks' totals."""

from collections.abc import Iterator
from datetime import date, datetime
from itertools import pairwise
from typing import Any
from urllib.parse import quote

from attrs import frozen
from starlette.responses import Response

from enso.agenda.cache import kept_day
from enso.agenda.text import time_of
from enso.jobs.model import Job
from enso.outbox.store import undelivered
from enso.today import store
from enso.today.gather import gather
from enso.today.model import Item, Step, View
from enso.transports.base import Health
from enso.usage.model import UsageTotal, cost
from enso.usage.report import day_total, midnight
from enso.web.visit import Visit

DAYS = 14


@frozen
class Line:
    """An item that leads to the page with the whole story. `section` picks its icon."""

    section: str
    title: str
    href: str
    at: datetime | None
    state: str
    detail: str
    steps: list[Step]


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
    service = visit.service
    jobs = visit.jobs()
    if visit.config_is_unknown:  # A job's faults may then not be its own.
        jobs = [job for job in jobs if isinstance(job, Job)]
    day = gather(visit.db, visit.config, jobs, _view(service))
    calendar = kept_day(visit.home, visit.zone)
    events = [
        (event, time_of(event, visit.zone, visit.now.astimezone(visit.zone).date()))
        for event in (calendar.events if calendar else ())
        if not event.declined
    ]
    return visit.render(
        "today.html",
        calendar=calendar,
        events=visit.page_of(events, "events"),
        service=service,
        needs=visit.page_of([_line(item) for item in day.needs]),
        needed=len(day.needs),
        undelivered=sum(undelivered(visit.db).values()),
        spent=cost(day.spent) if day.spent.turns else None,
        budget=day.budget_usd,
        running=visit.page_of([_line(item) for item in day.running], "running"),
        coming=visit.page_of([_line(item) for item in day.coming], "coming"),
        days=list(_days(visit)),
    )


def _view(service: dict[str, Any]) -> View:
    reported = service["transports"] if service.get("mode") == "serve" else {}
    platforms = {name: Health(each["receiving"], each["detail"]) for name, each in reported.items()}
    return View(service["running"], platforms, is_private=True, quotes_chats=True)


def outbox(visit: Visit) -> Response:
    messages = visit.page_at(lambda start, size: store.undelivered(visit.db, None, size, start))
    return visit.render("outbox.html", messages=messages)


def _line(item: Item) -> Line:
    name = quote(item.name)
    title = item.title
    detail = item.detail
    match item.kind:
        case "task":
            section, href = "tasks", f"/tasks/{name}"
            title = f"{item.name} {item.title}"
        case "job" if item.run_id:
            section, href = "jobs", f"/runs/{item.run_id}"
        case "job":
            section, href = "jobs", f"/jobs/{name}"
        case "beat" | "reminder":
            section, href = "beats", f"/beats/{name}"
            detail = item.detail or item.name
        case "background":
            section, href = "memory", ""
            title = f"Background work {item.name}"
            detail = item.title
        case "chat":
            section, href = "memory", f"/conversations/{name}"
        case "question":
            section, href = "outbox", "/access"
        case "message":
            section, href = "outbox", "/outbox"
        case "platform":
            section, href = "health", "/outbox" if item.at else "/health"
        case "draft" | "inbox":
            section, href = "outbox", ""
        case "budget":
            section, href = "health", "/runs?status=skipped"
    return Line(section, title, href, item.at, item.state, detail, item.steps)


def _days(visit: Visit) -> Iterator[Day]:
    starts = [midnight(visit.now, visit.zone, offset) for offset in range(1 - DAYS, 2)]
    for start, end in pairwise(starts):
        ok, failed = store.outcomes(visit.db, start, end)
        yield Day(start.date(), ok, failed, day_total(visit.db, start, visit.zone))
