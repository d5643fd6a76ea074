"""Instants: aware datetimes in code, Unix milliseconds in SQLite, ISO 8601 in JSON."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from enso.core.errors import EnsoError

MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Nearer to the calendar's ends than these, an instant overflows when it is shown in some zones.
_EARLIEST = datetime(1, 1, 3, tzinfo=UTC)
_LATEST = datetime(9999, 12, 29, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNNAMED = "local"  # What tzlocal calls a zone that the machine has only as a file.
_CENTURY_DAYS = 36_500
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


class Clock:
    """The wall clock. Each `Env` has one, so that a test can own it."""

    # How often the service looks at it. One long sleep would miss a suspend or a clock change.
    look_every = 1.0

    def now(self) -> datetime:
        return datetime.now(UTC)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Have `now` read this clock in the block, and in the tasks and threads that it starts."""
        token = _clock.set(self)
        try:
            yield
        finally:
            _clock.reset(token)


SYSTEM_CLOCK = Clock()
_clock: ContextVar[Clock] = ContextVar("clock", default=SYSTEM_CLOCK)


def now() -> datetime:
    """The time by the clock of the `Env` in use, also in store functions, which have no `Env`."""
    return _clock.get().now()


def to_ms(instant: datetime) -> int:
    return (instant - _EPOCH) // _MILLISECOND


def from_ms(ms: int) -> datetime:
    return _EPOCH + ms * _MILLISECOND


def zone_named(name: str | None) -> tzinfo:
    """The zone whose `str` this is, or UTC without one."""
    if name == _UNNAMED:
        from tzlocal import get_localzone

        return get_localzone()
    return ZoneInfo(name) if name else UTC


def zone_variables(zone: tzinfo) -> dict[str, str]:
    """What makes `date` and the like tell the time in this zone."""
    return {} if str(zone) == _UNNAMED else {"TZ": str(zone)}


def days_before(instant: datetime, days: int) -> datetime:
    """The cutoff for a setting in days, which may be large enough to mean for ever."""
    return instant - timedelta(days=min(days, _CENTURY_DAYS))


def parse_instant(text: str, zone: tzinfo) -> datetime:
    """Read an ISO 8601 date or time, as UTC. Without an offset it is wall time in `zone`."""
    spelled = re.sub(r"^(\d{4})[/.](\d\d)[/.](\d\d)", r"\1-\2-\3", text.strip().upper())
    try:
        instant = datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", spelled))
        if instant.tzinfo is None:
            instant = instant.replace(tzinfo=zone)
        return min(max(instant.astimezone(UTC), _EARLIEST), _LATEST)
    except (ValueError, OverflowError):
        raise EnsoError(
            f"{text!r} is not a valid date or time.",
            hint="Write it year first, like 2026-03-08T09:00:00+01:00.",
        ) from None


def parse_since(text: str, zone: tzinfo) -> datetime:
    """Read a span back from now (30m, 12h, 7d, 2w), or an instant."""
    span = re.fullmatch(r"(\d{1,5}) ?([mhdw])", text.strip().lower())
    if span:
        return now() - timedelta(**{_UNITS[span[2]]: int(span[1])})
    return parse_instant(text, zone)


def spoken(instant: datetime, zone: tzinfo) -> str:
    """An instant as prompts and notices state it."""
    local = instant.astimezone(zone)
    return f"{local:%A} {local.isoformat(timespec='seconds')} ({zone})"
