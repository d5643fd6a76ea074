"""Times and other people's words, as short messages show them."""

import re
from datetime import datetime, tzinfo

from enso.core.schedule import Schedule
from enso.core.text import as_code
from enso.core.times import now

MOST_COUNTED = 100
# An underscore inside a word means nothing in Markdown, so names keep theirs.
_MARKUP = re.compile(r"[\\`*\[<~]|(?<![^\W_])_|_(?![^\W_])")


def when(instant: datetime, zone: tzinfo) -> str:
    """An instant in as few words as are clear today: `09:00`, or `Mon 8 Mar 09:00`."""
    local = instant.astimezone(zone)
    today = now().astimezone(zone).date()
    if local.date() == today:
        return f"{local:%H:%M}"
    if local.year == today.year:
        return f"{local:%a} {local.day} {local:%b %H:%M}"
    return f"{local:%a} {local.day} {local:%b %Y %H:%M}"


def as_text(line: str) -> str:
    """Markdown that shows these words as they are: as code, if any of them could be markup."""
    if _MARKUP.search(line):
        return as_code(line)
    return line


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
