"""The gaps between events."""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta, tzinfo

from enso.agenda.model import DAY, Span, instant_of
from enso.core.errors import EnsoError


def opening_hours(hours: str, span: Span, zone: tzinfo) -> Iterator[Span]:
    """The part of each day that lies within hours such as `09:00-17:00`, and within the span."""
    opens, closes = _parse_hours(hours)
    day = span.start.astimezone(zone).date()
    while instant_of(day, zone) < span.end:
        midnight = datetime.combine(day, time())
        start = max(instant_of(midnight + opens, zone), span.start)
        end = min(instant_of(midnight + closes, zone), span.end)
        if start < end:
            yield Span(start, end)
        day += DAY


def gaps(hours: Iterable[Span], busy: Iterable[Span], shortest: timedelta) -> Iterator[Span]:
    taken = sorted((each for each in busy if each.start < each.end), key=lambda each: each.start)
    for window in hours:
        start = window.start
        for each in [*filter(window.meets, taken), Span(window.end, window.end)]:
            if each.start - start >= shortest:
                yield Span(start, each.start)
            start = max(start, each.end)


def _parse_hours(text: str) -> tuple[timedelta, timedelta]:
    found = re.fullmatch(r"(\d\d?)(?::([0-5]\d))? ?[-–] ?(\d\d?)(?::([0-5]\d))?", text.strip())
    if found:
        opens = timedelta(hours=int(found[1]), minutes=int(found[2] or 0))
        closes = timedelta(hours=int(found[3]), minutes=int(found[4] or 0))
        if opens < closes <= DAY:
            return opens, closes
    raise EnsoError(f"{text[:40]!r} is not a part of a day.", hint="Write it like 09:00-17:00.")
