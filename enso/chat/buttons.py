"""The buttons that can be pressed just now. They live in memory, so a restart retires them."""

import os
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager

from enso.core.place import Origin
from enso.transports.base import Button, Press

Action = Callable[[], Awaitable[str]]


class Buttons:
    def __init__(self) -> None:
        self._offered: dict[str, tuple[Origin, Action]] = {}

    @contextmanager
    def offer(self, owner: Origin, **actions: Action) -> Iterator[list[Button]]:
        """Buttons, by label, that `owner` may press during the block."""
        buttons = [Button(label, os.urandom(12).hex()) for label in actions]
        self._offered |= {button.data: (owner, actions[button.label]) for button in buttons}
        try:
            yield buttons
        finally:
            for button in buttons:
                del self._offered[button.data]

    async def press(self, press: Press) -> str:
        if press.data not in self._offered:
            return "That button is no longer active."
        owner, action = self._offered[press.data]
        if (press.origin.transport, press.origin.user_id) != (owner.transport, owner.user_id):
            return "Only the person who started this turn can use its buttons."
        return await action()
