"""Schedules, for jobs and beats: a cron line or a recurrence rule, in a zone.

croniter and dateutil only ever see wall-clock readings without a zone. Turning those into instants
is done here, because that is where daylight saving makes them fire twice. Every instant returned
is UTC.
"""

from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache

from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.times import now
from enso.core.wording import when
from enso.schedules.cron_line import CronLine, parse_cron
from enso.schedules.rule import Rule, is_rule, parse_rule
from enso.schedules.starts import started
from enso.schedules.words import cron_in_words, rule_in_words

_MINUTE = timedelta(minutes=1)
MOST_COUNTED = 100
UPCOMING = 3
# Later than any real instant, so that comparisons need no case for a schedule that has ended.
NEVER = datetime(9999, 1, 1, tzinfo=UTC)


@frozen
class Schedule:
    """A schedule that names every hour follows real time; any other follows the wall clock.

    On the wall clock, a skipped time comes once, as the gap ends, and a repeated one comes once.
    """

    pattern: CronLine | Rule
    zone: tzinfo

    @classmethod
    def parse(cls, text: str, zone: tzinfo) -> "Schedule":
        """Read a stored schedule. What is newly given goes through `new_schedule` first."""
        text = " ".join(text.split())
        if is_rule(text):
            return cls(parse_rule(text, zone), zone)
        return cls(parse_cron(text), zone)

    @property
    def text(self) -> str:
        """One spelling for all the ways to write it."""
        return self.pattern.text

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.pattern.warnings

    @property
    def words(self) -> str:
        """As in `every weekday at 7:30`."""
        if isinstance(self.pattern, Rule):
            return rule_in_words(self.pattern)
        return cron_in_words(self.pattern)

    def after(self, instant: datetime) -> datetime:
        """The first slot later than `instant`, or `NEVER` once a rule has ended."""
        return _after(self, instant.astimezone(UTC).replace(second=0, microsecond=0))

    def _find(self, instant: datetime) -> datetime:
        if instant >= NEVER:
            return NEVER
        # Shortly before the clocks go back, readings that have passed are still to come.
        offset = min(self._offset(instant), self._offset(instant + timedelta(hours=3)))
        later: list[datetime] = []
        for reading in self.pattern.readings(instant.replace(tzinfo=None) + offset):
            slots = self._slots(reading)
            later += (slot for slot in slots if slot > instant)
            if slots and slots[0] > instant:
                break
        return min(later, default=NEVER)

    def upcoming(self, instant: datetime, count: int = UPCOMING) -> list[datetime]:
        """The next slots after `instant`, of which a rule that ends may have fewer or none."""
        slots: list[datetime] = []
        while len(slots) < count and (instant := self.after(instant)) < NEVER:
            slots.append(instant)
        return slots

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
        if self.pattern.names_every_hour:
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


def new_schedule(given: str, at: str | None, zone: tzinfo) -> str:
    """Check a newly given cron line or rule, and return the text to store.

    A rule is counted from `at`, which the text then holds as a reading of the wall clock.
    """
    text = " ".join(given.split())
    if is_rule(text):
        text = started(text, at, zone)
    schedule = Schedule.parse(text, zone)
    if isinstance(schedule.pattern, Rule):
        if schedule.after(now()) == NEVER:
            raise EnsoError(f"The rule has ended already: it is {schedule.words}.")
    elif schedule.pattern.misreading:
        raise EnsoError(f"{schedule.pattern.misreading}.")
    elif at:
        raise EnsoError(
            "A cron line has no start, so it takes no `at`.",
            hint="Leave that out, or repeat by a rule such as FREQ=DAILY.",
        )
    return text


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
