"""Instants: aware datetimes in code, Unix milliseconds in SQLite, ISO 8601 in JSON."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

from enso.core.errors import EnsoError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MILLISECOND = timedelta(milliseconds=1)
_UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def now() -> datetime:
    return datetime.now(UTC)


def to_ms(instant: datetime) -> int:
    return (instant - _EPOCH) // _MILLISECOND


def from_ms(ms: int) -> datetime:
    return _EPOCH + ms * _MILLISECOND


def parse_instant(text: str, zone: tzinfo) -> datetime:
    """Read an ISO 8601 date or time, as UTC. Without an offset it is wall time in `zone`."""
    spelled = re.sub(r"^(\d{4})[/.](\d\d)[/.](\d\d)", r"\1-\2-\3", text.strip().upper())
    try:
        instant = datetime.fromisoformat(re.sub(r" ?(UTC|GMT)$", "Z", spelled))
        return (instant if instant.tzinfo else instant.replace(tzinfo=zone)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise EnsoError(
            f"{text!r} is not a valid date or time.",
            hint="Write it year first, like 2026-03-08T09:00:00+01:00.",
        ) from None


def parse_since(text: str, zone: tzinfo) -> datetime:
    """Read a span back from now (30m, 12h, 7d, 2w), or an instant."""
    if span := re.fullmatch(r"(\d{1,5}) ?([mhdw])", text.strip().lower()):
        return now() - timedelta(**{_UNITS[span[2]]: int(span[1])})
    return parse_instant(text, zone)


def spoken(instant: datetime, zone: tzinfo) -> str:
    """An instant as prompts and notices state it."""
    local = instant.astimezone(zone)
    return f"{local:%A} {local.isoformat(timespec='seconds')} ({zone})"
