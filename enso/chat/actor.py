"""The conversation actor: one turn at a time, in the order the messages came."""

from collections.abc import Callable
from typing import assert_never

import trio
from attrs import define, field, frozen

from actors import Actor, Context
from enso.chat import store
from enso.chat.model import ChatTurn, Claim
from enso.chat.turn import Answering
from enso.home.log import tagged
from enso.operations import Env


@frozen
class Wake:
    """The inbox may hold something for this conversation."""


@frozen
class Stop:
    turn_id: int


@frozen
class Steer:
    """A queued message that the running turn should take if it can."""

    turn: ChatTurn


@frozen
class TurnEnded: ...


Message = Wake | Stop | Steer | TurnEnded


@define
class Conversation(Actor[Message]):
    key: str
    env: Env
    answering: Callable[[Claim, Context[Message]], Answering]
    _work: trio.Event | None = field(default=None, init=False)  # Set when the task has ended.
    _woken: bool = field(default=False, init=False)
    _turn: Answering | None = field(default=None, init=False)
    _stopped_up_to: int = field(default=0, init=False)
    _closing: bool = field(default=False, init=False)

    async def start(self, ctx: Context[Message]) -> None:
        # A crash, a restart and a kill all leave the same thing: a running row with no runner.
        await self._report_interruption()
        ctx.ref.wake(Wake())

    async def receive(self, message: Message, ctx: Context[Message]) -> None:
        match message:
            case Wake():
                self._woken = True
            case Stop(turn_id):
                self._stopped_up_to = turn_id
                if self._turn and self._turn.claim.turn.id == turn_id:
                    self._turn.stop()
            case Steer(addition):
                if self._turn and self._turn.claim.turn.id < addition.id:
                    self._turn.steer(addition)
            case TurnEnded():
                self._work = None
            case _:
                assert_never(message)
        if self._woken and self._work is None:
            self._woken, self._work = False, trio.Event()
            ctx.spawn(self._take_turn, ctx, self._work)

    async def stop(self, ctx: Context[Message]) -> None:
        self._closing = True
        if self._turn and self._work is not None:
            self._turn.stop()
            await self._work.wait()
            await self._report_interruption()

    async def _take_turn(self, ctx: Context[Message], ended: trio.Event) -> None:
        # The slot comes before the claim: a turn that merely waits is safe to run after a kill.
        async with self.env.slots.hold(chat=True):
            if self.env.admission.is_open and not self._closing:
                with self.env.admission.working(f"turn in {self.key}"):
                    await self._answer_oldest(ctx)
        ended.set()
        ctx.ref.wake(TurnEnded())

    async def _answer_oldest(self, ctx: Context[Message]) -> None:
        if not (claim := await self.env.db.insist(store.claim, self.key)):
            return
        self._turn = self.answering(claim, ctx)
        if claim.turn.id <= self._stopped_up_to:  # The stop overtook the claim's answer.
            self._turn.stop()
        with tagged(turn=claim.turn.id):
            await self._turn.run()
        self._turn = None
        if claim.more_waiting:  # A message that came after the claim has sent its own Wake.
            ctx.ref.wake(Wake())

    async def _report_interruption(self) -> None:
        for chat in await self.env.db.insist(store.interrupt, self.key):
            self.env.changed("outbox", chat)
