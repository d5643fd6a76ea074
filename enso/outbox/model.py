"""A message from Enso."""

from datetime import datetime
from typing import Any

from attrs import Factory, frozen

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
    buttons: list[Button] | None = None  # Until they have been taken away.
    verdict: str | None = None  # What stands in their place once the message is decided.


@frozen
class Action:
    """A button, and the operation that a press performs. `args` must be plain JSON values."""

    label: str
    operation: str
    args: dict[str, Any] = Factory(dict)


@frozen
class Offer:
    """A message's Markdown together with its buttons. `enso.outbox.buttons` explains them.

    A new offer on the same `subject` withdraws the earlier one's buttons. Without a `user_id`,
    anyone who is allowed in the message's chat may press them.
    """

    text: str
    actions: list[Action]
    subject: str = ""
    user_id: str | None = None


@frozen
class MessageQueued:
    chat: str


@frozen
class ButtonPressed:
    data: str


@frozen
class ButtonsChanged:
    """A message with buttons has been delivered or decided, so they may be due to go."""


@frozen
class QuestionChanged:
    """A question has been delivered or decided, so its buttons may be due to go."""
