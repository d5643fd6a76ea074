"""Jobs and their runs."""

from functools import partial
from typing import get_args

from starlette.responses import Response

from enso.jobs import events, overview
from enso.jobs.files import job_names
from enso.jobs.model import BrokenJob, Job
from enso.runs import store
from enso.runs.model import JobRunStatus, Run
from enso.today.needs import event_needs, job_need
from enso.web.pages.changes import deed_by
from enso.web.visit import Missing, Page, Visit, as_number


def jobs(visit: Visit) -> Response:
    found = sorted(visit.jobs(), key=_is_disabled)
    page = visit.page_at(
        lambda start, size: [overview.view(visit.db, each) for each in found[start : start + size]]
    )
    return visit.render("jobs.html", jobs=page)


def job(visit: Visit, name: str) -> Response:
    if name not in job_names(visit.home):
        raise Missing("job")
    found = visit.job(name)
    return visit.render(
        "job.html",
        job=overview.view(visit.db, found),
        definition=found if isinstance(found, Job) else None,
        need=job_need(visit.db, found),
        event_needs=list(event_needs(visit.db, name)),
        runs=_runs(visit, name),
        events=visit.page_at(partial(events.unsettled, visit.db, name), "events"),
    )


def runs(visit: Visit) -> Response:
    found = _runs(visit, visit.query("job"))
    return visit.render(
        "runs.html", runs=found, jobs=job_names(visit.home), states=get_args(JobRunStatus)
    )


def run(visit: Visit, number: str) -> Response:
    found = store.get_run(visit.db, as_number(number))
    if not found:
        raise Missing("run")
    return visit.render(
        "run.html",
        run=found,
        job_exists=found.job in job_names(visit.home),
        alive=store.is_running(visit.db, found.id),
        event=events.get(visit.db, found.event_id),
        deed=deed_by(visit, f"run:{found.id}"),
        attempts=store.attempts(visit.db, found.id),
    )


def _is_disabled(job: Job | BrokenJob) -> bool:
    return isinstance(job, Job) and not job.header.enabled


def _runs(visit: Visit, name: str) -> Page[Run]:
    status = visit.query("status") or None
    return visit.page_before(
        lambda before, size: store.list_runs(visit.db, name or None, status, before, size)
    )
