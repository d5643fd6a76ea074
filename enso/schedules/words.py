"""Schedules in plain words, short enough for a phone."""

import calendar
from collections.abc import Iterable, Sequence

from enso.schedules.cron_line import CronLine
from enso.schedules.rule import Rule

_PLACES = ("first", "second", "third", "fourth", "fifth")
_GROUPS = {(0, 1, 2, 3, 4): "weekday", (0, 1, 2, 3, 4, 5, 6): "day"}
_MOST_TIMES = 6


def cron_in_words(line: CronLine) -> str:
    minute, hour, day, month, weekday = (
        [] if field == "*" else field.split(",") for field in line.text.split()
    )
    months = _months([int(each) for each in month])
    plain = sorted(_cron_weekday(each) for each in weekday if each.isdecimal())
    dates = _cron_dates(day, weekday)
    days = []
    if dates:
        days.append(f"on {dates} of {months or 'every month'}")
    if plain or not dates:
        days.append(f"every {_weekdays(plain)}" + (f" in {months}" if months else ""))
    minutes = [int(each) for each in minute] or list(range(60))
    return _with_times(" and ".join(days), [int(each) for each in hour], minutes)


def _cron_weekday(number: str) -> int:
    return (int(number) - 1) % 7


def _cron_dates(day: list[str], weekday: list[str]) -> str:
    dates = []
    if numbers := [-1 if each == "l" else int(each) for each in day if "w" not in each]:
        dates.append(_month_days(numbers))
    dates += (f"the weekday nearest the {_nth(int(each[:-1]))}" for each in day if "w" in each)
    for each in weekday:
        if "#" in each:
            dates.append(_placed([(int(each[2]), _cron_weekday(each[0]))]))
        elif "l" in each:
            dates.append(_placed([(-1, _cron_weekday(each[1]))]))
    return _listed(dates)


def rule_in_words(rule: Rule) -> str:
    if rule.unit in ("minute", "hour"):
        words = _within_days(rule)
    else:
        words = _with_times(_rule_days(rule), rule.hours, rule.minutes)
    if rule.positions and not _counts_days(rule):
        words += f", but only the {_listed(map(_place, rule.positions))} in each {rule.unit}"
    if rule.until:
        words += f", until {rule.until.day} {rule.until:%b %Y}"
    return words


def _within_days(rule: Rule) -> str:
    words = _every(rule.interval, rule.unit)
    if rule.minutes and rule.minutes != (0,):
        words += f" at {_past(rule.minutes)}"
    if rule.hours:
        words += f" {_during(rule.hours, 0, 59)}"
    if rule.weekdays:
        words += f", every {_weekdays([day for _, day in rule.weekdays])}"
    return words


def _counts_days(rule: Rule) -> bool:
    """Whether BYSETPOS picks among weekdays, as for the last working day of a month."""
    is_plain = rule.weekdays and not any(place for place, _ in rule.weekdays)
    has_dates = rule.month_days or rule.year_days or rule.weeks
    is_one_span = rule.unit == "month" or (rule.unit == "year" and len(rule.months) < 2)
    is_once_a_day = len(rule.hours) * len(rule.minutes) == 1
    return bool(rule.positions and is_plain and not has_dates and is_one_span and is_once_a_day)


def _rule_days(rule: Rule) -> str:
    every = _every(rule.interval, rule.unit)
    months = _months(rule.months)
    weekdays = [day for _, day in rule.weekdays]
    dates = _rule_dates(rule)
    if not dates and weekdays and rule.interval == 1:
        words = f"every {_weekdays(weekdays)}"
    elif not dates and len(weekdays) == 1 and every == "every other week":
        words = f"every other {_weekdays(weekdays)}"
    elif not dates:
        words = f"{every} on {_weekdays(weekdays, plural=True)}" if weekdays else every
    elif every == "every month" and not months:
        return f"on {dates} of {every}"
    elif rule.unit == "year" and months:
        return f"{every} on {dates} of {months}"
    elif rule.unit == "year" and rule.month_days:
        return f"{every} on {dates} of each month"
    else:
        words = f"{every} on {dates}"
    return f"{words} in {months}" if months else words


def _rule_dates(rule: Rule) -> str:
    """The days that a rule picks from a month or year, or nothing if it only names weekdays."""
    weekdays = _weekdays([day for _, day in rule.weekdays], "or")
    if _counts_days(rule):
        return f"the {_listed(map(_place, rule.positions))} {weekdays}"
    limits = []
    if rule.month_days:
        limits.append(_month_days(rule.month_days))
    if rule.year_days:
        limits.append(f"the {_listed(map(_place, rule.year_days))} day of the year")
    if rule.weeks:
        limits.append(f"the days of the {_listed(map(_place, rule.weeks))} week")
    if any(place for place, _ in rule.weekdays):
        limits.insert(0, _placed(rule.weekdays))
    elif limits and rule.weekdays:
        limits.insert(0, f"a {weekdays}")
    return " that falls on ".join(limits)


def _with_times(days: str, hours: Sequence[int], minutes: Sequence[int]) -> str:
    """Days together with their times, where no hours stand for all."""
    if hours and len(hours) * len(minutes) <= _MOST_TIMES and (_step(hours, 24) or 24) > 4:
        return f"{days} at {_listed(f'{h}:{m:02}' for h in hours for m in minutes)}"
    hour_step = _step(hours, 24) if hours else 1
    if len(minutes) == 1 and hour_step:
        times = _every(hour_step, "hour")
        if hours and hours[0]:
            times += f" from {hours[0]}:{minutes[0]:02}"
        elif minutes[0]:
            times += f" at {_past(minutes)}"
    else:
        step = _step(minutes, 60)
        times = _every(step, "minute") if step else f"every hour at {_past(minutes)}"
        if len(minutes) == 1:
            times = "every hour"
        if hours:
            times += f" {_during(hours, minutes[0], minutes[-1])}"
    return times if days == "every day" else f"{times}, {days}"


def _step(values: Sequence[int], size: int) -> int | None:
    """The distance between values that are spread evenly round a clock of this size."""
    gaps = {(b - a) % size for a, b in zip(values, [*values[1:], values[0]], strict=True)}
    return gaps.pop() if len(values) > 1 and len(gaps) == 1 else None


def _during(hours: Sequence[int], first: int, last: int) -> str:
    return _listed(
        f"at {a}:{first:02}" if (a, first) == (b, last) else f"from {a}:{first:02} to {b}:{last:02}"
        for a, b in _runs(hours)
    )


def _past(minutes: Sequence[int]) -> str:
    return _listed(f":{minute:02}" for minute in minutes)


def _every(number: int, unit: str) -> str:
    if number == 1:
        return f"every {unit}"
    if number == 2 and unit not in ("minute", "hour"):
        return f"every other {unit}"
    return f"every {number} {unit}s"


def _weekdays(days: Sequence[int], last_word: str = "and", *, plural: bool = False) -> str:
    ending = "s" if plural else ""
    group = _GROUPS.get(tuple(days or range(7)))
    if group:
        return group + ending
    return _listed((calendar.day_name[day] + ending for day in days), last_word)


def _placed(weekdays: Sequence[tuple[int, int]]) -> str:
    return _listed(f"the {_place(place)} {calendar.day_name[day]}" for place, day in weekdays)


def _month_days(days: Sequence[int]) -> str:
    names = []
    for first, last in _runs([day for day in days if day > 0]):
        if last - first > 1:
            names.append(f"{_nth(first)} to {_nth(last)}")
        else:
            names += map(_nth, range(first, last + 1))
    names += (f"{_place(day)} day" for day in days if day < 0)
    return f"the {_listed(names)}"


def _months(months: Sequence[int]) -> str:
    return _listed(calendar.month_name[month] for month in months)


def _runs(values: Sequence[int]) -> list[tuple[int, int]]:
    """The first and last of each stretch of consecutive values."""
    firsts = [value for value in values if value - 1 not in values]
    lasts = [value for value in values if value + 1 not in values]
    return list(zip(firsts, lasts, strict=True))


def _place(number: int) -> str:
    if number == -1:
        return "last"
    name = _PLACES[abs(number) - 1] if abs(number) <= len(_PLACES) else _nth(abs(number))
    return name if number > 0 else f"{name} to last"


def _nth(number: int) -> str:
    if number % 100 in (11, 12, 13):
        return f"{number}th"
    return str(number) + {1: "st", 2: "nd", 3: "rd"}.get(number % 10, "th")


def _listed(items: Iterable[str], last_word: str = "and") -> str:
    *others, last = list(items) or [""]
    return f"{', '.join(others)} {last_word} {last}" if others else last
