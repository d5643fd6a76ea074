"""Putting the agent's own questions and plans to a person, or doing without one.

The agent always gets an answer that it can act on, and the reply says what was left undone.
"""

import trio
from attrs import Factory, define

from enso.core.text import one_line
from enso.providers.model import (
    AgentQuestion,
    Approver,
    NoAnswer,
    Person,
    Plan,
    PlanVerdict,
    ToolCall,
)
from enso.providers.transcript import Transcript

# For the agent.
_REVISE = "The user wants the plan revised. Do not carry it out yet. They say:"
_STOP = PlanVerdict(
    "stop",
    "The plan is not approved. Do not carry it out or put it forward again. The user has a copy, "
    "so end your turn now without repeating it.",
)
# For the person.
_NO_PLAN = "(The agent wants to stop planning and begin, but has written no plan.)"
_CANCELLED = "(The plan was cancelled.)"
_UNANSWERED = "(The plan got no answer in time, so it was not carried out. Say so if you want it.)"
_UNREVIEWED = "(Nobody was there to approve this plan, so it was not carried out.)"


@define
class Consultation:
    """One turn's questions and plans. Once a person has stayed silent, they are not asked again."""

    transcript: Transcript
    approver: Approver | None
    _is_silent: bool = False
    _plan_ending: str = ""  # Why the plan was not carried out, once that is settled.
    _unanswered: list[AgentQuestion] = Factory(list)

    @property
    def _person(self) -> Person | None:
        if self.approver is None or self._is_silent:
            return None
        return self.approver.person

    async def show_what_was_said(self) -> None:
        """Send the agent's words so far. With nobody there, they stay for the reply."""
        person = self.approver.person if self.approver else None
        if person is None:
            return
        text = self.transcript.take_text()
        try:
            await person.show(text)
        except trio.Cancelled:
            if text:
                self.transcript.keep(text)
            raise

    async def answer(self, questions: list[AgentQuestion]) -> list[list[str]]:
        """The answers to each question in turn. Where there is none, a sentence says why."""
        answers = []
        for number, question in enumerate(questions, start=1):
            answers.append(await self._answer_one(question, number, len(questions)))
        return answers

    async def _answer_one(self, question: AgentQuestion, number: int, of: int) -> list[str]:
        person = self._person
        if person is not None:
            await self.show_what_was_said()  # It may be what the question is about.
            chosen = await person.answer(question, number, of)
            if chosen is not None:
                return chosen or [NoAnswer.SKIPPED]
            self._is_silent = True
        self._unanswered.append(question)
        if self._is_silent:
            return [NoAnswer.NOT_IN_TIME]
        return [NoAnswer.NOBODY_THERE]

    async def review(self, plan: Plan) -> PlanVerdict:
        if self._plan_ending or self.transcript.failure:
            return _STOP
        if plan.implied and not self.transcript.has_text:
            return _STOP
        person = self._person
        if person is None:
            return self._leave_unreviewed(plan)
        said = self.transcript.take_text()
        await person.show("\n\n".join(filter(None, [said, plan.text])) or _NO_PLAN)
        verdict = await person.review_plan()
        if verdict is None:
            self._is_silent = True
            self._plan_ending = _UNANSWERED
            return _STOP
        if verdict.kind == "stop":
            self._plan_ending = _CANCELLED
            return _STOP
        if verdict.kind == "revise":
            return PlanVerdict("revise", f"{_REVISE}\n{verdict.words}")
        return verdict

    def _leave_unreviewed(self, plan: Plan) -> PlanVerdict:
        """The plan becomes the reply, and background work records that it was held back."""
        if plan.text:
            self.transcript.keep(plan.text)
        self._plan_ending = _UNANSWERED if self._is_silent else _UNREVIEWED
        if self.approver is not None:
            self.approver.note_refusal(ToolCall("plan", plan.text or "Carry it out", "unruled"))
        return _STOP

    def close(self) -> None:
        """Add to the reply what the agent may have left unsaid."""
        has_text = self.transcript.has_text
        unsaid = [each for each in self._unanswered if each.is_aside or not has_text]
        if unsaid:
            asked = " ".join(one_line(each.text, 500) for each in unsaid)
            self.transcript.keep(f"(Nobody answered the agent, which had asked: {asked})")
        if self._plan_ending:
            self.transcript.keep(self._plan_ending)
