"""Accounts, events and spans of time. Nothing here loads a calendar library."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from attrs import Factory, field, frozen

from enso.core.errors import EnsoError
from enso.core.files import sha256
from enso.core.times import now, parse_instant
from enso.home.accounts import Accounts
from enso.home.paths import Home

DAY = timedelta(days=1)
YEARS = range(1900, 3000)


@frozen
class Account:
    """It has either a `url`, which is a CalDAV calendar or a folder of them, or a `feed`."""

    url: str = ""
    feed: str = field(default="", repr=False)  # Whoever has this address can read the calendar.
    user: str = ""
    password: str = field(default="", repr=False)
    addresses: list[str] = Factory(list)  # The owner's, as organizer and as attendee.
    sends_invitations: bool = False


def accounts(home: Home) -> Accounts[Account]:
    return Accounts(home, "calendar", Account)


def account_names(home: Home, wanted: str | None = None) -> list[str]:
    """Every account, or only the one that is wanted. Raises if there is no such account."""
    if wanted:
        accounts(home).get(wanted)
        return [wanted.lower()]
    names = accounts(home).names()
    if not names:
        raise EnsoError(
            "No calendar is connected.", hint="Connect one: enso calendar add NAME --url URL"
        )
    return names


@frozen
class Document:
    """The iCalendar text of one CalDAV resource, or of a whole feed, which has no `path`."""

    calendar: str
    text: str
    path: str = ""


@frozen
class Span:
    """From `start` up to, and without, `end`. Both are UTC, where no hour comes twice."""

    start: datetime
    end: datetime

    @classmethod
    def of_days(cls, first: date, days: int, zone: tzinfo) -> "Span":
        return cls(instant_of(first, zone), instant_of(first + days * DAY, zone))

    def holds(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end

    def meets(self, other: "Span") -> bool:
        """Whether any of `other` is in it. An event may have no length."""
        return other.start < self.end and (self.start < other.end or self.start == other.start)


@frozen
class Event:
    """One occurrence. `start` and `end` are dates if it is `all_day`, and `end` is exclusive."""

    id: str
    calendar: str
    title: str
    start: str
    end: str
    all_day: bool
    location: str
    notes: str
    organizer: str
    attendees: list[str]
    recurring: bool
    busy: bool
    declined: bool

    def span(self, zone: tzinfo) -> Span:
        return Span(parse_instant(self.start, zone), parse_instant(self.end, zone))


@frozen
class Agenda:
    """`warnings` say what is stale or missing."""

    events: list[Event] = Factory(list)
    warnings: list[str] = Factory(list)


@frozen
class EventId:
    """An account, the key of a resource in it, and for a series the key of one occurrence."""

    account: str
    resource: str
    occurrence: str = ""

    @classmethod
    def parse(cls, text: str) -> "EventId":
        found = re.fullmatch(r"([^:]+):([0-9a-f]{10})(?::(\d{8}(?:T\d{6}Z?)?))?", text.strip())
        if not found:
            raise EnsoError(
                f"{text[:80]!r} is not an event's id.", hint="See the ids: enso calendar events"
            )
        return cls(found[1].lower(), found[2], found[3] or "")

    def __str__(self) -> str:
        return ":".join(filter(None, (self.account, self.resource, self.occurrence)))


def key_of(path: str) -> str:
    """A short name for a resource. Its own is long, and a stranger may have chosen it."""
    return sha256(path)[:10]


def within(events: Iterable[Event], span: Span, zone: tzinfo) -> list[Event]:
    """The events that meet the span, in order."""
    found = [event for event in events if span.meets(event.span(zone))]
    return sorted(found, key=lambda event: (event.span(zone).start, not event.all_day, event.title))


def today_in(zone: tzinfo) -> date:
    return now().astimezone(zone).date()


def instant_of(moment: date, zone: tzinfo) -> datetime:
    """A date's midnight, or a time, as UTC. One that has no zone is taken to be in `zone`."""
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time())
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)


def parse_moment(text: str, zone: tzinfo) -> date:
    """Read a date, which stays a date, or a time, which comes back as UTC."""
    word = text.strip().lower()
    if word in ("today", "tomorrow"):
        return today_in(zone) + DAY * (word == "tomorrow")
    instant = parse_instant(text, zone)
    if instant.year not in YEARS:
        raise EnsoError(f"{text!r} is not between the years {YEARS[0]} and {YEARS[-1]}.")
    if re.fullmatch(r"\d{4}[-/.]?\d\d[-/.]?\d\d", word):
        return instant.astimezone(zone).date()
    return instant
