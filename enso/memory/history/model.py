"""What every format is read into, and the readers of what the formats have in common.

None of the formats is documented by its maker, and all of them change. So a reader takes the fields
that it knows, and treats a field of an unexpected type as absent.
"""

from collections.abc import Mapping
from datetime import UTC, datetime

from attrs import Factory, frozen

from enso.core.errors import EnsoError
from enso.core.loose_json import as_list, as_record, as_text
from enso.core.times import from_ms, parse_instant, to_ms
from enso.memory.model import Role

OWNER = "Owner"
# In Unix time, a number above this is a date in milliseconds, since in seconds it is past 5000.
_MOST_SECONDS = 10**11
_LAST_MS = to_ms(datetime(9000, 1, 1, tzinfo=UTC))


@frozen
class Said:
    """One message. `id` is the export's own, and `at` is None if the export has no time for it."""

    id: str
    role: Role
    sender: str
    at: datetime | None
    text: str


@frozen
class Transcript:
    """One conversation, oldest message first. If `left_out` gives a reason, it is not imported."""

    id: str
    said: list[Said] = Factory(list)
    began: datetime | None = None
    left_out: str = ""
    title: str = ""


def as_id(value: object) -> str:
    return str(value) if isinstance(value, str | int) else ""


def as_instant(value: object) -> datetime | None:
    """Read ISO 8601, which is UTC if it has no offset, or Unix time in seconds or milliseconds."""
    if isinstance(value, str):
        try:
            ms = float(value)
        except ValueError:
            return _iso_instant(value)
    elif isinstance(value, int | float):
        ms = value
    else:
        return None
    if ms < _MOST_SECONDS:
        ms *= 1000
    if not 0 < ms < _LAST_MS:
        return None
    return from_ms(round(ms))


def _iso_instant(text: str) -> datetime | None:
    try:
        instant = parse_instant(text[:64], UTC)
    except EnsoError:
        return None
    if not 0 < to_ms(instant) < _LAST_MS:
        return None
    return instant


def text_blocks(content: object) -> list[str]:
    """Return the prose of a message's content, without its thinking, tool calls and images."""
    if isinstance(content, str):
        return [content]
    blocks = map(as_record, as_list(content))
    return [as_text(block.get("text")) for block in blocks if block.get("type") == "text"]


def paragraphs(texts: list[str]) -> str:
    return "\n\n".join(text.strip() for text in texts if text.strip())


def branch(parents: Mapping[str, str], leaf: str) -> list[str]:
    """Return the ids from the root of a tree down to `leaf`. A loop ends the walk."""
    path: dict[str, None] = {}
    id = leaf
    while id in parents and id not in path:
        path[id] = None
        id = parents[id]
    return list(reversed(path))
