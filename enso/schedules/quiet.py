"""Quiet hours: a span of each day, by the wall clock of a zone."""

import re
from datetime import datetime, time, tzinfo

from attrs import frozen

from enso.core.errors import EnsoError

_TIME = r"\s*([0-9]{1,2})[:.]([0-5][0-9])\s*"
_SPAN = re.compile(rf"{_TIME}(?:[-\u2010-\u2014]|to){_TIME}", re.IGNORECASE)


@frozen
class QuietHours:
    """From `start` up to, but not including, `end`. It may reach over midnight."""

    start: time
    end: time

    @classmethod
    def parse(cls, text: str) -> "QuietHours":
        problem = EnsoError(f"{text[:80]!r} is not a span of the day; write it like 22:00-07:00")
        found = _SPAN.fullmatch(text)
        if not found:
            raise problem
        ends = []
        for hour, minute in (found.group(1, 2), found.group(3, 4)):
            if (int(hour), int(minute)) > (24, 0):
                raise problem
            ends.append(time(int(hour) % 24, int(minute)))
        start, end = ends
        if start == end:
            raise EnsoError(f"{text[:80]!r} starts and ends at the same time")
        return cls(start, end)

    def includes(self, instant: datetime, zone: tzinfo) -> bool:
        shown = instant.astimezone(zone).time()
        if self.start < self.end:
            return self.start <= shown < self.end
        return shown >= self.start or shown < self.end


def quiet_problems(text: str | None) -> list[str]:
    """What is wrong with the key `quiet_hours`. A blank one means that there are none."""
    try:
        if text:
            QuietHours.parse(text)
    except EnsoError as error:
        return [f"quiet_hours: {error}"]
    return []
