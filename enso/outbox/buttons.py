"""The buttons that can be pressed just now. They live in memory, so a restart retires them."""

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager

from attrs import frozen

from enso.core.place import Origin, Place
from enso.transports.base import Button, Press

Action = Callable[[], Awaitable[str]]


@frozen
class Addressee:
    """Whom buttons are for: one person or, with no `user_id`, anyone who is allowed in the chat."""

    place: Place
    user_id: str | None = None

    def includes(self, origin: Origin) -> bool:
        if self.user_id is None:
            return origin.is_in_chat_of(self.place)
        return (origin.transport, origin.user_id) == (self.place.transport, self.user_id)


class Buttons:
    def __init__(self) -> None:
        self._offered: dict[str, tuple[Addressee, Action]] = {}

    @contextmanager
    def offer(self, to: Addressee, actions: Mapping[str, Action]) -> Iterator[list[Button]]:
        """Buttons, by label, that may be pressed during the block."""
        buttons = [Button(label, os.urandom(12).hex()) for label in actions]
        for button in buttons:
            self._offered[button.data] = (to, actions[button.label])
        try:
            yield buttons
        finally:
            for button in buttons:
                del self._offered[button.data]

    async def press(self, press: Press) -> str:
        if press.data not in self._offered:
            return "That button is no longer active."
        to, action = self._offered[press.data]
        if not to.includes(press.origin):
            return "Only the person who started this turn can use its buttons."
        return await action()
