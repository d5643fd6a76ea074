"""Carrying what a CLI asks during a turn to whoever decides it, and the answer back."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import TypeVar

import trio
from attrs import Factory, define

from enso.engine.callers import CallingAgent
from enso.providers.consulting import Consultation
from enso.providers.model import (
    AgentQuestion,
    Announced,
    Consulting,
    Event,
    Plan,
    ToolCall,
    Working,
)
from enso.providers.protocols.base import OnAnswers, OnDecision, OnVerdict, TurnListener

T = TypeVar("T")


@define
class Relay:
    """Each request waits in a task of its own, so that the CLI's output is read meanwhile."""

    nursery: trio.Nursery  # It is cancelled when the turn ends, which withdraws the requests.
    consultation: Consultation
    identity: CallingAgent
    tell: Callable[[Event], None]
    pause_time_limit: Callable[[], AbstractContextManager[None]]
    _one_at_a_time: trio.Lock = Factory(trio.Lock)
    _waiting: dict[object, trio.CancelScope] = Factory(dict)  # By the CLI's id for the request.

    def listener(self, underway: trio.Event) -> TurnListener:
        return TurnListener(
            self._hear, self._ask, underway, self._inquire, self._propose, self._withdraw
        )

    @property
    def _has_ended(self) -> bool:
        return self.nursery.cancel_scope.cancel_called

    def _hear(self, event: Event) -> None:
        self.tell(event)
        if isinstance(event, Announced) and not self._has_ended:
            self.nursery.start_soon(self.consultation.show_what_was_said)

    def _start(self, id: object, wait: Callable[[], Awaitable[None]]) -> None:
        scope = trio.CancelScope()
        self._waiting[id] = scope

        async def wait_unless_withdrawn() -> None:
            with scope:
                await wait()

        self.nursery.start_soon(wait_unless_withdrawn)

    def _withdraw(self, id: object) -> None:
        if id in self._waiting:
            self._waiting.pop(id).cancel()

    def _ask(self, call: ToolCall, answer: OnDecision, id: object) -> None:
        approver = self.consultation.approver
        if approver is None or self._has_ended:
            TurnListener().ask(call, answer, id)
            return

        async def decide() -> None:
            self.identity.has_acted = True
            with self.pause_time_limit():
                answer(await approver.decide(call))

        self._start(id, decide)

    def _inquire(self, questions: list[AgentQuestion], answer: OnAnswers, id: object) -> None:
        if self._has_ended:
            TurnListener().inquire(questions, answer, id)
        else:
            consult = partial(self.consultation.answer, questions)
            self._start(id, partial(self._consult, consult, answer))

    def _propose(self, plan: Plan, answer: OnVerdict, id: object) -> None:
        if self._has_ended:
            TurnListener().propose(plan, answer, id)
        else:
            consult = partial(self.consultation.review, plan)
            self._start(id, partial(self._consult, consult, answer))

    async def _consult(
        self, consult: Callable[[], Awaitable[T]], answer: Callable[[T], None]
    ) -> None:
        with self.pause_time_limit():
            async with self._one_at_a_time:
                self.tell(Consulting())
                result = await consult()
                self.tell(Working())
        answer(result)
