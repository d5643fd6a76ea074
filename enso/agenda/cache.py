"""The coming weeks of each account, kept so that the day's overview needs no server."""

from datetime import datetime, timedelta, tzinfo
from pathlib import Path

from attrs import Factory, frozen

from enso.agenda.model import DAY, Agenda, Span, accounts, today_in, within
from enso.core.documents import parse_json, structure, to_json
from enso.core.errors import EnsoError
from enso.core.files import write_atomic
from enso.core.times import now
from enso.core.wording import when
from enso.home.paths import Home

KEPT_DAYS = 36
STALE_AFTER = timedelta(hours=1)


@frozen
class Copy:
    """What was last read of an account, and the `trouble` of any attempt since."""

    trouble: str = ""
    read_at: datetime | None = None
    span: Span | None = None
    digest: str = ""  # Of all that the agenda was worked out from.
    agenda: Agenda = Factory(Agenda)

    def covers(self, span: Span) -> bool:
        return self.span is not None and self.span.holds(span)

    def during(self, name: str, span: Span, zone: tzinfo) -> Agenda:
        """The span's events, with a warning if they are old or were never read."""
        if self.read_at is None or not self.covers(span):
            missing = f"The events of the calendar {name} are missing. {self.trouble}"
            return Agenda([], [missing.strip()])
        warnings = list(self.agenda.warnings)
        if self.trouble or now() - self.read_at > STALE_AFTER:
            stale = f"The calendar {name} is stale: it was last read at {when(self.read_at, zone)}."
            warnings.insert(0, f"{stale} {self.trouble}".strip())
        return Agenda(within(self.agenda.events, span, zone), warnings)


def kept_span(zone: tzinfo) -> Span:
    return Span.of_days(today_in(zone) - DAY, KEPT_DAYS, zone)


def load(home: Home, name: str) -> Copy:
    try:
        return structure(parse_json(_path(home, name).read_text("utf-8"), name), Copy, name)
    except (OSError, ValueError, EnsoError):
        return Copy()


def save(home: Home, name: str, copy: Copy) -> None:
    if name in accounts(home).names():  # It may have been removed while it was being read.
        write_atomic(_path(home, name), to_json(copy), 0o600)


def drop(home: Home, name: str) -> None:
    _path(home, name).unlink(missing_ok=True)


def merged(copies: dict[str, Copy], span: Span, zone: tzinfo) -> Agenda:
    parts = [copy.during(name, span, zone) for name, copy in copies.items()]
    events = within((event for part in parts for event in part.events), span, zone)
    return Agenda(events, [warning for part in parts for warning in part.warnings])


def kept_day(home: Home, zone: tzinfo) -> Agenda | None:
    """Today's events as they were last read. None for a home without calendars."""
    copies = {name: load(home, name) for name in accounts(home).names()}
    return merged(copies, Span.of_days(today_in(zone), 1, zone), zone) if copies else None


def _path(home: Home, name: str) -> Path:
    return home.cache / "calendar" / f"{name}.json"
