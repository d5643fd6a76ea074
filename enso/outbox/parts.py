"""Cutting a queued message into the parts that are sent. The same row gives the same parts."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from attrs import frozen

from enso.core.files import write_atomic
from enso.home.paths import Home
from enso.outbox import files
from enso.outbox.model import Outgoing
from enso.transports.base import Button, Transport

MAX_PARTS = 8
NOTE_SIZE = 2600  # Leaves room for the verdict in the smallest note that a platform takes.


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
    parts = transport.render(row.text)
    # One that is past its opening already was begun by a release that sent every part.
    if len(parts) <= MAX_PARTS or not transport.max_upload or len(row.receipts) > 1:
        return parts
    whole = files.overflow_path(home, row.id)
    write_atomic(whole, row.text, 0o600)
    caption = f"That was only the opening. All {len(row.text):,} characters are in this file."
    return [parts[0], *transport.render_file(whole, caption)]


def question_pieces(text: str, transport: Transport) -> list[str]:
    if transport.name == "terminal":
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
