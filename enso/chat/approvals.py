"""Putting a CLI's question to the person who started the turn. Anything but Allow denies."""

import logging
import unicodedata
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

import trio
from attrs import Factory, define

from enso.chat.buttons import Buttons
from enso.core.errors import EnsoError
from enso.core.place import Origin
from enso.core.redact import redact
from enso.core.text import duration, one_line
from enso.providers.model import Question
from enso.transports.base import Button, Transport, TryLater

T = TypeVar("T")
NOTE_SIZE = 2600  # Leaves room for the verdict in the smallest note that a platform takes.
MAX_CALL = 25_000  # Characters.
CLOSING_SECONDS = 60.0
ALLOWED = "Allowed."
_UNSEEN = ("Cc", "Cf", "Cs", "Zl", "Zp")
log = logging.getLogger(__name__)


@define
class Approvals:
    """Asks one turn's questions, one at a time."""

    transport: Transport
    origin: Origin
    buttons: Buttons
    timeout: float
    spawn: Callable[[Callable[[], Awaitable[None]]], None]
    _one_at_a_time: trio.Lock = Factory(trio.Lock)

    async def ask(self, question: Question) -> bool:
        async with self._one_at_a_time:
            with trio.move_on_after(self.timeout):
                try:
                    return await self._put(question)
                except EnsoError as error:
                    log.warning("Denied %s, as nobody could be asked: %s", question.tool, error)
        return False

    async def _put(self, question: Question) -> bool:
        tool = one_line(question.tool, 80)
        if (size := len(question.call)) > MAX_CALL:
            why = f"its {size:,} characters are too many to show here (the limit is {MAX_CALL:,})"
            await self._post(f"Denied {tool}: {why}.")
            return False
        text = f"Allow {tool}?\n\n{visible(redact(question.call))}"
        *earlier, last = [text] if self.transport.name == "terminal" else pieces(text)
        for piece in earlier:
            await self._post(f"{piece}\n(continued below)")
        return await self._await_verdict(last) == ALLOWED

    async def _await_verdict(self, text: str) -> str:
        verdicts: list[str] = []
        decided, deadline = trio.Event(), trio.current_time() + self.timeout

        async def decide(verdict: str) -> str:
            verdicts.append(verdict)
            decided.set()
            return verdicts[0]

        choices = {"Allow": partial(decide, ALLOWED), "Deny": partial(decide, "Denied.")}
        with self.buttons.offer(self.origin, **choices) as buttons:
            note = await self._post(text, buttons)
            try:
                await decided.wait()
            finally:
                silent = trio.current_time() >= deadline - 1
                why = f"no answer in {duration(self.timeout)}" if silent else "the turn ended"
                verdict = verdicts[0] if verdicts else f"Denied: {why}."
                log.info("%s %s", one_line(text, 100), verdict)
                self.spawn(partial(self._close, note, f"{text}\n\n{verdict}"))
        return verdict

    async def _post(self, text: str, buttons: Sequence[Button] = ()) -> str:
        return await _patiently(lambda: self.transport.post_note(self.origin.place, text, buttons))

    async def _close(self, note: str, text: str) -> None:
        """Leave the question in the conversation, with its verdict in place of the buttons."""
        edit = partial(self.transport.edit_note, self.origin.place, note, text)
        with suppress(EnsoError):
            with trio.move_on_after(3, shield=True):  # Even while Enso stops.
                return await _patiently(edit)
            with trio.move_on_after(CLOSING_SECONDS):
                await _patiently(edit)
        return None


async def _patiently(call: Callable[[], Awaitable[T]]) -> T:
    while True:
        try:
            return await call()
        except TryLater as error:
            await trio.sleep(error.after or 1)


def visible(text: str) -> str:
    """The text with escapes for the characters that could hide or reorder the rest of it."""
    return "".join(
        ascii(char)[1:-1] if char not in "\n\t" and unicodedata.category(char) in _UNSEEN else char
        for char in text
    )


def pieces(text: str) -> Iterator[str]:
    """The text in notes that fit, however a platform escapes and counts it."""
    start = size = 0
    for at, char in enumerate(text):
        weight = 5 if char in "&<>" else 1 + (ord(char) > 0xFFFF)
        if (size := size + weight) > NOTE_SIZE:
            yield text[start:at]
            start, size = at, weight
    yield text[start:]
