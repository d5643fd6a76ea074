"""Reading when a subscription's usage limit resets, from a CLI's fields or from its words."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from enso.core.times import MONTHS, now

FURTHEST = timedelta(days=35)  # No subscription's window is longer than a month.
# A stated time leaves out its seconds, so the limit may last until the end of that minute.
_ROUNDING = timedelta(minutes=1)
# A time of day that has passed by less than this is not tomorrow's.
_JUST_PASSED = timedelta(minutes=5)
_TIME = re.compile(
    rf"""\b(?:resets?|try\ again)\ (?:at\ |on\ )?
    (?:(?P<month>{"|".join(MONTHS)})[a-z]*\ (?P<day>\d\d?)(?:st|nd|rd|th)?,?\ (?:\d{{4}},?\ )?
       (?:at\ )?)?
    (?P<hour>1[0-2]|0?[1-9])(?::(?P<minute>[0-5]\d))?\s?(?P<half>am|pm)\b
    (?:\ \((?P<zone>[\w/+-]{{1,60}})\))?""",
    re.IGNORECASE | re.VERBOSE | re.ASCII,
)


def from_epoch(seconds: object) -> datetime | None:
    """The instant that a field holds, unless it is missing or cannot be a reset."""
    if not isinstance(seconds, int | float):
        return None
    if not abs(seconds - now().timestamp()) <= FURTHEST.total_seconds():
        return None
    return datetime.fromtimestamp(seconds, UTC)


def from_windows(limits: dict[str, Any]) -> datetime | None:
    """When the last of an account's spent windows resets. None if no window is spent."""
    resets = []
    for window in limits.values():
        if isinstance(window, dict) and (window.get("usedPercent") or 0) >= 100:
            resets.append(from_epoch(window.get("resetsAt")))
    return max(filter(None, resets), default=None)


def from_words(detail: str) -> datetime | None:
    """The reset in a sentence like "resets 1:25pm (UTC)" or "try again at Jan 3rd, 2027 9:05 AM".

    Without a zone it is the machine's time, since the CLI that wrote it runs here.
    """
    found = _TIME.search(" ".join(detail[:4000].split()))
    if found is None:
        return None
    try:
        readings = _possible_readings(found)
    except (KeyError, ValueError, OSError):  # No such zone, or no such day.
        return None
    for reading in readings:
        instant = reading.astimezone(UTC)
        if -_JUST_PASSED < instant - now() <= FURTHEST:
            return instant + _ROUNDING
    return None


def _possible_readings(found: re.Match[str]) -> list[datetime]:
    """The stated date, or else that time today and tomorrow."""
    if found["zone"]:
        today = now().astimezone(ZoneInfo(found["zone"]))
    else:
        today = now().astimezone().replace(tzinfo=None)
    hour = int(found["hour"]) % 12
    if found["half"].lower() == "pm":
        hour += 12
    reading = today.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
    if not found["month"]:
        return [reading, reading + timedelta(days=1)]
    month = MONTHS.index(found["month"].lower()) + 1
    year = today.year
    if month < today.month:
        year += 1
    return [reading.replace(year=year, month=month, day=int(found["day"]))]
