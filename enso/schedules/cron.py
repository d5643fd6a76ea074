"""Cron schedules, for jobs and beats.

croniter only ever sees wall-clock readings without a zone. Turning those into instants is done
here, because that is where daylight saving makes it fire twice. Every instant returned is UTC.
"""

import heapq
import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.times import MONTHS
from enso.core.wording import when

_MINUTE = timedelta(minutes=1)
_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_DAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_NAMES = {name: n for n, name in enumerate(_DAYS)} | {name: n for n, name in enumerate(MONTHS, 1)}
_FIELDS = (("minute", 0, 59), ("hour", 0, 23), ("day", 1, 31), ("month", 1, 12), ("weekday", 0, 7))
_SPAN = re.compile(r"(?:[*?]|(\d{1,4})(?:-(\d{1,4}))?)(?:/(\d{1,4}))?")
_SPECIAL = {"day": r"l|(0?[1-9]|[12][0-9]|3[01])w", "weekday": r"[0-7]#[1-5]|l[0-7]"}
_EXAMPLE = "Write minute, hour, day, month and weekday, like 0 9 * * 1-5, or @daily."

MOST_COUNTED = 100


@frozen
class Schedule:
    """A schedule that names every hour follows real time; any other follows the wall clock.

    On the wall clock, a skipped time comes once, as the gap ends, and a repeated one comes once.
    """

    cron: str
    zone: tzinfo
    warnings: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str, zone: tzinfo) -> "Schedule":
        cron, warnings = _checked(" ".join(text.lower().split()))
        return cls(cron, zone, warnings)

    def after(self, instant: datetime) -> datetime:
        """The first slot later than `instant`."""
        return _after(self, instant.astimezone(UTC).replace(second=0, microsecond=0))

    def _find(self, instant: datetime) -> datetime:
        # Shortly before the clocks go back, readings that have passed are still to come.
        offset = min(self._offset(instant), self._offset(instant + timedelta(hours=3)))
        later: list[datetime] = []
        for reading in _readings(self.cron, instant.replace(tzinfo=None) + offset):
            slots = self._slots(reading)
            later += (slot for slot in slots if slot > instant)
            if slots and slots[0] > instant:
                break
        return min(later)

    def upcoming(self, instant: datetime, count: int) -> list[datetime]:
        return [instant := self.after(instant) for _ in range(count)]

    def latest(self, since: datetime, until: datetime) -> datetime | None:
        """The last slot later than `since` and no later than `until`."""
        slot = None
        bound = until
        # By halves, since a year's sleep holds half a million minutes.
        while (following := self.after(slot or since)) <= until:
            middle = following + (bound - following) / 2
            found = self.after(middle)
            if found <= until:
                slot = found
            else:
                slot = following
                bound = middle
        return slot

    def _slots(self, reading: datetime) -> list[datetime]:
        shown = self._shown_at(reading)
        if self.cron.split()[1] == "*":
            return shown
        while not shown:
            shown = self._shown_at(reading := reading + _MINUTE)
        return shown[:1]

    def _shown_at(self, reading: datetime) -> list[datetime]:
        """When the zone's clocks show this reading: once, twice or never."""
        both = {reading.replace(tzinfo=self.zone, fold=fold).astimezone(UTC) for fold in (0, 1)}
        return sorted(at for at in both if at.replace(tzinfo=None) + self._offset(at) == reading)

    def _offset(self, instant: datetime) -> timedelta:
        return instant.astimezone(self.zone).utcoffset() or timedelta()


# Listings and ticks ask the same few questions again and again.
_after = lru_cache(maxsize=256)(Schedule._find)


def _readings(cron: str, start: datetime) -> Iterator[datetime]:
    """The readings after `start`, in order. One that two alternatives name comes twice."""
    return heapq.merge(*(_walk(alternative, start) for alternative in _alternatives(cron)))


def _walk(cron: str, start: datetime) -> Iterator[datetime]:
    from croniter import croniter  # Slow to import, and a home may have no schedule.

    walker = croniter(cron, start)
    while True:
        yield walker.get_next(datetime)


@lru_cache(maxsize=256)
def _alternatives(cron: str) -> tuple[str, ...]:
    """Expressions that each name days in one way, and together name those of `cron`.

    croniter refuses or misreads L, W and # when any other day stands beside them, and gives up
    on a weekday that stands beside a date that never comes.
    """
    minute, hour, day, month, weekday = cron.split()
    pairs = [(days, "*") for days in _ways_of_naming(day)]
    pairs += [("*", weekdays) for weekdays in _ways_of_naming(weekday)]
    if not pairs:
        return (cron,)
    expressions = [f"{minute} {hour} {days} {month} {weekdays}" for days, weekdays in pairs]
    return tuple(filter(_ever_comes, expressions))


def _ways_of_naming(field: str) -> list[str]:
    """A day field's plain numbers as one list, and each of its special forms alone."""
    if field == "*":
        return []
    parts = field.split(",")
    ways = [part for part in parts if not part.isdecimal()]
    numbers = [part for part in parts if part.isdecimal()]
    if numbers:
        ways.append(",".join(numbers))
    return list(dict.fromkeys(ways))


def _ever_comes(cron: str) -> bool:
    try:
        next(_walk(cron, datetime(2024, 1, 1)))
    except ValueError:
        return False
    return True


@lru_cache(maxsize=256)
def _checked(text: str) -> tuple[str, tuple[str, ...]]:
    """The expression in a form that croniter reads rightly, and what may surprise its author."""
    fields = _ALIASES.get(text, text).split()
    if len(fields) != len(_FIELDS) or len(text) > 1000:
        if len(fields) in (6, 7):
            seconds = " Enso has no field for seconds or years."
        else:
            seconds = ""
        raise EnsoError(f"{text[:80]!r} is not five cron fields.{seconds}", hint=_EXAMPLE)
    cron = " ".join(_spelled_out(f, *kind) for f, kind in zip(fields, _FIELDS, strict=True))
    if not _alternatives(cron):
        raise EnsoError(f"{text!r} never runs.", hint="Check that its day exists in its month.")
    return cron, tuple(_surprises(fields, cron.split()))


def _spelled_out(field: str, name: str, low: int, high: int) -> str:
    """A field as a plain list of values: croniter takes the range 9-9 for every hour."""
    numeric = field
    for word in {"month": MONTHS, "weekday": _DAYS}.get(name, ()):
        numeric = re.sub(rf"(?<![0-9]){word}(?![0-9a-z])", str(_NAMES[word]), numeric)
    values: set[int] = set()
    special = []
    for part in numeric.split(","):
        if name in _SPECIAL and re.fullmatch(_SPECIAL[name], part):
            special.append(part)
        elif span := _span(part, low, high, is_weekday=name == "weekday"):
            values.update(value % 7 if name == "weekday" else value for value in span)
        else:
            raise EnsoError(f"{field!r} is not a {name} from {low} to {high}.", hint=_EXAMPLE)
    if len(values) == (7 if name == "weekday" else high - low + 1):
        return "*"
    return ",".join([*map(str, sorted(values)), *special])


def _span(part: str, low: int, high: int, *, is_weekday: bool) -> list[int]:
    """The values of `*`, `a` or `a-b`, each with an optional `/step`. Empty if it is invalid."""
    found = _SPAN.fullmatch(part)
    if not found:
        return []
    first = int(found[1] or low)
    step = int(found[3] or 1)
    last = int(found[2] or (found[1] if found[1] and not found[3] else high))
    if not (low <= first <= high and low <= last <= high and step):
        return []
    if first <= last:
        return list(range(first, last + 1, step))
    # It wraps, as in 22-2 or fri-mon. Sunday is both 7 and 0, and a step must count it once.
    if is_weekday:
        high = 6
    return [*range(first, high + 1), *range(low, last + 1)][::step]


def _surprises(typed: list[str], plain: list[str]) -> Iterator[str]:
    if plain[2] != "*" and plain[4] != "*":
        yield (
            "it runs on the given days of the month and also on the given weekdays; "
            "for the first Monday of a month, write 0 9 * * 1#1"
        )
    for index, (unit, size) in enumerate((("minute", 60), ("hour", 24))):
        step = re.fullmatch(r"\*/(\d+)", typed[index])
        if step and size % int(step[1]):
            yield (
                f"{typed[index]} does not mean every {step[1]} {unit}s, as the count starts again "
                f"each {'day' if index else 'hour'}: it runs at {unit} {plain[index]}"
            )


def slots_between(schedule: Schedule, first: datetime, last: datetime, zone: tzinfo) -> str:
    """The slots from `first` to `last`, as in `at 09:00` or `3 times, from 09:00 to 11:00`."""
    if first >= last:
        return f"at {when(last, zone)}"
    number = 1
    slot = schedule.after(first)
    while slot <= last and number <= MOST_COUNTED:
        number += 1
        slot = schedule.after(slot)
    times = f"{number} times"
    if number > MOST_COUNTED:
        times = f"over {MOST_COUNTED} times"
    return f"{times}, from {when(first, zone)} to {when(last, zone)}"
