"""The site's addresses, and the way from a request to a page and back."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, closing
from functools import partial
from pathlib import Path

import trio
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp

from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.times import now
from enso.home.paths import Home
from enso.jobs.files import load_jobs
from enso.jobs.model import Job
from enso.store.failures import FAILURES, StorageError
from enso.web.guard import guarded
from enso.web.pages import (
    access,
    beats,
    changes,
    health,
    jobs,
    knowledge,
    memory,
    tables,
    tasks,
    today,
    workspaces,
)
from enso.web.site import Site
from enso.web.templating import templates
from enso.web.visit import BadQuery, Missing, Visit

Handler = Callable[..., Response]

log = logging.getLogger(__name__)
_STATIC = {path.name: path for path in Path(__file__).with_name("static").iterdir()}


def _static(visit: Visit, name: str) -> Response:
    if name not in _STATIC:
        raise Missing
    return FileResponse(_STATIC[name], headers={"Cache-Control": "max-age=300"})


def _nowhere(visit: Visit, path: str) -> Response:
    if path.endswith("/") and (tidy := f"/{path.rstrip('/')}") in PAGES:
        return PAGES[tidy](visit)
    raise Missing


PAGES: dict[str, Handler] = {
    "/": today.today,
    "/outbox": today.outbox,
    "/tasks": tasks.board,
    "/tasks/{ref}": tasks.task,
    "/projects/{key}/{stage}": tasks.stage,
    "/jobs": jobs.jobs,
    "/jobs/{name}": jobs.job,
    "/runs": jobs.runs,
    "/runs/{number}": jobs.run,
    "/beats": beats.beats,
    "/beats/{ref}": beats.beat,
    "/changes": changes.changes,
    "/conversations": memory.conversations,
    "/conversations/{key:path}": memory.conversation,
    "/memory": memory.search,
    "/memory/messages/{number}": memory.message,
    "/memory/{kind}/{number}": memory.summary,
    "/knowledge": knowledge.start,
    "/knowledge/{path:path}": knowledge.entry,
    "/broken-links": knowledge.broken_links,
    "/workspaces": workspaces.workspaces,
    "/workspaces/{name}": workspaces.workspace,
    "/skills": workspaces.skills,
    "/skills/{scope}/{name}": workspaces.skill,
    "/tables": tables.tables,
    "/tables/{name:path}": tables.table,
    "/access": access.access,
    "/health": health.health,
    "/static/{name}": _static,
    "/{path:path}": _nowhere,
}


@asynccontextmanager
async def application(home: Home, key: str) -> AsyncIterator[ASGIApp]:
    async with trio.open_nursery() as nursery:
        site = Site(home, nursery)
        warm = partial(_warm, site, site.config()[0])
        nursery.start_soon(partial(trio.to_thread.run_sync, warm, abandon_on_cancel=True))
        routes = [Route(path, _endpoint(site, page)) for path, page in PAGES.items()]
        yield guarded(Router(routes), key)
        nursery.cancel_scope.cancel()


def _warm(site: Site, config: Config) -> None:
    """Load now what the first visitor would otherwise have to wait for."""
    for name in templates.list_templates():
        templates.get_template(name)
    for job in load_jobs(site.home, config):
        if isinstance(job, Job) and job.schedule:
            job.schedule.after(now())
    site.knowledge.warm()


def _endpoint(site: Site, page: Handler) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(request: Request) -> Response:
        site.learn_secrets()
        visit = Visit(site, request)
        return await trio.to_thread.run_sync(_answer, page, visit, request.path_params)

    return endpoint


def _answer(page: Handler, visit: Visit, parameters: dict[str, str]) -> Response:
    with closing(visit):
        try:
            return page(visit, **parameters)
        except Missing as error:
            return visit.render("problem.html", 404, heading="Not found", error=error)
        except BadQuery as error:
            return visit.render("problem.html", 400, heading="Cannot search", error=error)
        except EnsoError as error:
            code = 503
            trouble = error
        except FAILURES as error:
            code = 503
            trouble = StorageError(error, visit.home.db)
        except Exception as error:
            log.exception("%s.%s failed", page.__module__, page.__name__)
            bug = f"Enso hit a bug ({type(error).__name__})."
            code = 500
            trouble = EnsoError(bug, hint="The details are in web.log.")
        return visit.render("problem.html", code, heading="This page is unavailable", error=trouble)
