"""The terminal: each `enso chat` listens through the control socket."""

import os
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager

import trio

from enso.core.place import TERMINAL, Place
from enso.transports.base import PLAIN, Button, Health, Inbox, NobodyThere, Options, Transport

Listener = Callable[[dict[str, object]], Awaitable[None]]  # Raises NobodyThere to decline.
_PATIENCE = 10.0  # Seconds before a suspended terminal counts as absent.


class Terminal(Transport):
    name = TERMINAL
    command_prefixes = "/!"

    def __init__(self) -> None:
        self.health = Health(True, "through the control socket")
        self._listeners: dict[str, list[Listener]] = {}

    @contextmanager
    def listening(self, workspace: str, listener: Listener) -> Iterator[None]:
        self._listeners.setdefault(workspace, []).append(listener)
        try:
            yield
        finally:
            self._listeners[workspace].remove(listener)

    async def receive(self, inbox: Inbox) -> None:
        await trio.sleep_forever()  # Its messages arrive as operations.

    def render(self, markdown: str) -> list[str]:
        return [markdown]

    async def send(self, place: Place, part: str, key: str = "", options: Options = PLAIN) -> str:
        await self._show(place, {"kind": "message", "text": part})
        return _new_id()

    async def post_note(self, place: Place, text: str, buttons: Sequence[Button] = ()) -> str:
        note = _new_id()
        await self.edit_note(place, note, text, buttons)
        return note

    async def edit_note(
        self, place: Place, note: str, text: str, buttons: Sequence[Button] = ()
    ) -> None:
        await self._show(place, {"kind": "note", "id": note, "text": text, "buttons": buttons})

    async def delete_note(self, place: Place, note: str) -> None:
        await self.edit_note(place, note, "")

    async def _show(self, place: Place, event: dict[str, object]) -> None:
        shown = False
        for listener in list(self._listeners.get(place.channel, ())):
            with trio.move_on_after(_PATIENCE):
                try:
                    await listener(event)
                    shown = True
                except (trio.BrokenResourceError, trio.ClosedResourceError, NobodyThere):
                    continue
        if not shown:
            raise NobodyThere("No terminal is open on this workspace.")


def _new_id() -> str:
    """An id that no earlier service has used, since a terminal outlasts a restart."""
    return os.urandom(8).hex()
