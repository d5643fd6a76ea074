"""Listing events and free time."""

from datetime import datetime, timedelta, tzinfo

from attrs import frozen

from enso.agenda import cache, fetching
from enso.agenda.free import gaps, opening_hours
from enso.agenda.model import (
    DAY,
    Agenda,
    Event,
    Span,
    account_names,
    instant_of,
    parse_moment,
)
from enso.agenda.text import DATA_NOTICE, between, described
from enso.core.errors import EnsoError
from enso.core.times import now
from enso.operations import ROUTINE, Env, operation

DEFAULT_DAYS = 7
MAX_DAYS = 1100
MAX_DESCRIBED = 200


@frozen
class ListEvents:
    """A date as the `last` day is included."""

    first: str = "today"
    last: str | None = None
    account: str | None = None


@frozen
class FindFree(ListEvents):
    hours: str = "09:00-17:00"
    minutes: int = 30


@frozen
class Listing:
    """`notices` are for the reader of `rows` and of `text` alike."""

    rows: list[Event] | list[Span]
    text: str
    notices: list[str]


@operation("agenda.events", effect=ROUTINE, needs_db=False, watches=True)
async def events(request: ListEvents, env: Env) -> Listing:
    zone = env.config.zone
    agenda = await _read(request, _span(request, zone), env, needs_all=False)
    blocks = [described(event, zone) for event in agenda.events[:MAX_DESCRIBED]]
    if len(agenda.events) > MAX_DESCRIBED:
        blocks.append(f"There are {len(agenda.events):,} in all. Ask for fewer days, or --json.")
    notices = list(agenda.warnings)
    if agenda.events and not env.caller.is_operator:
        notices.append(DATA_NOTICE)
    return Listing(agenda.events, "\n".join(blocks) or "No events.", notices)


@operation("agenda.free", effect=ROUTINE, needs_db=False, watches=True)
async def free(request: FindFree, env: Env) -> Listing:
    if not 1 <= request.minutes <= 24 * 60:
        raise EnsoError("Ask for gaps of 1 to 1,440 minutes.")
    zone = env.config.zone
    span = _span(request, zone)
    ahead = span
    if span.start < now() < span.end:
        ahead = Span(now().replace(second=0, microsecond=0), span.end)
    hours = list(opening_hours(request.hours, ahead, zone))
    agenda = await _read(request, span, env, needs_all=True)
    busy = [event.span(zone) for event in agenda.events if event.busy]
    found = list(gaps(hours, busy, timedelta(minutes=request.minutes)))
    lines = [between(gap.start, gap.end, zone) for gap in found]
    return Listing(found, "\n".join(lines) or "No free time.", agenda.warnings)


def _span(request: ListEvents, zone: tzinfo) -> Span:
    start = instant_of(parse_moment(request.first, zone), zone)
    end = Span.of_days(start.astimezone(zone).date(), DEFAULT_DAYS, zone).end
    if request.last is not None:
        last = parse_moment(request.last, zone)
        end = last if isinstance(last, datetime) else instant_of(last + DAY, zone)
    if end <= start:
        raise EnsoError("--to must not be before --from, which is today unless you give it.")
    if end - start > MAX_DAYS * DAY:
        raise EnsoError(f"Ask for at most {MAX_DAYS:,} days at once.")
    return Span(start, end)


async def _read(request: ListEvents, span: Span, env: Env, *, needs_all: bool) -> Agenda:
    """Fail rather than pass a calendar that could not be read for an empty one."""
    zone = env.config.zone
    names = account_names(env.home, request.account)
    copies = await fetching.read_all(env.home, names, zone, span)
    agenda = cache.merged(copies, span, zone)
    covered = [copy.covers(span) for copy in copies.values()]
    if not (all(covered) if needs_all else any(covered)):
        raise EnsoError(" ".join(agenda.warnings), hint="See what to do: enso doctor")
    return agenda
