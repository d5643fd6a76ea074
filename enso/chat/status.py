"""The live status message of a turn."""

import logging
import string
from collections.abc import Callable, Sequence
from contextlib import suppress

import trio

from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.redact import hide_secrets
from enso.core.text import duration, one_line
from enso.core.wording import tool_in_words
from enso.providers.model import Consulting, Event, Retrying, Said, ToolUsed, Working, Writing
from enso.transports.base import Button, Transport

APPEARS_AFTER = 1.0
EDIT_EVERY = 3.0
WRITING_EDIT_EVERY = 1.5  # Slack allows little more than this, over all conversations.
IDLE_EDIT_EVERY = 15.0
MAX_SHOWN = 500  # Characters of the agent's words. The note must fit however they are escaped.
MAX_KEPT = 20_000  # Enough that a secret which reaches into those shown is still whole.
_WRITING = "Writing"
_ASCII_WORD = string.ascii_letters + string.digits + string.punctuation
log = logging.getLogger(__name__)


class StatusMessage:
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
        self._words = ""  # The agent's latest message, as far as it has come.
        self._is_mid_message = False
        self.header = header
        self.activity = "Starting"
        self._over = trio.Event()

    def on_event(self, event: Event) -> None:
        match event:
            case ToolUsed(id, detail):
                name = tool_in_words(id)
                self.activity = one_line(hide_secrets(f"{name}: {detail}" if detail else name), 120)
            case Said(text, summary=False):
                self._words = text[-MAX_KEPT:]
                self._is_mid_message = False
            case Writing(text):
                earlier = self._words if self._is_mid_message else ""
                self._words = (earlier + text)[-MAX_KEPT:]
                self._is_mid_message = True
                self.activity = _WRITING
            case Consulting():
                self._words = ""  # They are sent as a message, ahead of the question.
                self.activity = "Waiting for your answer"
            case Working():
                self.activity = "Thinking"
            case Retrying(kind, attempt):
                self.activity = f"Retrying ({kind.replace('_', ' ')}, attempt {attempt})"
                self._is_mid_message = False

    def end(self) -> None:
        self._over.set()

    async def show(self) -> None:
        """Keep the message current until `end`, then remove it."""
        began = trio.current_time()
        note = None
        shown = None
        shown_at = began
        pause = APPEARS_AFTER
        try:
            while await self._lasts(pause):
                at = trio.current_time()
                pause = WRITING_EDIT_EVERY
                activity = self._describe()
                if note and at - shown_at < self._patience(has_changed=activity != shown):
                    continue
                text = f"{self.header} · {duration(at - began)}\n{activity}"
                try:
                    if note is None:
                        note = await self._transport.post_note(self._place, text, self._buttons)
                    else:
                        await self._transport.edit_note(self._place, note, text, self._buttons)
                    shown = activity
                    shown_at = at
                except Exception as error:
                    log.debug("The status message was skipped: %s", error)
                    pause = EDIT_EVERY
        finally:
            if note is not None:
                with trio.move_on_after(3, shield=True), suppress(EnsoError):
                    await self._transport.delete_note(self._place, note)

    def _patience(self, *, has_changed: bool) -> float:
        """How long the message is left as it is."""
        if not has_changed:
            return IDLE_EDIT_EVERY
        if self.activity == _WRITING:
            return WRITING_EDIT_EVERY
        return EDIT_EVERY

    def _describe(self) -> str:
        if self._is_asking():
            activity = "Waiting for your approval"
        else:
            activity = self.activity
        return f"{self._latest_words()}\n{activity}".strip()

    def _latest_words(self) -> str:
        words = hide_secrets(self._words)
        if self._is_mid_message:  # The last word may be half of a secret, too little to recognize.
            words = words.rstrip(_ASCII_WORD)
        words = words.strip()
        if len(words) > MAX_SHOWN:
            words = f"…{words[-MAX_SHOWN:]}"
        lines = (one_line(line, MAX_SHOWN + 1) for line in words.splitlines())
        return "\n".join(filter(None, lines))

    async def _lasts(self, seconds: float) -> bool:
        with trio.move_on_after(seconds):
            await self._over.wait()
        return not self._over.is_set()
