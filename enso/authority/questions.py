"""Putting a question to a person, and recording what became of it.

The question is an outbox row, so it survives an outage of the platform. Whoever waits for the
answer is in this process, so a restart withdraws it.
"""

import logging
import unicodedata
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

import trio
from attrs import Factory, define, frozen

from enso.authority.answers import Posted, TypedAnswer, answer_in
from enso.authority.forms import Form, OnPress
from enso.core.errors import EnsoError
from enso.core.place import TERMINAL, Origin, Place
from enso.core.polling import PAUSE
from enso.core.redact import hide_secrets
from enso.core.text import duration
from enso.engine import Env
from enso.outbox import store as outbox
from enso.outbox.buttons import Addressee
from enso.outbox.model import ButtonsChanged, Outgoing
from enso.outbox.parts import question_pieces
from enso.transports.base import Incoming

MAX_QUESTION = 25_000  # Characters.
RECORDING_SECONDS = 5.0
RECEIPT_SECONDS = 2.0
_UNSEEN = ("Cc", "Cf", "Cs", "Zl", "Zp")
log = logging.getLogger(__name__)


@frozen
class Question:
    to: Addressee
    form: Form
    source: str  # Who asks, as the outbox names it.
    turn_id: int | None = None


@define(eq=False)
class OpenQuestion:
    question: Question
    row_id: int | None = None
    changed: trio.Event = Factory(trio.Event)
    has_unshown_hint: bool = False

    async def press(self, on_press: OnPress) -> str:
        """The first answer counts. Returns a few words for whoever pressed."""
        form = self.question.form
        if not form.verdict:
            on_press()
            self.has_unshown_hint = True
            self.changed.set()
        return form.verdict or form.hint


class Questions:
    def __init__(self, env: Env) -> None:
        self._env = env
        self._open: list[OpenQuestion] = []
        self._answered: deque[int] = deque(maxlen=1000)  # The ids of their rows.
        self._attended: Counter[str] = Counter()  # Terminals with a person at them, by workspace.
        env.wakeups.on(ButtonsChanged, self._retry_hints)

    def _retry_hints(self, wakeup: ButtonsChanged) -> None:
        """A quick press can arrive before the receipt that is needed to edit its question."""
        for opened in self._open:
            if opened.has_unshown_hint:
                opened.changed.set()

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
        return self._env.parts.transports.is_heard(place.transport)

    async def ask(self, question: Question, timeout: float) -> None:
        """Wait until the question's form has its answer, or the time is up.

        Cancelling withdraws the question.
        """
        opened = OpenQuestion(question)
        form = question.form
        callbacks = {label: partial(opened.press, do) for label, do in form.buttons().items()}
        why_unanswered = "the agent no longer waits for it"
        self._open.append(opened)
        with self._env.parts.buttons.offer(question.to, callbacks) as buttons:
            try:
                with trio.move_on_after(timeout):
                    opened.row_id = await self._env.db.write(
                        outbox.add_question,
                        question.to.place,
                        visible(form.text),
                        question.source,
                        question.turn_id,
                        buttons,
                    )
                    await self._await_answer(opened, opened.row_id)
                why_unanswered = f"no answer in {duration(timeout)}"
            finally:
                self._open.remove(opened)
                if form.verdict and opened.row_id:
                    self._answered.append(opened.row_id)
                await self._record(form, buttons[0].data, why_unanswered)

    async def _await_answer(self, opened: OpenQuestion, row_id: int) -> None:
        form = opened.question.form
        while not form.verdict:
            await opened.changed.wait()
            opened.changed = trio.Event()
            if not form.verdict:
                with suppress(EnsoError):  # Whoever pressed has been told already.
                    await self._show_hint(opened, row_id)

    async def _show_hint(self, opened: OpenQuestion, row_id: int) -> None:
        row = await self._env.db.read(outbox.get, row_id)
        if row.state != "delivered":
            return
        opened.has_unshown_hint = False
        hint = opened.question.form.hint
        transport = self._env.parts.transports.get(row.place.transport)
        text = f"{question_pieces(row.text, transport)[-1]}\n\n{hide_secrets(hint)}"
        await transport.edit_note(row.place, row.receipts[-1], text, row.buttons or ())

    async def _record(self, form: Form, button: str, why_unanswered: str) -> None:
        is_answered = bool(form.verdict)
        verdict = hide_secrets(form.verdict) or f"{form.unanswered}: {why_unanswered}."
        # The log holds nobody's words, since forgetting does not reach it.
        log.info("A question ended: %s", verdict.partition(":")[0])
        with trio.move_on_after(RECORDING_SECONDS, shield=True), suppress(EnsoError):
            await self._env.db.write(outbox.decide_question, button, verdict, answered=is_answered)

    async def typed_answer(self, message: Incoming) -> TypedAnswer | None:
        """What a message says to an open question. None if it is an ordinary message."""
        origin = message.origin
        posted = []
        for opened in list(self._open):
            to = opened.question.to
            form = opened.question.form
            if self._is_asked_of(origin, to) and form.may_be_answered_by(message.text):
                row = await self._delivered(opened)
                if row:
                    posted.append(Posted(form, row, is_own=to.user_id is not None))
        if not posted:
            return None
        transport = self._env.parts.transports.get(origin.transport)
        return await self._env.db.read(answer_in, message, posted, transport, set(self._answered))

    async def _delivered(self, opened: OpenQuestion) -> Outgoing | None:
        """A question's row, if it has been sent. A quick answer can arrive before the receipt."""
        with trio.move_on_after(RECEIPT_SECONDS):
            while opened.row_id:
                row = await self._env.db.read(outbox.progress, opened.row_id)
                if row.state == "delivered":
                    return row
                if row.state != "queued" or row.error:
                    break
                await trio.sleep(PAUSE)
        return None

    async def give(self, answer: TypedAnswer) -> None:
        """Hand over a typed answer. If its question has closed meanwhile, the person is told."""
        form = answer.question.form
        opened = next((each for each in self._open if each.question.form is form), None)
        if opened and not form.verdict:
            await opened.press(partial(form.take, "no" if answer.steers else answer.text))
        elif not answer.steers:
            notice = "That question had just closed, so the agent did not get this answer."
            place = answer.question.row.place
            await self._env.db.write_with_retry(outbox.add_reply, place, notice, None)

    def _is_asked_of(self, origin: Origin, to: Addressee) -> bool:
        is_guest = self._env.config.is_guest(origin)
        return to.includes(origin, is_guest=is_guest) and origin.has_in_view(to.place)


def visible(text: str) -> str:
    """The text with escapes for the characters that could hide or reorder the rest of it."""
    shown = []
    for char in text:
        is_unseen = char not in "\n\t" and unicodedata.category(char) in _UNSEEN
        shown.append(ascii(char)[1:-1] if is_unseen else char)
    return "".join(shown)
