"""What a live protocol supplies. A dialect reads and writes messages, and never sees a pipe."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import trio
from attrs import Factory, frozen

from enso.providers.base import Command, Launch, Provider
from enso.providers.model import Event, Question

Message = dict[str, Any]
Answer = Callable[[bool], None]


class Unsupported(Exception):
    """One of the user's flags would lose its meaning, so the CLI must run once per turn."""


@frozen
class Audience:
    """Whoever attends to the running turn. Between turns nobody hears, and the answer is no."""

    tell: Callable[[Event], None] = lambda event: None
    ask: Callable[[Question, Answer], None] = lambda question, answer: answer(False)
    underway: trio.Event = Factory(trio.Event)  # Set once the CLI has the prompt.


class Dialect(ABC):
    """One process's side of a conversation. The constructor may raise `Unsupported`."""

    command: Command

    def __init__(self, provider: Provider, launch: Launch) -> None:
        self.provider, self.launch = provider, launch
        self.audience = Audience()
        self._written, self.outgoing = trio.open_memory_channel[Message](math.inf)

    def write(self, message: Message) -> None:
        self._written.send_nowait(message)

    @abstractmethod
    async def take(self, prompt: str) -> None:
        """Run one turn, telling the audience its events. The first also opens the session."""

    @abstractmethod
    async def steer(self, text: str) -> bool:
        """Add to the turn that is underway. False if the CLI did not take it."""

    @abstractmethod
    def hear(self, message: Message) -> None:
        """Handle what the CLI wrote. Unknown messages are ignored, and unknown requests refused."""


def flags(args: list[str], known: Mapping[str, bool]) -> Iterator[tuple[str, str]]:
    """Each flag with its value. `known` says of each flag that is understood whether it has one."""
    words = iter(args)
    for word in words:
        flag, joined, value = word.partition("=")
        if flag not in known:
            raise Unsupported(flag)
        yield flag, next(words, "") if known[flag] and not joined else value


def question(tool: str, arguments: object) -> Question:
    """A call with all its arguments: text as it is, since an escaped script cannot be read."""
    if not isinstance(arguments, dict):
        return Question(tool, json.dumps(arguments, ensure_ascii=False))
    rest = {name: value for name, value in arguments.items() if value is not None}
    command = [rest.pop("command")] if isinstance(rest.get("command"), str) else []
    named = "\n".join(
        f"{name}: {value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)}"
        for name, value in rest.items()
    )
    return Question(tool, "\n\n".join(filter(None, [*command, named])))
