"""Chat commands that cannot run inside a transaction, as they wait for Git or a provider.

The message is stored first. The command then does its waiting and returns a `Result`, which is
applied and answered in one transaction. An `EnsoError` that it raises becomes the reply.
"""

from collections.abc import Awaitable, Callable
from pathlib import Path

import apsw
from attrs import frozen

from enso.chat.model import ChatTurn
from enso.engine import Env
from enso.outbox.model import Offer


@frozen
class Result:
    text: str | Offer
    change: Callable[[apsw.Connection], object] | None = None
    file: Path | None = None  # The text is its caption.


Work = Callable[[Env, ChatTurn], Awaitable[Result]]


@frozen
class AtOnce:
    """Runs even during a turn. It runs again after a restart, so its waiting must only read."""

    work: Work


@frozen
class InOrder:
    """Waits in the conversation's queue, so it never overlaps a turn."""

    work: Work


def words_of(turn: ChatTurn) -> str:
    """What follows the command's name."""
    return "".join(turn.message.text.split(maxsplit=1)[1:]).strip()


def prefix_of(turn: ChatTurn) -> str:
    """The character with which this person starts a command."""
    return turn.message.text.lstrip()[0]
