"""What every protocol supplies. A protocol reads and writes messages, and starts no process."""

import json
import logging
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import trio
from attrs import Factory, frozen

from enso.core import processes
from enso.providers.base import Command, Launch, Provider
from enso.providers.model import Decision, Event, ToolCall

Message = dict[str, Any]
OnDecision = Callable[[Decision], None]
# What reading a message of an unexpected shape can raise.
MISSHAPEN = (ValueError, TypeError, LookupError, AttributeError, RecursionError)
log = logging.getLogger(__name__)


class UnsupportedFlag(Exception):
    """One of the user's flags would lose its meaning, so the CLI must run once per turn."""


def _ignore(event: Event) -> None:
    """Nobody is listening."""


def _deny(call: ToolCall, answer: OnDecision) -> None:
    answer(Decision(False, "The turn has ended, so nobody can be asked. Say what you need."))


@frozen
class TurnListener:
    """Receives a turn's events and answers its permission requests.

    By default, as between turns, events are dropped and requests are denied.
    """

    tell: Callable[[Event], None] = _ignore
    ask: Callable[[ToolCall, OnDecision], None] = _deny
    underway: trio.Event = Factory(trio.Event)  # Set once the CLI has the prompt.


class Protocol(ABC):
    """Enso's side of the conversation with one process."""

    command: Command
    takes_more_turns = True
    can_assign_session = False  # Whether it passes on the id that Enso chose for a new session.

    def __init__(self, provider: Provider, launch: Launch) -> None:
        self.provider = provider
        self.launch = launch
        self.listener = TurnListener()
        self.lines_heard = 0
        self.stdin, self.outgoing = trio.open_memory_channel[str](math.inf)

    def write(self, message: Message) -> None:
        self.stdin.send_nowait(json.dumps(message, ensure_ascii=False) + "\n")

    async def read(self, stdout: trio.abc.ReceiveStream) -> None:
        """Hear each JSON line. CLIs print banners and change shapes, and neither ends a turn."""
        async for line in processes.lines(stdout):
            self.lines_heard += 1
            try:
                if line.lstrip().startswith(b"{"):
                    self.hear(json.loads(line))
            except MISSHAPEN:
                log.debug("Unreadable line from %s: %r", self.provider.name, line[:200])

    @abstractmethod
    def hear(self, message: Message) -> None:
        """Handle what the CLI wrote. Unknown messages are ignored, and unknown requests refused."""

    @abstractmethod
    async def take_turn(self, prompt: str) -> None:
        """Send the prompt and return with the CLI's result. The first turn opens the session."""

    async def steer(self, text: str) -> bool:
        """Add to the turn that is underway. False if the CLI did not take it."""
        return False

    async def interrupt(self) -> None:  # noqa: B027
        """Let the CLI wind up a cancelled turn. Its process is ended straight afterwards."""


def parse_flags(args: list[str], known: Mapping[str, bool]) -> Iterator[tuple[str, str]]:
    """Each flag with its value. `known` says of each flag that is understood whether it has one."""
    words = iter(args)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag not in known:
            raise UnsupportedFlag(flag)
        if known[flag] and not equals:
            value = next(words, "")
        yield flag, value
