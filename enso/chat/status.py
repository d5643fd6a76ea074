"""The live status message of a turn."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress

import trio

from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.redact import hide_secrets
from enso.core.text import duration, one_line
from enso.providers.model import Event, Retrying, Said, ToolUsed, Working
from enso.providers.transcript import MAX_NARRATION
from enso.transports.base import Button, Transport

APPEARS_AFTER = 1.0
EDIT_EVERY = 3.0
IDLE_EDIT_EVERY = 15.0
log = logging.getLogger(__name__)


class Status:
    """Shows what a turn is doing. It is a courtesy, so its failures never reach the turn."""

    def __init__(
        self,
        transport: Transport,
        place: Place,
        header: str,
        buttons: Sequence[Button],
        is_asking: Callable[[], bool],
    ) -> None:
        self._transport = transport
        self._place = place
        self._buttons = buttons
        self._is_asking = is_asking
        self._narration = ""
        self.header = header
        self.activity = "Starting"
        self._over = trio.Event()

    def on_event(self, event: Event) -> None:
        match event:
            case ToolUsed(name, detail):
                self.activity = one_line(hide_secrets(f"{name}: {detail}" if detail else name), 120)
            case Said(text, summary=False):
                self._narration = one_line(hide_secrets(text), MAX_NARRATION)
            case Working():
                self.activity = "Thinking"
            case Retrying(kind, attempt):
                self.activity = f"Retrying ({kind.replace('_', ' ')}, attempt {attempt})"

    def end(self) -> None:
        self._over.set()

    async def show(self) -> None:
        """Keep the message current until `end`, then remove it."""
        began = trio.current_time()
        note = None
        shown = None
        shown_at = began
        try:
            while await self._lasts(EDIT_EVERY if shown else APPEARS_AFTER):
                at = trio.current_time()
                activity = self._describe()
                if note and shown == activity and at - shown_at < IDLE_EDIT_EVERY:
                    continue
                shown = activity
                shown_at = at
                text = f"{self.header} · {duration(at - began)}\n{shown}"
                try:
                    if note is None:
                        note = await self._transport.post_note(self._place, text, self._buttons)
                    else:
                        await self._transport.edit_note(self._place, note, text, self._buttons)
                except Exception as error:
                    log.debug("The status message was skipped: %s", error)
        finally:
            if note is not None:
                with trio.move_on_after(3, shield=True), suppress(EnsoError):
                    await self._transport.delete_note(self._place, note)

    def _describe(self) -> str:
        if self._is_asking():
            activity = "Waiting for your approval"
        else:
            activity = self.activity
        return f"{self._narration}\n{activity}".strip()

    async def _lasts(self, seconds: float) -> bool:
        with trio.move_on_after(seconds):
            await self._over.wait()
        return not self._over.is_set()
