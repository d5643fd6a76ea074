"""Putting a question to a person, and recording what became of it.

The question is an outbox row, so it survives an outage of the platform. Whoever waits for the
answer is in this process, so a restart withdraws it.
"""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Literal

import trio
from attrs import Factory, define, frozen

from enso.core.errors import EnsoError
from enso.core.place import TERMINAL, Origin, Place
from enso.core.text import duration, one_line
from enso.operations import Env
from enso.outbox import store as outbox
from enso.outbox.buttons import Addressee, Buttons

Answer = Literal["allow", "always", "deny"]

MAX_QUESTION = 25_000  # Characters.
MAX_LABEL = 40
RECORDING_SECONDS = 5.0
_TYPED: dict[str, Answer] = {
    **dict.fromkeys(("y", "yes", "allow"), "allow"),
    **dict.fromkeys(("n", "no", "deny"), "deny"),
    "always": "always",
}
_UNSEEN = ("Cc", "Cf", "Cs", "Zl", "Zp")
log = logging.getLogger(__name__)


@frozen
class Question:
    to: Addressee
    text: str
    source: str  # Who asks, as the outbox names it.
    turn_id: int | None = None
    always: str = ""  # What Always would save. Without it there is no such button.


@define
class OpenQuestion:
    question: Question
    row_id: int | None = None
    answer: Answer | None = None
    answered: trio.Event = Factory(trio.Event)

    async def give(self, answer: Answer) -> str:
        """The first answer counts. Returns the verdict."""
        self.answer = self.answer or answer
        self.answered.set()
        return self.verdict

    @property
    def verdict(self) -> str:
        if self.answer == "always":
            return "Allowed, now and from now on."
        if self.answer == "allow":
            return "Allowed."
        return "Denied."


class Questions:
    def __init__(self, env: Env, buttons: Buttons) -> None:
        self._env = env
        self._buttons = buttons
        self._open: list[OpenQuestion] = []
        self._attended: Counter[str] = Counter()  # Terminals with a person at them, by workspace.

    @contextmanager
    def attending(self, workspace: str) -> Iterator[None]:
        """During the block, a person at this workspace's terminal can be asked."""
        self._attended[workspace] += 1
        try:
            yield
        finally:
            self._attended[workspace] -= 1

    def can_reach(self, place: Place) -> bool:
        """Whether an answer could come from there."""
        if place.transport == TERMINAL:
            return self._attended[place.channel] > 0
        is_receiving = self._env.mode == "serve"
        return is_receiving and place.transport in self._env.config.transports.enabled()

    async def ask(self, question: Question, timeout: float) -> Answer | None:
        """The answer, or None if none came in time. Cancelling withdraws the question."""
        opened = OpenQuestion(question)
        actions = {"Allow": partial(opened.give, "allow")}
        if question.always:
            label = one_line(f"Always: {question.always}", MAX_LABEL)
            actions[label] = partial(opened.give, "always")
        actions["Deny"] = partial(opened.give, "deny")
        verdict = "Not run: the turn ended first."
        self._open.append(opened)
        with self._buttons.offer(question.to, actions) as buttons:
            try:
                with trio.move_on_after(timeout):
                    opened.row_id = await self._env.db.write(
                        outbox.add_question,
                        question.to.place,
                        visible(question.text),
                        question.source,
                        question.turn_id,
                        buttons,
                    )
                    await opened.answered.wait()
                verdict = f"Not run: no answer in {duration(timeout)}."
            finally:
                self._open.remove(opened)
                await self._record(opened, buttons[0].data, verdict)
        return opened.answer

    async def _record(self, opened: OpenQuestion, button: str, unanswered: str) -> None:
        is_answered = opened.answer is not None
        verdict = opened.verdict if is_answered else unanswered
        log.info("%s %s", one_line(opened.question.text, 100), verdict)
        with trio.move_on_after(RECORDING_SECONDS, shield=True), suppress(EnsoError):
            await self._env.db.write(outbox.decide_question, button, verdict, answered=is_answered)

    async def typed_answer(self, origin: Origin, text: str) -> tuple[list[OpenQuestion], Answer]:
        """The questions that these words may be the answer to, and what they say."""
        answer = _TYPED.get(text[:20].strip().rstrip(".!").lower())
        meant = [each for each in self._open if answer and _is_asked_of(origin, each.question.to)]
        if not meant or answer is None:
            return [], "deny"
        # One that has not even been tried cannot have been read.
        unsent = await self._env.db.read(outbox.behind_others, origin.place.chat)
        return [each for each in meant if each.row_id and each.row_id not in unsent], answer


def _is_asked_of(origin: Origin, to: Addressee) -> bool:
    in_its_thread = origin.is_direct or to.place.thread in ("", origin.thread_ts)
    return to.includes(origin) and origin.is_in_chat_of(to.place) and in_its_thread


def visible(text: str) -> str:
    """The text with escapes for the characters that could hide or reorder the rest of it."""
    shown = []
    for char in text:
        is_unseen = char not in "\n\t" and unicodedata.category(char) in _UNSEEN
        shown.append(ascii(char)[1:-1] if is_unseen else char)
    return "".join(shown)
