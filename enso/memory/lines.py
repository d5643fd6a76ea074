"""Messages as JSON Lines, for import and export."""

import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from datetime import UTC, datetime, tzinfo
from itertools import count
from typing import BinaryIO

from attrs import asdict, fields_dict, frozen

from enso.core.documents import structure
from enso.core.errors import MAX_INPUT, EnsoError, Invalid, check_size
from enso.core.files import decode, sha256
from enso.core.place import TERMINAL, Place
from enso.core.times import from_ms, parse_instant, to_ms
from enso.home.paths import check_workspace_name
from enso.memory.model import Message, NewMessage, Role
from enso.transports.catalog import PLATFORMS

MAX_LINE = 8 * MAX_INPUT  # Room for a 1 MiB text however JSON escapes it.
MAX_LABEL = 512
_YEARS = range(to_ms(datetime(1900, 1, 1, tzinfo=UTC)), to_ms(datetime(9000, 1, 1, tzinfo=UTC)))


@frozen
class _Line:
    conversation: str
    sender: str
    text: str
    at: str
    workspace: str = ""
    external_id: str = ""
    transport: str = ""
    channel: str = ""
    role: Role = "user"


_KEYS = fields_dict(_Line)


def write(message: Message) -> str:
    line = asdict(message) | {"at": message.at.isoformat(timespec="milliseconds")}
    del line["id"]
    return json.dumps(line, ensure_ascii=False) + "\n"


def numbered(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank, with its number."""
    for number in count(1):
        line = file.readline(MAX_LINE + 1)
        if not line:
            return
        if len(line) > MAX_LINE:
            raise EnsoError(f"Line {number} is over the limit of {MAX_LINE:,} bytes.")
        if line.removeprefix(BOM_UTF8).strip():
            yield number, line


def read(data: bytes, workspace: str, zone: tzinfo) -> NewMessage:
    """Parse one line. `workspace` and `zone` apply where it names none; other keys are ignored."""
    line = _structured(decode(data, "it"))
    check_size("its text", len(line.text.encode()))
    for name in ("conversation", "sender", "external_id", "transport", "channel"):
        check_size(f"its {name}", len(getattr(line, name)), MAX_LABEL)
    if not line.conversation.strip():
        raise EnsoError("conversation: is empty")
    at = _instant(line.at, zone)
    place = _place(line.conversation)
    return NewMessage(
        check_workspace_name(line.workspace or workspace),
        line.conversation,
        line.external_id or sha256(f"{to_ms(at)} {line.sender} {line.text}")[:16],
        (line.transport or place.transport).lower(),
        line.channel or place.channel,
        line.sender,
        line.role,
        at,
        line.text,
    )


def _structured(text: str) -> _Line:
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict):
        raise EnsoError("expected one whole JSON object on each line")
    given = {key.strip().lower(): value for key, value in found.items() if value is not None}
    for key, value in given.items():  # Data frames write 7 as 7.0.
        if isinstance(value, float) and (key == "at" or value.is_integer()):
            given[key] = f"{value:.0f}"
    try:
        return structure({key: given[key] for key in given.keys() & _KEYS}, _Line, "")
    except Invalid as error:
        raise EnsoError("; ".join(error.problems)) from None


def _instant(text: str, zone: tzinfo) -> datetime:
    if not re.fullmatch(r"-?[0-9]{1,30}", text.strip()):
        ms = to_ms(parse_instant(text[:64], zone))
    elif 10**9 <= (ms := int(text)) < 10**10:
        raise EnsoError(f"at: {ms} looks like seconds; write milliseconds, {ms}000")
    if ms not in _YEARS:
        raise EnsoError(f"at: {text} is not between the years 1900 and 9000")
    return from_ms(ms)


def _place(conversation: str) -> Place:
    transport, _, rest = conversation.partition(":")
    if transport in (*PLATFORMS, TERMINAL) and rest:
        return Place.parse(conversation)
    return Place("", "")
