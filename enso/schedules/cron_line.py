"""Cron lines, as the readings of a wall clock that they name."""

import heapq
import re
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache

from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.times import MONTHS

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


@frozen
class CronLine:
    """`text` has each field as a plain list, which is the form that croniter reads rightly."""

    text: str
    warnings: tuple[str, ...]
    misreading: str  # A warning that is so surely a mistake that a new line is refused for it.

    @property
    def names_every_hour(self) -> bool:
        return self.text.split()[1] == "*"

    def readings(self, after: datetime) -> Iterator[datetime]:
        """The readings later than `after`, in order. One that two alternatives name comes twice."""
        return heapq.merge(*(_walk(each, after) for each in _alternatives(self.text)))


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
def parse_cron(text: str) -> CronLine:
    text = text.lower()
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
    misreading = _misreading(fields)
    warnings = [*_surprises(fields, cron.split()), misreading]
    return CronLine(cron, tuple(filter(None, warnings)), misreading)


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


def _misreading(typed: list[str]) -> str:
    """What is wrong with a step that is meant as "every other", which cron cannot count."""
    for field, unit, within, frequency, span in (
        (typed[4], "week", "the days of each week", "WEEKLY", "1-5/2"),
        (typed[2], "day", "from the start of each month", "DAILY", "1-31/2"),
    ):
        step = re.search(r"(?:^|,)[^-,]+/(\d+)", field)
        if step and int(step[1]) > 1:
            return (
                f"{field} does not mean every {step[1]} {unit}s, as cron counts {within}; use "
                f"--repeat 'FREQ={frequency};INTERVAL={step[1]}' with --at for the first time, "
                f"or a range like {span} if you do mean that"
            )
    return ""
