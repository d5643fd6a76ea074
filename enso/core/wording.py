"""Times and other people's words, as short messages show them."""

import re
from datetime import datetime, tzinfo

from enso.core.text import as_code
from enso.core.times import now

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
