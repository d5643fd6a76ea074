"""Reading accounts from their servers, side by side. The libraries are loaded on first use."""

import logging
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import tzinfo

import trio
from attrs import evolve

from enso.agenda import cache
from enso.agenda.cache import Copy
from enso.agenda.model import Account, Agenda, Document, Span, accounts, today_in
from enso.core.errors import EnsoError
from enso.core.files import sha256
from enso.core.redact import redact
from enso.core.times import now
from enso.home.paths import Home

GLANCE_SECONDS = 2  # How long something that has other things to show waits for a server.
PATIENCE_SECONDS = 45
TOO_SLOW = "Its server did not answer in time."
log = logging.getLogger(__name__)


async def read_day(home: Home, zone: tzinfo) -> Agenda | None:
    """Today's events: from each server that answers at once, and otherwise as last read."""
    names = accounts(home).names()
    if not names:
        return None
    copies = await read_all(home, names, zone, seconds=GLANCE_SECONDS)
    return cache.merged(copies, Span.of_days(today_in(zone), 1, zone), zone)


async def read_all(
    home: Home,
    names: Sequence[str],
    zone: tzinfo,
    span: Span | None = None,
    seconds: float = math.inf,
) -> dict[str, Copy]:
    """Read these accounts, by default for the weeks that are kept. A failure is a `trouble`."""
    copies = {}
    for name in names:
        copies[name] = await trio.to_thread.run_sync(cache.load, home, name)

    async def read_one(name: str) -> None:
        earlier = copies[name]
        copies[name] = evolve(earlier, trouble=earlier.trouble or TOO_SLOW)
        kept = cache.kept_span(zone)
        wanted = kept if span is None or kept.holds(span) else span
        copies[name] = await _attempt(home, name, zone, wanted, earlier)
        if wanted == kept:
            with suppress(OSError):  # A full disk is no reason to withhold the events.
                await trio.to_thread.run_sync(cache.save, home, name, copies[name])

    with trio.move_on_after(seconds):
        async with trio.open_nursery() as nursery:
            for name in names:
                nursery.start_soon(read_one, name)
    return copies


async def read(name: str, account: Account, zone: tzinfo, span: Span, earlier: Copy) -> Copy:
    """Read one account. Working out thousands of events takes seconds, and is done only once."""
    started = now()
    with trio.move_on_after(PATIENCE_SECONDS):
        documents = await _documents(name, account, span)

        def work_out() -> Copy:
            # Google stamps every event with the time of the download.
            texts = [re.sub(r"(?m)^DTSTAMP:.*", "", each.text) for each in documents]
            places = [(each.calendar, each.path) for each in documents]
            digest = sha256(repr((texts, places, span, str(zone), account.addresses)))
            agenda = earlier.agenda
            if digest != earlier.digest:
                from enso.agenda.occurrences import Reader

                agenda = Reader(name, zone, account.addresses).agenda(documents, span)
            return Copy("", started, span, digest, agenda)

        return await trio.to_thread.run_sync(work_out, abandon_on_cancel=True)
    raise EnsoError(TOO_SLOW)


async def _attempt(home: Home, name: str, zone: tzinfo, span: Span, earlier: Copy) -> Copy:
    try:
        return await read(name, accounts(home).get(name), zone, span, earlier)
    except EnsoError as error:
        return evolve(earlier, trouble=redact(error.message))
    except Exception:  # One server's oddity must not take the whole overview with it.
        log.exception("Reading the calendar %s hit a bug", name)
        return evolve(earlier, trouble="Enso hit a bug. The details are in: enso logs")


async def _documents(name: str, account: Account, span: Span) -> list[Document]:
    from enso.agenda import caldav
    from enso.agenda.connection import connected

    async with connected(account) as server:
        if account.feed:
            return [await caldav.feed(server, name, account.feed)]
        collections = await caldav.collections(server, name, account.url)
        if not collections:
            raise EnsoError(f"{server.host} no longer has a calendar for this account.")
        found = []
        for collection in collections:
            found += await caldav.documents(server, collection, span)
        return found
