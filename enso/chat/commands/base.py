"""Declaring a chat command. The declaration is all that the help, the menus and the inbox know.

Most are plain functions, which run inside the transaction that stores their message. So a command
is recorded, carried out and answered together or not at all, and a `restart` that the platform
delivers again does nothing.

One that must wait, as for Git or a provider, is an async function. Its message is stored first. It
then does its waiting and returns a `Result`, which is applied and answered in one transaction. An
`EnsoError` that it raises becomes the reply.
"""

import inspect
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, TypeVar

import apsw
from attrs import evolve, field, frozen

from enso.chat.model import ChatTurn
from enso.config.model import Config
from enso.engine import Env
from enso.outbox.model import Offer


@frozen
class Result:
    text: str | Offer
    change: Callable[[apsw.Connection], object] | None = None
    file: Path | None = None  # The text is its caption.


Quick = Callable[[apsw.Connection, ChatTurn, Config], str | Offer]  # Returns the reply.
Slow = Callable[[Env, ChatTurn], Awaitable[Result]]
Handler = TypeVar("Handler", Quick, Slow)


@frozen(kw_only=True)
class Command:
    """Decorate a handler with one of these, in any module of this package, to add a command."""

    name: str = field(kw_only=False)
    summary: str = field(kw_only=False)
    takes_words: bool = False  # If not, a message with words after the name is for the agent.
    max_words: int | None = None  # With more, as in `think about it`, it is for the agent too.
    for_guests: bool = False  # Whether it concerns only their own conversation and workspace.
    # A slow command runs even during a turn, and again after a restart, so its waiting must only
    # read. With this it waits in the conversation's queue instead.
    in_order: bool = False
    is_urgent: bool = False  # Whether it overtakes the commands that wait in the queue.
    aliases: tuple[str, ...] = ()
    listed_as: str | None = ""  # Its name in a platform's menu, if another. None leaves it out.
    quick: Quick | None = None
    slow: Slow | None = None

    def takes(self, words: str) -> bool:
        """Whether its name followed by these words is this command."""
        if not self.takes_words:
            return not words
        return self.max_words is None or len(words.split()) <= self.max_words

    def __call__(self, handler: Handler) -> Handler:
        kind = "slow" if inspect.iscoroutinefunction(handler) else "quick"
        given: dict[str, Any] = {kind: handler}
        DECLARED[self.name] = evolve(self, **given)
        return handler


DECLARED: dict[str, Command] = {}


def words_of(turn: ChatTurn) -> str:
    """What follows the command's name."""
    return "".join(turn.message.text.split(maxsplit=1)[1:]).strip()


def prefix_of(turn: ChatTurn) -> str:
    """The character with which this person starts a command."""
    return turn.message.text.lstrip()[0]
