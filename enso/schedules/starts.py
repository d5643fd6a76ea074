"""Giving a new rule the start that it is counted from, and moving a schedule to another."""

import calendar
import re
from datetime import datetime, timedelta, tzinfo

from enso.core.errors import EnsoError
from enso.core.times import now
from enso.schedules.cron_line import parse_cron
from enso.schedules.moments import is_date_alone, is_time_alone, parse_moment
from enso.schedules.rule import (
    DAY_KEYS,
    STAMP,
    UNITS,
    WEEKDAYS,
    is_rule,
    parse_rule,
    parts_of,
    text_of,
)

_WORDS = {frequency.lower(): f"FREQ={frequency}" for frequency in UNITS} | {
    "annually": "FREQ=YEARLY",
    "fortnightly": "FREQ=WEEKLY;INTERVAL=2",
    "weekdays": f"FREQ=WEEKLY;BYDAY={','.join(WEEKDAYS[:5])}",
    "every weekday": f"FREQ=WEEKLY;BYDAY={','.join(WEEKDAYS[:5])}",
}
_FREQUENCIES = {unit: frequency for frequency, unit in UNITS.items()}
_FREQUENCIES |= {
    name.lower(): f"WEEKLY;BYDAY={day}"
    for name, day in zip(calendar.day_name, WEEKDAYS, strict=True)
}
_EVERY = re.compile(rf"every (?:(other|[0-9]{{1,4}}) )?({'|'.join(_FREQUENCIES)})s?")


def started(given: str, at: str | None, zone: tzinfo) -> str:
    """The text of a rule with its start: `at`, or the one that it has, or its next time."""
    parts = parts_of(_as_rule(given))
    if "DTSTART" in parts and not at:
        return text_of(parts)
    _check_known(parts, at)
    present = now().astimezone(zone).replace(tzinfo=None)
    if at:
        start = parse_moment(at, zone, needs_time=False).astimezone(zone).replace(tzinfo=None)
    elif parts["FREQ"] in ("HOURLY", "MINUTELY"):
        start = present
    else:
        start = present.replace(minute=0)
    parts["DTSTART"] = _stamp(start)
    if parts["FREQ"] in ("HOURLY", "MINUTELY") or (at and not is_time_alone(at)):
        return text_of(parts)
    # No day was named, so the count begins with the first day that fits, and not with today.
    each = {key: value for key, value in parts.items() if key not in ("INTERVAL", "COUNT")}
    readings = parse_rule(text_of(each), zone).readings(max(present, start - timedelta(minutes=1)))
    return text_of(parts | {"DTSTART": _stamp(next(readings, start))})


def moved(stored: str, at: str, zone: tzinfo) -> str:
    """A stored schedule at another time of day or, if it is a rule, from another day."""
    start = parse_moment(at, zone).astimezone(zone).replace(tzinfo=None, second=0, microsecond=0)
    unclear = EnsoError(
        f"{at!r} does not fit its schedule, which is {stored}.",
        hint="Give a new one with --repeat, or --repeat none to have it come just once.",
    )
    if not is_rule(stored):
        minute, hour, *days = parse_cron(stored).text.split()
        if not (is_time_alone(at) and minute.isdecimal() and hour.isdecimal()):
            raise unclear
        return " ".join([str(start.minute), str(start.hour), *(stored.split()[2:] or days)])
    rule = parse_rule(stored, zone)
    parts = parts_of(stored)
    keeps_days = is_time_alone(at) and rule.unit not in ("hour", "minute")
    if keeps_days:
        start = datetime.combine(rule.start.date(), start.time())
    if len(rule.hours) * len(rule.minutes) == 1:
        parts = {key: value for key, value in parts.items() if key not in ("BYHOUR", "BYMINUTE")}
    elif keeps_days:
        raise unclear
    text = text_of(parts | {"DTSTART": _stamp(start)})
    first = next(parse_rule(text, zone).readings(start - timedelta(minutes=1)), None)
    if first != start and not keeps_days:
        raise unclear
    return text


def _stamp(reading: datetime) -> str:
    return reading.replace(second=0).strftime(STAMP)


def _as_rule(given: str) -> str:
    every = _EVERY.fullmatch(given.lower())
    if not every:
        return _WORDS.get(given.lower(), given)
    interval = (every[1] or "1").replace("other", "2")
    return f"FREQ={_FREQUENCIES[every[2]]};INTERVAL={interval}"


def _check_known(parts: dict[str, str], at: str | None) -> None:
    """Refuse a rule whose day or time would be only that of the moment in which it is made."""
    frequency = parts["FREQ"]
    if frequency in ("HOURLY", "MINUTELY"):
        return
    hint = 'Give its first time too, like --at "Friday 9am".'
    if "BYHOUR" not in parts and (not at or is_date_alone(at)):
        raise EnsoError("The rule has no time of day.", hint=hint)
    if frequency != "DAILY" and not DAY_KEYS & parts.keys() and (not at or is_time_alone(at)):
        raise EnsoError("The rule does not say on which day.", hint=hint)
