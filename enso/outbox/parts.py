"""Cutting a queued message into the parts that are sent. The same row gives the same parts."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attrs import frozen

from enso.core.files import write_atomic
from enso.core.place import TERMINAL
from enso.core.text import one_line
from enso.home.paths import Home
from enso.outbox import files
from enso.outbox.model import Outgoing
from enso.transports.base import Button, Transport

MAX_PARTS = 8
MAX_FORMATTED = 64_000  # Characters, about twice what that many parts hold on any platform.
OPENING = 16_000  # So many are ample for the first part.
NOTE_SIZE = 2600  # Leaves room for a hint in the smallest note that a platform takes.
MAX_WITH_BUTTONS = 2000  # Characters. A longer message is followed by a short one that has them.
MAX_VERDICT = 300
MAX_SETTLED = 160
FOLLOWER = "For the message above:"


@frozen
class Note:
    """A part that is plain text, so that it shows a command exactly and can be edited later."""

    text: str
    buttons: list[Button]


def parts_of(row: Outgoing, transport: Transport, home: Home) -> list[Any]:
    if row.kind == "question":
        *earlier, last = question_pieces(row.text, transport)
        continued = [Note(f"{piece}\n(continued below)", []) for piece in earlier]
        return [*continued, Note(last, row.buttons or [])]
    if row.file:
        return transport.render_file(Path(row.file), row.text)
    if not row.buttons:
        return _text_parts(row, transport, home)
    if not transport.has_buttons:
        return transport.render(f"{row.text}\n\n{_how_to_press(row, transport)}")
    if _carries_its_buttons(row, transport):
        return transport.render(row.text)
    return [*_text_parts(row, transport, home), *transport.render(FOLLOWER)]


def decided_part(row: Outgoing, transport: Transport) -> Any:
    """The part that had a message's buttons, which is its last, with the verdict added."""
    text = FOLLOWER
    if _carries_its_buttons(row, transport):
        text = row.text
    parts = transport.render(f"{text}\n\n{row.verdict}")
    if len(parts) > 1:
        parts = transport.render(text)
    return parts[0]


def _carries_its_buttons(row: Outgoing, transport: Transport) -> bool:
    return len(row.text) <= MAX_WITH_BUTTONS and len(transport.render(row.text)) == 1


def _how_to_press(row: Outgoing, transport: Transport) -> str:
    command = f"{transport.command_prefixes[0]}press {row.id}"
    return " · ".join(f"`{command} {button.label}`" for button in row.buttons or ())


def _text_parts(row: Outgoing, transport: Transport, home: Home) -> list[Any]:
    # One that is past its opening already was begun by a release that sent every part.
    if not transport.max_upload or len(row.receipts) > 1:
        return transport.render(row.text)
    if len(row.text) > MAX_FORMATTED:
        parts = transport.render(row.text.lstrip()[:OPENING])
    else:
        parts = transport.render(row.text)
        if len(parts) <= MAX_PARTS:
            return parts
    whole = files.overflow_path(home, row.id)
    write_atomic(whole, row.text, 0o600)
    caption = f"That was only the opening. All {len(row.text):,} characters are in this file."
    return [*parts[:1], *transport.render_file(whole, caption)]


def settled_question(row: Outgoing) -> str:
    """The one line that a question shrinks to: what was asked, and its verdict."""
    asked, _, details = row.text.partition("\n\n")
    if re.search(r"\bthis\b", asked):  # It says nothing without what it points at.
        asked += " " + one_line(details.partition("\n\n")[0], MAX_SETTLED // 2)
    return f"{one_line(asked, MAX_SETTLED)} · {one_line(row.verdict or '', MAX_VERDICT)}"


def question_pieces(text: str, transport: Transport) -> list[str]:
    if transport.name == TERMINAL:
        return [text]
    return list(note_pieces(text))


def note_pieces(text: str) -> Iterator[str]:
    """The text in notes that fit, however a platform escapes and counts it."""
    start = 0
    size = 0
    for position, char in enumerate(text):
        weight = 5 if char in "&<>" else 1 + (ord(char) > 0xFFFF)
        size += weight
        if size > NOTE_SIZE:
            yield text[start:position]
            start = position
            size = weight
    yield text[start:]
