"""Making and changing iCalendar text. All that is not asked for stays as it was. This blocks."""

import copy
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta, tzinfo

import icalendar
from attrs import Factory, frozen

from enso.agenda.model import DAY, Span, instant_of
from enso.agenda.occurrences import (
    Component,
    address_of,
    bounds,
    expand,
    is_series,
    occurrence_key,
    parse,
    start_of,
    values,
)
from enso.core.errors import EnsoError
from enso.core.times import now, parse_instant

HOUR = timedelta(hours=1)
ZONE_YEARS = 20  # How far ahead a zone's changes are written out.
_BOOKKEEPING = ("DTSTAMP", "LAST-MODIFIED", "CREATED", "SEQUENCE")


@frozen
class Wanted:
    """What is to be set. None leaves a thing alone, and an empty text removes it."""

    title: str | None = None
    start: date | None = None
    end: date | None = None
    location: str | None = None
    notes: str | None = None
    repeat: str | None = None
    zone: tzinfo | None = None
    invite: list[str] = Factory(list)
    uninvite: list[str] = Factory(list)


@frozen
class Revision:
    """A resource's new text, or None to delete it, with the event in question before and after."""

    text: str | None
    old: Component | None
    new: Component | None
    attendees: list[str]  # Everyone whom the server may tell.
    is_series: bool


@frozen
class Editor:
    """Edits for an owner who has this zone, and who invites from this address."""

    zone: tzinfo
    organizer: str = ""

    def create(self, wanted: Wanted) -> Revision:
        event = icalendar.Event()
        event.add("UID", str(uuid.uuid4()))
        calendar = icalendar.Calendar()
        calendar.add("VERSION", "2.0")
        calendar.add("PRODID", "-//Enso//Enso//EN")
        calendar.add_component(event)
        self._set_times(event, wanted)
        self._set_details(event, wanted)
        attendees = _attendees(calendar)
        return Revision(_text_of(calendar, event), None, event, attendees, is_series([event]))

    def update(self, text: str, key: str, wanted: Wanted, *, whole: bool) -> Revision:
        """Change the occurrence with this key, or with `whole` the series that it is one of."""
        calendar = parse(text)
        with _understood():
            earlier = _attendees(calendar)
            events = calendar.walk("VEVENT")
            repeats = is_series(events)
            event = _occurrence(events, key) if key else _master(events)
            old = copy.deepcopy(event)
            if not repeats:
                self._set_times(event, wanted)
                self._set_details(event, wanted)
            elif whole or not key:
                old = copy.deepcopy(_master(events))
                self._change_series(events, event, wanted)
                event = _master(events)
            else:
                self._change_one(calendar, event, wanted)
            attendees = list(dict.fromkeys(earlier + _attendees(calendar)))
            return Revision(_text_of(calendar, event), old, event, attendees, is_series([event]))

    def delete(self, text: str, key: str, *, whole: bool) -> Revision:
        calendar = parse(text)
        with _understood():
            attendees = _attendees(calendar)
            events = calendar.walk("VEVENT")
            if whole or not key:
                first = min(events, key=occurrence_key)
                return Revision(None, first, None, attendees, is_series(events))
            event = _occurrence(events, key)
            _check_stands_alone(event)
            calendar.subcomponents = [each for each in calendar.subcomponents if each is not event]
            rest = calendar.walk("VEVENT")
            if not rest:
                return Revision(None, event, None, attendees, True)
            for master in (each for each in rest if not occurrence_key(each)):
                _exclude(master, event["RECURRENCE-ID"].dt)
                _touch(master)
            return Revision(_text_of(calendar, event), event, None, attendees, True)

    def _change_one(self, calendar: Component, event: Component, wanted: Wanted) -> None:
        if wanted.repeat is not None:
            raise EnsoError("Only a whole series has a rule.", hint="Add --series.")
        _check_stands_alone(event)
        if not any(each is event for each in calendar.subcomponents):
            calendar.add_component(event)
        self._set_times(event, wanted)
        self._set_details(event, wanted)

    def _change_series(self, events: list[Component], named: Component, wanted: Wanted) -> None:
        master = _master(events)
        if wanted.start or wanted.end or wanted.zone:
            self._move_series(events, named, wanted)
        old = copy.deepcopy(master)
        self._set_details(master, wanted)
        for event in filter(occurrence_key, events):
            # A moved occurrence follows its series in whatever it has not been given of its own.
            for name in ("SUMMARY", "LOCATION", "DESCRIPTION"):
                if event.get(name) == old.get(name):
                    _set(event, name, master.get(name))
            self._set_details(event, Wanted(invite=wanted.invite, uninvite=wanted.uninvite))

    def _move_series(self, events: list[Component], named: Component, wanted: Wanted) -> None:
        """Give every occurrence the time of day and the length that are asked for one."""
        master = _master(events)
        planned = named.get("RECURRENCE-ID", named["DTSTART"]).dt
        start, end = self._times(named, wanted)
        is_timed = all(isinstance(each, datetime) for each in (start_of(master), planned, start))
        has_hours = any("BYHOUR" in x or "BYMINUTE" in x for x in values(master, "RRULE"))
        zone = start_of(master).tzinfo or self.zone if is_timed else self.zone
        before = instant_of(planned, zone).astimezone(zone).replace(tzinfo=None)
        after = instant_of(start, zone).astimezone(zone).replace(tzinfo=None)
        if not is_timed or has_hours or wanted.zone or before.date() != after.date():
            raise EnsoError(
                "Enso can move a whole series only to another time of the same day.",
                hint="End it with --series --repeat and an UNTIL, and create a new one.",
            )
        shift = after - before if wanted.start else timedelta()
        first = start_of(master) + shift
        _put_time(master, "DTSTART", first, master)
        _put_time(master, "DTEND", first + (end - start), master)
        master.pop("DURATION", None)
        # Exceptions are tied to the series by their planned times, which must move with it.
        for listed in values(master, "EXDATE") + values(master, "RDATE"):
            for each in listed.dts:
                each.dt = _shifted(each.dt, shift)
        for rule in values(master, "RRULE"):
            if "UNTIL" in rule:
                rule["UNTIL"] = [_shifted(rule["UNTIL"][0], shift)]
        for event in filter(occurrence_key, events):
            planned = event["RECURRENCE-ID"].dt
            if start_of(event) == planned or (event is named and wanted.start):
                _put_time(event, "DTSTART", planned + shift, master)
                _put_time(event, "DTEND", planned + shift + (end - start), master)
                event.pop("DURATION", None)
            event["RECURRENCE-ID"].dt = planned + shift

    def _times(self, event: Component, wanted: Wanted) -> tuple[date, date]:
        """The new start and end, as dates or in UTC. With only a start, the length stays."""
        start = wanted.start or self._settled(start_of(event))
        is_timed = isinstance(start, datetime)
        length = HOUR if is_timed else DAY
        if "DTSTART" in event and isinstance(start_of(event), datetime) == is_timed:
            first, last = map(self._settled, bounds(event))
            length = last - first
        end = wanted.end or start + length
        if isinstance(end, datetime) != is_timed:
            raise EnsoError("Give the start and the end both as dates, or both as times.")
        if end < start or (is_timed and wanted.end == start):
            raise EnsoError("The event must end after it starts.")
        return start, end if is_timed else max(end, start + DAY)

    def _settled(self, moment: date) -> date:
        return instant_of(moment, self.zone) if isinstance(moment, datetime) else moment

    def _set_times(self, event: Component, wanted: Wanted) -> None:
        if not (wanted.start or wanted.end or wanted.zone):
            return
        own = getattr(start_of(event), "tzinfo", None) if "DTSTART" in event else None
        zone = wanted.zone or own or _by_name(self.zone)
        for name, moment in zip(("DTSTART", "DTEND"), self._times(event, wanted), strict=True):
            # iCalendar cannot name the second of two equal hours, when summer time ends.
            if isinstance(moment, datetime) and not moment.astimezone(zone).fold:
                moment = moment.astimezone(zone)
            _set(event, name, moment)
        event.pop("DURATION", None)

    def _set_details(self, event: Component, wanted: Wanted) -> None:
        texts = {"SUMMARY": wanted.title, "LOCATION": wanted.location, "DESCRIPTION": wanted.notes}
        for name, text in texts.items():
            if text is not None:
                _set(event, name, text)
        if wanted.notes is not None:
            event.pop("X-ALT-DESC", None)  # Outlook would show these older notes instead.
        if wanted.repeat is not None:
            self._set_rule(event, wanted.repeat)
        _touch(event)
        staying = [x for x in values(event, "ATTENDEE") if address_of(x) not in wanted.uninvite]
        _set(event, "ATTENDEE", staying)
        for address in wanted.invite:
            if address not in map(address_of, staying):
                asked = {"PARTSTAT": "NEEDS-ACTION", "RSVP": "TRUE"}
                event.add("ATTENDEE", f"mailto:{address}", parameters=asked)
        if wanted.invite and self.organizer and "ORGANIZER" not in event:
            event.add("ORGANIZER", f"mailto:{self.organizer}")

    def _set_rule(self, event: Component, text: str) -> None:
        rule = text.strip().upper().removeprefix("RRULE:")
        start = instant_of(start_of(event), self.zone)
        try:
            parts = icalendar.vRecur.from_ical(rule if "=" in rule else f"FREQ={rule}")
            for until in parts.get("UNTIL", []):
                parts["UNTIL"] = [self._last_moment(until, event)]
            _set(event, "RRULE", parts)
            expand([event], Span(start, start))
        except Exception:  # The libraries raise every kind for a malformed rule.
            raise EnsoError(
                f"{text[:80]!r} is not a rule that Enso can repeat by.",
                hint="Write daily, weekly, monthly or yearly, or like FREQ=WEEKLY;BYDAY=MO,TH.",
            ) from None

    def _last_moment(self, until: date, event: Component) -> date:
        """UNTIL must be a date for an all-day series, and otherwise a time in UTC."""
        if not isinstance(start_of(event), datetime):
            return date(until.year, until.month, until.day)
        zone = start_of(event).tzinfo or self.zone
        if isinstance(until, datetime):
            return instant_of(until, zone)
        return instant_of(until + DAY, zone) - timedelta(seconds=1)


def is_same(one: str | None, other: str | None) -> bool:
    """Whether two texts hold the same events, however a server has spelled and stamped them."""
    if one is None or other is None or one == other:
        return one == other
    return _essence(one) == _essence(other)


def _essence(text: str) -> list[list[str]]:
    found = []
    for event in parse(text).walk("VEVENT"):
        for name in _BOOKKEEPING:
            event.pop(name, None)
        found.append(sorted(event.content_lines()))
    return sorted(found)


@contextmanager
def _understood() -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError):
        raise EnsoError(
            "Enso cannot make sense of that event.", hint="Change it in your calendar app."
        ) from None


def _master(events: list[Component]) -> Component:
    for event in events:
        if not occurrence_key(event):
            return event
    raise EnsoError("Your calendar has only single occurrences of that series.")


def _occurrence(events: list[Component], key: str) -> Component:
    """The component that stands for an occurrence, or a new one that could."""
    for event in events:
        if occurrence_key(event) == key:
            return event
    planned = parse_instant(key, UTC)
    for found in expand(events, Span(planned, planned + DAY)) if is_series(events) else ():
        if occurrence_key(found) == key:
            event = copy.deepcopy(found)
            for name in ("DTSTART", "DTEND", "RECURRENCE-ID"):
                _put_time(event, name, found[name].dt, _master(events))
            return event
    raise EnsoError("The series has no such occurrence now.", hint="See: enso calendar events")


def _check_stands_alone(event: Component) -> None:
    if "RANGE" in event["RECURRENCE-ID"].params:
        raise EnsoError(
            "That occurrence also stands for all that follow it.",
            hint="Change it in your calendar app.",
        )


def _set(event: Component, name: str, value: object) -> None:
    event.pop(name, None)
    if value:
        event.add(name, value)


def _put_time(event: Component, name: str, moment: date, master: Component) -> None:
    """Write a time under the series' own name for its zone, which other programs match by."""
    zone_name = master["DTSTART"].params.get("TZID")
    _set(event, name, _in_zone_of(master, moment))
    if zone_name:
        event[name].params["TZID"] = zone_name


def _exclude(master: Component, planned: date) -> None:
    master.add("EXDATE", [_in_zone_of(master, planned)])
    added = values(master, "EXDATE")[-1]
    if not isinstance(planned, datetime):
        added.params["VALUE"] = "DATE"
    elif "TZID" in master["DTSTART"].params:
        added.params["TZID"] = master["DTSTART"].params["TZID"]


def _in_zone_of(master: Component, moment: date) -> date:
    zone = getattr(start_of(master), "tzinfo", None)
    if zone and isinstance(moment, datetime) and moment.tzinfo:
        return moment.astimezone(zone)
    return moment


def _by_name(zone: tzinfo) -> tzinfo:
    """The zone, or UTC if it is a machine's own and has no name that others would know."""
    return zone if icalendar.timezone.tzp.timezone(str(zone)) else UTC


def _shifted(moment: date, shift: timedelta) -> date:
    return moment if type(moment) is date else moment + shift


def _touch(event: Component) -> None:
    """Attendees' programs ignore an update whose sequence number has not risen."""
    if "ATTENDEE" in event:
        _set(event, "SEQUENCE", int(event.get("SEQUENCE", 0)) + 1)
    for name in ("DTSTAMP", "LAST-MODIFIED"):
        _set(event, name, now())


def _attendees(calendar: Component) -> list[str]:
    everyone = (x for event in calendar.walk("VEVENT") for x in values(event, "ATTENDEE"))
    return list(dict.fromkeys(map(address_of, everyone)))


def _text_of(calendar: Component, changed: Component) -> str:
    years = [start_of(event).year for event in (changed, *calendar.walk("VEVENT"))]
    first = date(min(years) - 1, 1, 1)
    calendar.add_missing_timezones(first, date(max(years) + ZONE_YEARS, 1, 1))
    return str(calendar.to_ical().decode())
