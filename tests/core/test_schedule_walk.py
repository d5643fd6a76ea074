"""Seeded cron expressions, held against a walk over every minute.

Each field is drawn together with its meaning, so the walk shares no parser with the product.
"""

import calendar
import random
from datetime import UTC, datetime, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import pytest

from enso.core.errors import EnsoError
from enso.schedules.schedule import Schedule

MINUTE = timedelta(minutes=1)
WEEKDAYS = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"]
MONTHS = [name.lower() for name in calendar.month_abbr]
# A zone, and a day on which its clocks change.
CHANGES = [
    ("America/New_York", "2026-03-08"),
    ("America/New_York", "2026-11-01"),
    ("Europe/Berlin", "2024-03-31"),
    ("Europe/Berlin", "2027-10-31"),
    ("Europe/Dublin", "2026-10-25"),  # Its winter is the exception, not its summer.
    ("Australia/Lord_Howe", "2026-04-05"),  # By half an hour.
    ("Australia/Lord_Howe", "2026-10-04"),
    ("America/Santiago", "2026-04-05"),  # At midnight, back into the day before.
    ("America/Havana", "2026-03-08"),  # Midnight is skipped.
    ("Pacific/Chatham", "2026-09-27"),  # At a quarter to the hour.
    ("Antarctica/Troll", "2026-10-25"),  # By two hours.
    ("Pacific/Apia", "2011-12-30"),  # The whole day was skipped.
]


def draw_part(dice, low, high, names=None):
    """One item of a list, and the values that it stands for."""

    def spelled(value, may_be_seven=False):
        if names and dice.random() < 0.5:
            return dice.choice([str.lower, str.upper, str.title])(names[value])
        if may_be_seven and names is WEEKDAYS and value == 0 and dice.random() < 0.5:
            return "7"
        return dice.choice(["{}", "{}", "{:02}"]).format(value)

    first, last = dice.randint(low, high), dice.randint(low, high)
    step = dice.choice([1, 2, 2, 3, 5, 7, 15, 45])
    form = dice.choice(["value", "value", "range", "range", "stepped range", "every", "onwards"])
    if form == "value":
        return spelled(first, True), {first}
    if form == "every":
        return f"*/{step}", set(range(low, high + 1, step))
    if form == "onwards":
        end = 7 if names is WEEKDAYS else high
        values = range(first, end + 1, step)
        return f"{spelled(first)}/{step}", {n % 7 if names is WEEKDAYS else n for n in values}
    values = [first]
    while values[-1] != last:
        values.append(low if values[-1] == high else values[-1] + 1)
    text = f"{spelled(first, True)}-{spelled(last, first != 0)}"
    if form == "range":
        return text, set(values)
    return f"{text}/{step}", set(values[::step])


def draw_field(dice, low, high, names=None, any_share=0.3):
    if dice.random() < any_share:
        return "*", set(range(low, high + 1))
    parts = [draw_part(dice, low, high, names) for _ in range(dice.choice([1, 1, 2, 3]))]
    return ",".join(text for text, _ in parts), set().union(*(values for _, values in parts))


def month_of(day):
    length = calendar.monthrange(day.year, day.month)[1]
    return [day.replace(day=number) for number in range(1, length + 1)]


def draw_special_day(dice):
    if dice.random() < 0.4:
        return "L", lambda day: day == month_of(day)[-1]
    target = dice.choice([1, 2, 8, 15, 28, 29, 30, 31])

    def is_nearest_weekday(day):
        month = month_of(day)
        aim = min(target, len(month))
        working = [each for each in month if each.weekday() < 5]
        return day == min(working, key=lambda each: abs(each.day - aim))

    return f"{target}W", is_nearest_weekday


def draw_special_weekday(dice):
    weekday, nth = dice.randrange(7), dice.randint(1, 5)
    name = dice.choice([WEEKDAYS[weekday], weekday, weekday or 7])

    def such_days(day):
        return [each for each in month_of(day) if each.isoweekday() % 7 == weekday]

    if dice.random() < 0.3:
        return f"L{name}", lambda day: day == such_days(day)[-1]
    return f"{name}#{nth}", lambda day: [day] == such_days(day)[nth - 1 : nth]


def draw_days(dice, low, high, names, number_of, draw_special):
    """A day field, and its tests of a date. A field that names every day has none."""
    text, values = draw_field(dice, low, high, names, any_share=0.4)
    parts = [(text, lambda day: number_of(day) in values)]
    if text != "*" and dice.random() < 0.4:
        if dice.random() < 0.5:
            parts, values = [], set()
        parts += [draw_special(dice) for _ in range(dice.choice([1, 1, 2]))]
        dice.shuffle(parts)
    tests = [test for _, test in parts] if len(values) <= high - low else []
    return ",".join(text for text, _ in parts), tests


class Expression:
    def __init__(self, dice):
        minute, self.minutes = draw_field(dice, 0, 59, any_share=0.1)
        hour, self.hours = draw_field(dice, 0, 23, any_share=0.2)
        if hour != "*" and dice.random() < 0.5:  # These are the hours in which clocks change.
            night = dice.choice([23, 0, 1, 2, 3])
            hour, self.hours = f"{hour},{night}", self.hours | {night}
        day, by_day = draw_days(dice, 1, 31, None, lambda day: day.day, draw_special_day)
        month, self.months = draw_field(dice, 1, 12, MONTHS, any_share=0.6)
        weekday, by_weekday = draw_days(
            dice, 0, 6, WEEKDAYS, lambda day: day.isoweekday() % 7, draw_special_weekday
        )
        self.text = " ".join([minute, hour, day, month, weekday])
        self.day_tests = by_day + by_weekday
        self.names_date = cache(self._names_date)

    def _names_date(self, day):
        if day.month not in self.months:
            return False
        return not self.day_tests or any(test(day) for test in self.day_tests)

    def names(self, reading):
        is_time = reading.minute in self.minutes and reading.hour in self.hours
        return is_time and self.names_date(reading.date())


def minutes_around(zone, day, days):
    """Each minute: its instant, what the clocks show, and the readings that are reached by it."""
    start = datetime.fromisoformat(day).replace(tzinfo=UTC) - timedelta(days=2)
    reached = start.astimezone(zone).replace(tzinfo=None)
    minutes = []
    for number in range(1, days * 1440):
        instant = start + number * MINUTE
        reading = instant.astimezone(zone).replace(tzinfo=None, fold=0)
        new = []
        while reached < reading:
            reached += MINUTE
            new.append(reached)
        minutes.append((instant, reading, new))
    return minutes


def walk(expression, minutes):
    if len(expression.hours) == 24:
        return [instant for instant, reading, _ in minutes if expression.names(reading)]
    return [instant for instant, _, new in minutes if any(map(expression.names, new))]


def check(dice, zone, minutes):
    """Returns how many slots were compared."""
    expression = Expression(dice)
    try:
        schedule = Schedule.parse(expression.text, zone)
    except EnsoError:
        years = (datetime(2024, 1, 1) + timedelta(days=n) for n in range(28 * 366))
        assert not any(expression.names_date(day.date()) for day in years), expression.text
        return 0
    slots = walk(expression, minutes)
    first, last = minutes[0][0], minutes[-1][0]
    changes = [instant for instant, _, new in minutes if len(new) != 1]
    starts = [dice.choice(minutes)[0] for _ in range(4)]
    starts += [dice.choice(changes) + dice.randint(-90, 60) * MINUTE for _ in range(3)]
    compared = 0
    for start in [first, *starts, *slots[-1:]]:
        start += timedelta(seconds=dice.choice([0, 1, 59]))
        where = f"{expression.text} in {zone} after {start.astimezone(zone)}"
        expected = [slot for slot in slots if slot > start][:4]
        found = [slot for slot in schedule.upcoming(start, 4) if slot <= last]
        assert found == expected, where
        passed = [slot for slot in slots if first < slot <= start]
        assert schedule.latest(first, start) == (passed[-1] if passed else None), where
        compared += len(expected)
    return compared


def check_many(name, day, expressions, days):
    zone = ZoneInfo(name)
    minutes = minutes_around(zone, day, days)
    seeds = (f"{name} {day} {days} {number}" for number in range(expressions))
    assert sum(check(random.Random(seed), zone, minutes) for seed in seeds) > expressions


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_slots_around_a_clock_change_are_those_of_a_walk(zone, day):
    check_many(zone, day, expressions=10, days=4)


@pytest.mark.slow
@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_slots_over_two_months_are_those_of_a_walk(zone, day):
    check_many(zone, day, expressions=15, days=62)
