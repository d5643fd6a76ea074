"""Times and other people's words, as short messages show them."""

import re
from datetime import datetime, tzinfo

from enso.core.text import as_code
from enso.core.times import now

# An underscore inside a word means nothing in Markdown, so names keep theirs.
_MARKUP = re.compile(r"[\\`*\[<~]|(?<![^\W_])_|_(?![^\W_])")
_SERVED_TOOL = re.compile(r"(?:mcp__)?([\w-]+?)(?:__|\.)([\w-]+)")


def when(instant: datetime, zone: tzinfo) -> str:
    """An instant in as few words as are clear today: `09:00`, or `Mon 8 Mar 09:00`."""
    local = instant.astimezone(zone)
    today = now().astimezone(zone).date()
    if local.date() == today:
        return f"{local:%H:%M}"
    if local.year == today.year:
        return f"{local:%a} {local.day} {local:%b %H:%M}"
    return f"{local:%a} {local.day} {local:%b %Y %H:%M}"


def tool_in_words(id: str) -> str:
    """A tool as a person would name it: "List unread, in mail" for `mcp__mail__list_unread`."""
    found = _SERVED_TOOL.fullmatch(id)
    server, name = found.groups() if found else ("", id)
    if not re.fullmatch(r"[\w-]+", name):  # It is a title already.
        return id
    words = " ".join(re.split(r"[_-]+", name)).strip() or name
    if words != id:
        words = words[:1].upper() + words[1:]
    if server in ("", "enso"):
        return words
    return f"{words}, in {server}"


def as_text(line: str) -> str:
    """Markdown that shows these words as they are: as code, if any of them could be markup."""
    if _MARKUP.search(line):
        return as_code(line)
    return line
