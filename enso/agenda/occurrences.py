"""Turning iCalendar text into the occurrences of a span. This blocks, and is slow to import."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, tzinfo
from typing import Any

import icalendar
import recurring_ical_events
from attrs import Factory, frozen

from enso.agenda.model import (
    DAY,
    Agenda,
    Document,
    Event,
    EventId,
    Span,
    instant_of,
    key_of,
    within,
)
from enso.agenda.text import visible
from enso.core.errors import EnsoError
from enso.core.text import count, one_line, opening

MAX_NOTES = 4000  # Characters.
# Anyone can send an invitation, and a rule is worked out step by step from its first day.
MAX_A_DAY = 96
MAX_STEPS = 200_000
_STEPS_A_DAY = {"SECONDLY": 86_400, "MINUTELY": 1440, "HOURLY": 24}

Component = Any  # icalendar's properties have a type only at run time.


@frozen
class Reader:
    """Reads one account's events for an owner who has this zone and these addresses."""

    account: str
    zone: tzinfo
    addresses: list[str] = Factory(list)

    def agenda(self, documents: Iterable[Document], span: Span) -> Agenda:
        """A series that cannot be read is counted, and takes no other with it."""
        events: list[Event] = []
        unreadable = 0
        zoneless = 0
        for document in documents:
            try:
                calendar = parse(document.text)
            except EnsoError:
                if not document.path:
                    raise
                unreadable += 1
                continue
            # Google's feeds give times in UTC, and name the zone in which they repeat.
            zone_name = "" if document.path else str(calendar.get("X-WR-TIMEZONE", ""))
            for series in _series_in(calendar):
                try:
                    found = within(self._events(document, series, span, zone_name), span, self.zone)
                except Exception:  # The libraries raise every kind for a malformed event.
                    unreadable += 1
                    continue
                events += found
                zoneless += bool(found) and any(map(_has_unknown_zone, series))
        return Agenda(events, list(self._warnings(unreadable, zoneless)))

    def event(self, document: Document, component: Component, *, recurring: bool) -> Event:
        """One component, as it stands."""
        start, end = bounds(component)
        all_day = not isinstance(start, datetime)
        if all_day:
            end = max(date(end.year, end.month, end.day), start + DAY)
        else:
            start = instant_of(start, self.zone).astimezone(self.zone)
            end = instant_of(end, self.zone).astimezone(self.zone)
        attendees = values(component, "ATTENDEE")
        own = [each for each in attendees if address_of(each) in self.addresses]
        declined = any(str(each.params.get("PARTSTAT")).upper() == "DECLINED" for each in own)
        is_transparent = _text(component, "TRANSP").upper() == "TRANSPARENT"
        is_opaque = _text(component, "TRANSP").upper() == "OPAQUE"
        resource = key_of(document.path or _text(component, "UID"))
        return Event(
            id=str(EventId(self.account, resource, occurrence_key(component) if recurring else "")),
            calendar=document.calendar,
            title=one_line(_text(component, "SUMMARY"), 300) or "(no title)",
            start=start.isoformat(),
            end=end.isoformat(),
            all_day=all_day,
            location=one_line(_text(component, "LOCATION"), 300),
            notes=opening(_text(component, "DESCRIPTION"), MAX_NOTES),
            organizer=address_of(_text(component, "ORGANIZER")),
            attendees=[address_of(each) for each in attendees],
            recurring=recurring,
            # A birthday or a holiday does not fill its day, unless it says so.
            busy=not declined and (is_opaque if all_day else not is_transparent),
            declined=declined,
        )

    def _events(
        self, document: Document, series: list[Component], span: Span, zone_name: str
    ) -> Iterator[Event]:
        recurring = is_series(series)
        for component in expand(series, span, zone_name):
            if _text(component, "STATUS").upper() != "CANCELLED":
                yield self.event(document, component, recurring=recurring)

    def _warnings(self, unreadable: int, zoneless: int) -> Iterator[str]:
        if unreadable:
            events = count(unreadable, "event")
            yield f"The calendar {self.account} has {events} that Enso cannot read and leaves out."
        if zoneless:
            yield (
                f"The calendar {self.account} has {count(zoneless, 'event')} in an unknown time "
                f"zone, which Enso takes for {self.zone}."
            )


def parse(text: str) -> Component:
    try:
        return icalendar.Calendar.from_ical(text.encode())
    except Exception:  # As above.
        raise EnsoError("The server's iCalendar text is malformed.") from None


def expand(series: list[Component], span: Span, zone_name: str = "") -> list[Component]:
    """The occurrences in and around the span, since dates and floating times have no zone yet."""
    calendar = icalendar.Calendar()
    if zone_name and icalendar.timezone.tzp.timezone(zone_name):
        calendar.add("X-WR-TIMEZONE", zone_name)
    for component in series:
        check_rules(component, span.end)
        calendar.add_component(component)
    return list(recurring_ical_events.of(calendar).between(span.start - DAY, span.end + DAY))


def check_rules(component: Component, until: datetime) -> None:
    """Raise ValueError for a rule that would take too long to work out."""
    for rule in values(component, "RRULE"):
        interval = rule.get("INTERVAL", [1])[0]
        steps = _STEPS_A_DAY.get(rule["FREQ"][0], 1)
        times = math.prod(len(rule.get(name, [0])) for name in ("BYHOUR", "BYMINUTE", "BYSECOND"))
        if interval < 1 or (steps > 1 and "BYSETPOS" in rule):
            raise ValueError("The rule may never give a time.")
        a_day = steps * times / interval
        days = (until - instant_of(start_of(component), UTC)).days
        if a_day > MAX_A_DAY or min([a_day * days, *rule.get("COUNT", [])]) > MAX_STEPS:
            raise ValueError("The rule repeats too often.")


def start_of(component: Component) -> Any:
    """A date, or a time with or without a zone."""
    return component["DTSTART"].dt


def bounds(component: Component) -> tuple[date, date]:
    """The start and the end. icalendar's own refuse events that calendar programs do write."""
    start, end = recurring_ical_events.EventAdapter(component).span
    return start, end


def is_series(components: list[Component]) -> bool:
    return any(name in each for each in components for name in ("RRULE", "RDATE", "RECURRENCE-ID"))


def occurrence_key(component: Component) -> str:
    """The time for which an occurrence was first planned, which stays when it is moved."""
    if "RECURRENCE-ID" not in component:
        return ""
    planned = component["RECURRENCE-ID"].dt
    if not isinstance(planned, datetime):
        return f"{planned:%Y%m%d}"
    if planned.tzinfo is None:
        return f"{planned:%Y%m%dT%H%M%S}"
    return f"{planned.astimezone(UTC):%Y%m%dT%H%M%SZ}"


def values(component: Component, name: str) -> list[Any]:
    """A property's values, whether it comes once, often or not at all."""
    found = component.get(name, [])
    return found if isinstance(found, list) else [found]


def address_of(attendee: object) -> str:
    return one_line(visible(str(attendee)), 320).lower().removeprefix("mailto:")


def _text(component: Component, name: str) -> str:
    return visible(" ".join(map(str, values(component, name)))[: 2 * MAX_NOTES]).strip()


def _series_in(calendar: Component) -> Iterable[list[Component]]:
    by_uid = defaultdict(list)
    for component in calendar.walk("VEVENT"):
        by_uid[_text(component, "UID") or id(component)].append(component)
    return by_uid.values()


def _has_unknown_zone(component: Component) -> bool:
    starts = (each for each in values(component, "DTSTART") if "TZID" in each.params)
    return any(isinstance(each.dt, datetime) and each.dt.tzinfo is None for each in starts)
