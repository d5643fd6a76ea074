"""A moment to come, as people write it: ISO 8601, `tomorrow 9am` or `in 20 minutes`.

What could mean two moments is refused, with both named.
"""

import calendar
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from enso.core.errors import EnsoError
from enso.core.times import MONTHS, now, parse_instant

EXAMPLES = 'Write it like "tomorrow 9am", "Friday 17:30", "in 20 minutes" or 2027-03-08T09:00.'
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_WEEKDAY = r"(mon|tue|wed|thu|fri|sat|sun)(?:day|s|sday|nesday|r|rs|rsday|urday)?"
_MONTH = rf"(?P<month>{'|'.join(MONTHS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_NUMBER = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th)?"
_YEAR = r"(?: (?P<year>[0-9]{4}))?"
_DATES = (
    rf"(?:{_WEEKDAY} )?{_NUMBER} (?:of )?{_MONTH}{_YEAR}",
    rf"(?:{_WEEKDAY} )?{_MONTH} {_NUMBER}{_YEAR}",
    rf"(?:{_WEEKDAY} )?(?P<year>[0-9]{{4}})-(?P<month>[0-9]{{2}})-(?P<day>[0-9]{{2}})",
)
_ISO = re.compile(r"[0-9]{4}[-/.]?[0-9W][0-9]")
_UNIT = "m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?|months?|years?"
_SPAN = rf"([0-9]{{1,5}}|an?\b) ?({_UNIT})(?![a-z])"
_SPANS = re.compile(rf"(?:in |\+)?((?:{_SPAN}(?: and)? ?)+)(?:from now)?")
_CLOCK = re.compile(
    r"(?<![\w:./+-])(?:(?P<hour>[0-9]{1,2})(?:[:.](?P<minute>[0-9]{2})(?::00)?)? ?(?P<half>am|pm)\b"
    r"|(?P<hour24>[0-9]{1,2}):(?P<minute24>[0-9]{2})(?::00)?|noon|midday|midnight)(?![\w:])"
)
_BARE_HOUR = re.compile(r"(?:\bat |^|(?<=[a-z]) )([0-9]{1,2})(?: o'clock)?$")
_PART = re.compile(r"\b(?:this |in the )?(morning|afternoon|evening|tonight)\b")
_DAYS_AHEAD = {"today": 0, "tomorrow": 1, "day after tomorrow": 2}


def parse_moment(text: str, zone: tzinfo, *, needs_time: bool = True) -> datetime:
    """Read a moment, as UTC. Without `needs_time`, a day alone stands for its start."""
    if len(text) > 200:
        raise EnsoError("That is too long for a date or time.", hint=EXAMPLES)
    try:
        instant = _read(text, zone)
    except (ValueError, OverflowError):
        raise EnsoError(f"{text!r} is not a valid date or time.", hint=EXAMPLES) from None
    if not 1900 < instant.year < 9999:
        raise EnsoError(f"{text!r} is too far from today.")
    if needs_time and is_date_alone(text):
        raise EnsoError(f"{text!r} has no time of day.", hint=f'Add one, like "{text} 9am".')
    return instant


def is_date_alone(text: str) -> bool:
    words = _plain(text)
    if _is_iso(words):
        return len(words) <= len("2027-03-08")
    return not (words == "now" or _SPANS.fullmatch(words) or _CLOCK.search(words))


def is_time_alone(text: str) -> bool:
    return bool(_CLOCK.fullmatch(_plain(text).removeprefix("at ")))


def _plain(text: str) -> str:
    """The words in lower case, with a bare hour in a part of the day written as a time."""
    words = re.sub(r"([ap])\.m\b\.?", r"\1m", text.lower())
    words = " ".join(words.replace(", ", " ").split())
    if _PART.search(words) and not _CLOCK.search(words):
        return re.sub(r"(?<!\S)([0-9]{1,2})(?=$| tonight| this | in the )", r"\1:00", words)
    return words


def _is_iso(words: str) -> bool:
    return bool(_ISO.match(words.upper())) and not re.search(r"[ap]m|noon|at| [0-9]:", words)


def _read(text: str, zone: tzinfo) -> datetime:
    words = _plain(text)
    present = now().astimezone(zone)
    if _is_iso(words):
        return parse_instant(text, zone)
    if words == "now":
        return now()
    if spans := _SPANS.fullmatch(words):
        return _after(spans[1], present).astimezone(UTC)
    part = _PART.search(words)
    clock = _CLOCK.search(words)
    day = re.sub(r"\b(at|on|the)\b", "", _PART.sub("", _CLOCK.sub("", words, 1), 1))
    day = " ".join(day.split())
    if not clock and not re.search(_MONTH, day) and (bare := _BARE_HOUR.search(words)):
        raise EnsoError(f"In {text!r}, {bare[1]} needs am or pm, or minutes as in 21:00.")
    if clock and clock[0] == "midnight":
        if day not in ("", "today"):
            raise EnsoError(f"{text!r} could be that day's start or end; write 00:00 or 23:59.")
        day = "tomorrow"
    elif part and not day:
        day = "today"
    hour = _time_of(clock, part[1] if part else "", present if not day else None)
    return _instant(datetime.combine(_day_of(day, hour, present), hour), zone)


def _after(spans: str, start: datetime) -> datetime:
    """Hours and minutes pass in real time, and longer spans on the calendar."""
    from dateutil.relativedelta import relativedelta  # Slow to import.

    for amount, unit in re.findall(_SPAN, spans):
        number = int(amount) if amount.isdecimal() else 1
        if unit.startswith(("mo", "y")):
            start += relativedelta(months=number * (12 if unit[0] == "y" else 1))
        elif unit[0] in "dw":
            start += timedelta(days=number * (7 if unit[0] == "w" else 1))
        else:
            elapsed = timedelta(minutes=number * (60 if unit[0] == "h" else 1))
            start = (start.astimezone(UTC) + elapsed).astimezone(start.tzinfo)
    return start


def _time_of(clock: re.Match[str] | None, part: str, present: datetime | None) -> time:
    """The time of day. `present` is given if no day was, so that the next such time is meant."""
    if not clock or clock[0] == "midnight":
        return time()
    if clock[0] in ("noon", "midday"):
        return time(12)
    hour = int(clock["hour"] or clock["hour24"])
    minute = int(clock["minute"] or clock["minute24"] or 0)
    is_late = part not in ("", "morning")
    if clock["half"]:
        if not 1 <= hour <= 12 or (part and is_late != (clock["half"] == "pm")):
            raise ValueError
        return time(hour % 12 + (12 if clock["half"] == "pm" else 0), minute)
    if part in ("tonight", "evening") and (hour < 4 or hour == 12):
        raise EnsoError(f"{clock[0]} at night is on the next day; name that day.")
    if is_late and hour < 12:
        return time(hour + 12, minute)
    if not part and len(clock["hour24"]) == 1 and hour:
        is_between = present and time(hour, minute) <= present.time() < time(hour + 12, minute)
        if hour < 7 or is_between:
            both = f"0{hour}:{minute:02} or {hour + 12}:{minute:02}"
            raise EnsoError(f"{clock[0]} could be {both}; write one of those.")
    return time(hour, minute)


def _day_of(words: str, hour: time, present: datetime) -> date:
    today = present.date()
    is_ahead = hour > present.time()
    if not words:
        return today + timedelta(days=0 if is_ahead else 1)
    if words in _DAYS_AHEAD:
        return today + timedelta(days=_DAYS_AHEAD[words])
    if spans := _SPANS.fullmatch(words):
        return _after(spans[1], present).date()
    if found := re.fullmatch(rf"(?:(this|next) )?{_WEEKDAY}", words):
        return _weekday(found[1], _WEEKDAYS.index(found[2]), today, is_ahead)
    for pattern in _DATES:
        if found := re.fullmatch(pattern, words):
            return _date(found, today)
    if re.match(r"[0-9]{1,2}[/.-][0-9]{1,2}\b", words):
        raise EnsoError(f"{words!r} could have the day or the month first; write it year first.")
    raise ValueError


def _weekday(which: str | None, weekday: int, today: date, is_ahead: bool) -> date:
    coming = today + timedelta(days=(weekday - today.weekday()) % 7)
    following = coming + timedelta(weeks=1)
    if coming == today and which != "this":
        if which == "next" or not is_ahead:
            return following
    elif which != "next" or weekday < today.weekday():
        return coming
    name = calendar.day_name[weekday]
    raise EnsoError(f"That {name} could be {coming} or {following}; write the date.")


def _date(found: re.Match[str], today: date) -> date:
    month = int(found["month"]) if found["month"].isdecimal() else MONTHS.index(found["month"]) + 1
    number = int(found["day"])
    has_passed = (month, number) < (today.month, today.day)
    day = date(int(found["year"] or today.year + has_passed), month, number)
    if found[1] and _WEEKDAYS[day.weekday()] != found[1]:
        raise EnsoError(f"{day} is a {day:%A}, so the weekday or the date is wrong.")
    return day


def _instant(reading: datetime, zone: tzinfo) -> datetime:
    first, second = (reading.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1))
    if first != second:
        how = "comes twice" if first < second else "is skipped"
        raise EnsoError(
            f"{reading:%H:%M} {how} on {reading.date()}, when the clocks change.",
            hint="Choose another time, or write ISO 8601 with an offset.",
        )
    return first
