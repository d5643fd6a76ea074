"""A message from Enso."""

from datetime import datetime

from attrs import frozen

from enso.core.place import Place
from enso.transports.base import Button


@frozen
class Outgoing:
    """Being delivered to the person is separate from being read by the next turn."""

    id: int
    place: Place
    kind: str
    text: str
    source: str
    state: str
    receipts: list[str]
    error: str | None
    unread: bool
    created_at: datetime
    file: str | None = None
    turn_id: int | None = None
    buttons: list[Button] | None = None  # A question's, until they have been taken away.
    verdict: str | None = None  # What became of a question.


@frozen
class MessageQueued:
    chat: str


@frozen
class QuestionChanged:
    """A question has been delivered or decided, so its buttons may be due to go."""
