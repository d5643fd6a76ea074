"""The sender of a chat turn, as the one who answers the agent's own questions and plans."""

import logging

from attrs import frozen

from enso.authority.forms import Choice, Form, PlanReview
from enso.authority.questions import MAX_QUESTION, Question, Questions
from enso.core.errors import EnsoError
from enso.engine import Env
from enso.outbox.buttons import Addressee
from enso.outbox.store import add_reply
from enso.providers.model import AgentQuestion, PlanVerdict

log = logging.getLogger(__name__)


@frozen
class Sender:
    env: Env
    questions: Questions
    to: Addressee
    source: str
    turn_id: int

    async def show(self, markdown: str) -> None:
        if markdown.strip():
            await self.env.db.write_with_retry(add_reply, self.to.place, markdown, self.turn_id)

    async def answer(self, question: AgentQuestion, number: int, of: int) -> list[str] | None:
        heading = "The agent asks:"
        if of > 1:
            heading = f"The agent asks ({number} of {of}):"
        choice = Choice(question, heading)
        if len(choice.text) > MAX_QUESTION:  # A reply of any length can be sent, if only as a file.
            await self.show(choice.text)
            choice.text = f"{heading} see the message above."
        await self._put(choice)
        return choice.answer

    async def review_plan(self) -> PlanVerdict | None:
        review = PlanReview()
        await self._put(review)
        return review.answer

    async def _put(self, form: Form) -> None:
        question = Question(self.to, form, self.source, self.turn_id)
        try:
            await self.questions.ask(question, self.env.config.agent.approval_timeout)
        except EnsoError as error:
            log.warning("Nobody could be asked: %s", error)
