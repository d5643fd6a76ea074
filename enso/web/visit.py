"""One request: what a page may read, and how it answers."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar
from urllib.parse import quote, urlencode

import apsw
import trio
from attrs import evolve, frozen
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from enso.beats.model import BeatRun
from enso.config.file import UNCONFIGURED
from enso.core import lineage
from enso.core.errors import EnsoError
from enso.core.times import now
from enso.jobs.files import load_jobs, read_job
from enso.jobs.model import BrokenJob, Job
from enso.runs import store as runs
from enso.runs.model import INTERRUPTED, Run
from enso.tasks.model import Claim
from enso.web import store, transcripts
from enso.web.site import Site
from enso.web.templating import templates

T = TypeVar("T")

PAGE_SIZE = 50
_MOST_DIGITS = 18  # What fits SQLite's integers.


class Missing(EnsoError):
    """The address names nothing."""

    def __init__(self, what: str = "page") -> None:
        super().__init__(
            f"There is no such {what}.", hint="It may have been moved, removed or tidied away."
        )


class BadQuery(EnsoError):
    """A query or filter cannot be used as it was typed."""


@frozen
class Page(Generic[T]):
    """Part of a list, with the addresses of the parts around it."""

    items: Sequence[T]
    back: str | None = None
    more: str | None = None
    back_label: str = "Previous"


class Visit:
    """One request. It is made on the event loop, and then used by one worker thread."""

    def __init__(self, site: Site, request: Request) -> None:
        self.site = site
        self.home = site.home
        self.config, self.config_problem = site.config()
        self.zone = self.config.zone
        self.now = now().astimezone(self.zone)
        self.given = {name for name, value in request.query_params.items() if value}
        self._request = request

    @cached_property
    def db(self) -> apsw.Connection:
        """A read-only snapshot, opened for each visit because a restore replaces the file."""
        return store.snapshot(self.home.db)

    def close(self) -> None:
        if "db" in vars(self):
            self.db.close()

    def find(self, what: str, lookup: Callable[[apsw.Connection, str], T], key: str) -> T:
        """Use a store's lookup, whose refusal here means that the address is wrong."""
        db = self.db
        try:
            return lookup(db, key)
        except EnsoError:
            raise Missing(what) from None

    @property
    def config_is_unknown(self) -> bool:
        return self.config is UNCONFIGURED and self.config_problem is not None

    def jobs(self) -> list[Job | BrokenJob]:
        return [self._excused(job) for job in load_jobs(self.home, self.config)]

    def job(self, name: str) -> Job | BrokenJob:
        return self._excused(read_job(self.home, self.config, name))

    def _excused(self, job: Job | BrokenJob) -> Job | BrokenJob:
        """Keep a job from being blamed for faults that come from an invalid config.json."""
        if isinstance(job, BrokenJob) and self.config_is_unknown:
            return evolve(job, problems=["It cannot be checked until config.json is mended."])
        return job

    @cached_property
    def service(self) -> dict[str, Any]:
        """The service's status."""
        return trio.from_thread.run(self.site.service_status)

    def state_of(self, run: Run | BeatRun) -> str:
        """A run's status, unless it was cut short. Its row tells that only after the next start."""
        if run.error == INTERRUPTED:
            return "interrupted"
        is_beats = isinstance(run, BeatRun)
        if run.status == "running" and run.id in runs.abandoned(self.db, of_beats=is_beats):
            return "interrupted"
        return run.status

    def is_alive(self, claim: Claim) -> bool:
        return lineage.is_alive(claim.owner)

    def title_of(self, conversation: str) -> str:
        return transcripts.title_of(self.db, conversation)

    def query(self, name: str) -> str:
        return self._request.query_params.get(name, "").replace("\0", "").strip()

    def search_words(self, limit: int) -> str:
        """What was typed into the page's search box."""
        words = self.query("q")
        if len(words) > limit:
            raise BadQuery(f"The query is {len(words):,} characters, over the limit of {limit}.")
        return words

    def number(self, name: str) -> int | None:
        text = self.query(name)
        if text:
            return as_number(text)
        return None

    def url(self, **changes: object) -> str:
        """This address with other query parameters; None takes one away."""
        query = {k: v for k, v in {**self._request.query_params, **changes}.items() if v}
        return quote(self._request.scope["path"]) + (f"?{urlencode(query)}" if query else "")

    def page_of(self, items: Sequence[T], name: str = "page") -> Page[T]:
        return self.page_at(lambda start, limit: items[start : start + limit], name)

    def page_at(self, fetch: Callable[[int, int], Sequence[T]], name: str = "page") -> Page[T]:
        """Return one of a list's numbered pages. `fetch` takes an offset and a limit."""
        number = min(self.number(name) or 1, 10**9)
        found = fetch((number - 1) * PAGE_SIZE, PAGE_SIZE + 1)
        back = self.url(**{name: number - 1}) if number > 1 else None
        more = self.url(**{name: number + 1}) if len(found) > PAGE_SIZE else None
        return Page(found[:PAGE_SIZE], back, more)

    def page_before(self, fetch: Callable[[int | None, int], Sequence[Any]]) -> Page[Any]:
        """Page a list that grows at its head. `fetch` takes a `before` id and a limit."""
        found = fetch(self.number("before"), PAGE_SIZE + 1)
        last = found[PAGE_SIZE - 1].id if len(found) > PAGE_SIZE else None
        return self.page_until(found[:PAGE_SIZE], last)

    def page_until(self, items: Sequence[T], cursor: int | None) -> Page[T]:
        back = self.url(before=None) if self.query("before") else None
        return Page(items, back, self.url(before=cursor) if cursor else None, "First")

    def render(self, template: str, /, code: int = 200, **values: object) -> Response:
        return HTMLResponse(templates.get_template(template).render(values, visit=self), code)


def as_number(text: str) -> int:
    if not text.isdecimal() or len(text) > _MOST_DIGITS:
        raise Missing
    return int(text)
