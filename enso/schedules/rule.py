"""iCalendar recurrence rules, as the readings of a wall clock that they name.

dateutil walks from a rule's start, and looks for a next time until the year 9999. So a rule is
checked here for whether it comes at all, and each walk is started close to where it is wanted.
"""

import calendar
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from itertools import islice

from attrs import evolve, frozen

from enso.core.errors import EnsoError

STAMP = "%Y%m%dT%H%M%S"
WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
UNITS = {
    "MINUTELY": "minute",
    "HOURLY": "hour",
    "DAILY": "day",
    "WEEKLY": "week",
    "MONTHLY": "month",
    "YEARLY": "year",
}
EXAMPLE = "Write a cron line, or a rule like FREQ=WEEKLY;INTERVAL=2;BYDAY=FR."
_MONTHS_IN = {"month": 1, "year": 12}
_RANGES = {
    "INTERVAL": (1, 1000),
    "COUNT": (1, 1000),
    "BYMONTH": (1, 12),
    "BYMONTHDAY": (-31, 31),
    "BYYEARDAY": (-366, 366),
    "BYWEEKNO": (-53, 53),
    "BYSETPOS": (-366, 366),
    "BYHOUR": (0, 23),
    "BYMINUTE": (0, 59),
    "BYSECOND": (0, 0),
}
_KEYS = {"DTSTART", "FREQ", "UNTIL", "WKST", "BYDAY", *_RANGES}
_DATE_KEYS = ("BYMONTH", "BYMONTHDAY", "BYYEARDAY", "BYWEEKNO")
DAY_KEYS = {"BYDAY", "BYMONTHDAY", "BYYEARDAY", "BYWEEKNO"}
# With these, dateutil may step through every minute of years before it finds a time.
_TOO_SLOW = {
    "minute": {*_DATE_KEYS, "BYSETPOS", "BYMINUTE"},
    "hour": {*_DATE_KEYS, "BYSETPOS"},
}
_MOST_TIMES_A_DAY = 48
_MOST_LISTED = 31
_MOST_YEARS_APART = 12
_HORIZON = datetime(2200, 1, 1)


@frozen
class Rule:
    """What the rule's text leaves to its start, such as the weekday, is filled in here.

    `weekdays` pairs a place in the month or year, which is 0 for all, with a day, where Monday is
    0. `until` is the last reading, whether UNTIL or COUNT gave it.
    """

    text: str
    start: datetime
    unit: str
    interval: int
    week_start: int
    weekdays: tuple[tuple[int, int], ...]
    months: tuple[int, ...]
    month_days: tuple[int, ...]
    year_days: tuple[int, ...]
    weeks: tuple[int, ...]
    positions: tuple[int, ...]
    hours: tuple[int, ...]
    minutes: tuple[int, ...]
    until: datetime | None = None

    @property
    def names_every_hour(self) -> bool:
        longest = {"minute": 60, "hour": 1}.get(self.unit, 0)
        return self.interval <= longest and not self.hours

    @property
    def warnings(self) -> tuple[str, ...]:
        if self.unit == "month" and not self.positions and max(self.month_days, default=0) > 28:
            return ("it skips months that lack that day; for the last day, write BYMONTHDAY=-1",)
        return ()

    def readings(self, after: datetime) -> Iterator[datetime]:
        """The readings later than `after`, in order."""
        return (reading for reading in self._walk(self._start_near(after)) if reading > after)

    def _start_near(self, reading: datetime) -> datetime:
        """A start that gives the same readings from `reading` on, and few before it."""
        if self.unit in _MONTHS_IN:
            step = _MONTHS_IN[self.unit] * self.interval
            first = self.start.year * 12 + self.start.month - 1
            steps = (reading.year * 12 + reading.month - 1 - first) // step - 1
            year, month = divmod(first + max(steps, 0) * step, 12)
            return max(self.start, datetime(year, month + 1, 1))
        period = timedelta(**{f"{self.unit}s": self.interval})
        return self.start + max((reading - self.start) // period - 1, 0) * period

    def _walk(self, start: datetime) -> Iterator[datetime]:
        from dateutil import rrule  # Slow to import, and a home may have no rule.

        frequency = next(name for name, unit in UNITS.items() if unit == self.unit)
        walker = rrule.rrule(
            getattr(rrule, frequency),
            start,
            self.interval,
            self.week_start,
            until=self.until,
            byweekday=[rrule.weekday(day, place or None) for place, day in self.weekdays] or None,
            bymonth=self.months or None,
            bymonthday=self.month_days or None,
            byyearday=self.year_days or None,
            byweekno=self.weeks or None,
            bysetpos=self.positions or None,
            byhour=self.hours or None,
            byminute=self.minutes or None,
        )
        return iter(walker)


def is_rule(text: str) -> bool:
    """Whether a schedule is meant as a rule. A cron line starts with no word."""
    return text[:2].isalpha()


def parts_of(text: str) -> dict[str, str]:
    """A rule's keys and values, among which is its DTSTART."""
    if len(text) > 1000:
        raise EnsoError("The rule is over 1,000 characters long.")
    flat = re.sub(r" ?([=,]) ?", r"\1", text.upper())
    flat = flat.replace("RRULE:", " ").replace("DTSTART:", "DTSTART=")
    parts: dict[str, str] = {}
    for part in flat.replace(";", " ").split():
        key, _, value = part.partition("=")
        if key not in _KEYS or not value:
            raise EnsoError(f"{part[:40]!r} is not a part of a recurrence rule.", hint=EXAMPLE)
        if key in parts:
            raise EnsoError(f"The rule has {key} twice.")
        parts[key] = value
    if parts.get("FREQ") not in UNITS:
        raise EnsoError(f"The rule's FREQ must be one of {', '.join(UNITS)}.", hint=EXAMPLE)
    return parts


def text_of(parts: dict[str, str]) -> str:
    rule = ";".join(f"{key}={value}" for key, value in parts.items() if key != "DTSTART")
    return f"DTSTART:{parts['DTSTART']} RRULE:{rule}"


@lru_cache(maxsize=256)
def parse_rule(text: str, zone: tzinfo) -> Rule:
    parts = parts_of(text)
    if "DTSTART" not in parts:
        raise EnsoError(
            "The rule has no start.",
            hint="Write it like DTSTART:20270108T070000 RRULE:FREQ=WEEKLY;INTERVAL=2.",
        )
    numbers = {key: _numbers(key, parts.get(key)) for key in _RANGES}
    rule = Rule(
        text_of(parts),
        start=_reading("DTSTART", parts["DTSTART"], zone).replace(second=0),
        unit=UNITS[parts["FREQ"]],
        interval=max(numbers["INTERVAL"], default=1),
        week_start=_weekday(parts.get("WKST", "MO"))[1],
        weekdays=tuple(sorted({_weekday(day) for day in parts.get("BYDAY", "").split(",") if day})),
        months=numbers["BYMONTH"],
        month_days=numbers["BYMONTHDAY"],
        year_days=numbers["BYYEARDAY"],
        weeks=numbers["BYWEEKNO"],
        positions=numbers["BYSETPOS"],
        hours=numbers["BYHOUR"],
        minutes=numbers["BYMINUTE"],
    )
    _check_parts(rule, parts)
    rule = _filled_in(rule, parts)
    if not _keeps_coming(rule):
        raise EnsoError(
            f"The rule never runs, or less than once in {_MOST_YEARS_APART} years.",
            hint="Check that its day exists in its month.",
        )
    if "UNTIL" in parts:
        return evolve(rule, until=_reading("UNTIL", parts["UNTIL"], zone))
    if "COUNT" in parts:
        return evolve(rule, until=_counted_end(rule, numbers["COUNT"][0]))
    return rule


def _counted_end(rule: Rule, count: int) -> datetime:
    readings = list(islice(evolve(rule, until=_HORIZON)._walk(rule.start), count))
    if len(readings) < count:
        raise EnsoError(f"COUNT={count} would last beyond the year {_HORIZON.year}; leave it out.")
    return readings[-1]


def _numbers(key: str, text: str | None) -> tuple[int, ...]:
    if text is None:
        return ()
    low, high = _RANGES[key]
    listed = text.split(",") if key.startswith("BY") else [text]
    for each in listed:
        is_number = re.fullmatch(r"[+-]?[0-9]{1,4}", each)
        if not is_number or not low <= int(each) <= high or (low and not int(each)):
            raise EnsoError(f"{key}={text[:40]} is not valid: it takes {low} to {high}.")
    if len(listed) > _MOST_LISTED:
        raise EnsoError(f"{key} lists over {_MOST_LISTED} values.")
    return tuple(sorted(set(map(int, listed))))


def _weekday(text: str) -> tuple[int, int]:
    found = re.fullmatch(rf"([+-]?[1-9][0-9]?)?({'|'.join(WEEKDAYS)})", text)
    if not found:
        raise EnsoError(f"{text[:40]!r} is not a weekday like MO, 1MO (the first) or -1FR.")
    return int(found[1] or 0), WEEKDAYS.index(found[2])


def _reading(key: str, text: str, zone: tzinfo) -> datetime:
    try:
        reading = datetime.fromisoformat(text)
    except ValueError:
        raise EnsoError(f"{key}={text[:40]} is not a time like 20270108T070000.") from None
    if not 1900 < reading.year < 2100:
        raise EnsoError(f"{key}={text} is too far from today.")
    if key == "UNTIL" and "T" not in text:
        return reading.replace(hour=23, minute=59)
    if reading.tzinfo:
        return reading.astimezone(UTC).astimezone(zone).replace(tzinfo=None)
    return reading


def _check_parts(rule: Rule, parts: dict[str, str]) -> None:
    """Refuse what dateutil would take long over, or would read as something else."""
    if "COUNT" in parts and "UNTIL" in parts:
        raise EnsoError("A rule ends by COUNT or by UNTIL, and not by both.")
    if slow := _TOO_SLOW.get(rule.unit, set()) & parts.keys():
        raise EnsoError(
            f"FREQ={parts['FREQ']} cannot go with {min(slow)}.",
            hint="Use FREQ=DAILY with BYHOUR and BYMINUTE, or a cron line.",
        )
    if len(rule.hours) * len(rule.minutes) > _MOST_TIMES_A_DAY:
        raise EnsoError(
            f"The rule lists over {_MOST_TIMES_A_DAY} times a day.", hint="Use a cron line."
        )
    places = {abs(place) for place, _ in rule.weekdays}
    if not any(places):
        return
    if rule.unit not in _MONTHS_IN:
        raise EnsoError(
            f"BYDAY={parts['BYDAY']} counts weekdays within a month, so it needs FREQ=MONTHLY.",
            hint="For every other week, write INTERVAL=2.",
        )
    most = 52 if rule.unit == "year" and not rule.months else 5
    if 0 in places or max(places) > most:
        raise EnsoError(f"In BYDAY, give each weekday a number up to {most}, or none of them.")


def _filled_in(rule: Rule, parts: dict[str, str]) -> Rule:
    """State what the rule takes from its start, so that a walk may begin elsewhere."""
    start = rule.start
    if rule.unit != "minute":
        rule = evolve(rule, minutes=rule.minutes or (start.minute,))
    if rule.unit not in ("minute", "hour"):
        rule = evolve(rule, hours=rule.hours or (start.hour,))
    if DAY_KEYS & parts.keys():
        return rule
    if rule.unit == "week":
        return evolve(rule, weekdays=((0, start.weekday()),))
    if rule.unit == "year":
        rule = evolve(rule, months=rule.months or (start.month,))
    if rule.unit in _MONTHS_IN:
        return evolve(rule, month_days=(start.day,))
    return rule


def _keeps_coming(rule: Rule) -> bool:
    """Try the rule in a like year just before dateutil's calendar ends, so that it soon stops."""

    def likeness(year: int) -> tuple[int, int]:
        return year % 4, calendar.weekday(year, 1, 1)

    latest = 9999 - 3 * _MOST_YEARS_APART
    year = next(y for y in range(latest, 9900, -1) if likeness(y) == likeness(rule.start.year))
    try:
        readings = list(islice(rule._walk(rule.start.replace(year=year)), 3))
    except ValueError:  # Its interval never meets its hours, or the calendar has ended.
        return False
    return len(readings) == 3 and readings[2].year - year <= 3 * _MOST_YEARS_APART
