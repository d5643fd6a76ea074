"""The conversation actor: one turn at a time, in the order the messages came."""

import trio
from attrs import frozen

from actors import Context
from enso.chat import store
from enso.chat.command_runner import carry_out
from enso.chat.model import ChatTurn, SteerQueued, TurnStopped
from enso.chat.queue_note import QueueNote
from enso.chat.turn import ChatServices, RunningTurn
from enso.home.log import tagged
from enso.operations import worker
from enso.operations.worker import Worker


@frozen
class StopHeard:
    """A `stop` has arrived, but may have to wait for the database. `stored` is set once it is."""

    stored: trio.Event


Order = StopHeard | TurnStopped | SteerQueued
Message = worker.Message[Order]


class Conversation(Worker[str, Order]):
    def __init__(self, key: str, services: ChatServices) -> None:
        self._key = key
        self._services = services
        self._env = services.env
        self._turn: RunningTurn | None = None
        self._command_id: int | None = None  # The command that is being carried out, if any.
        self._stopped_up_to = 0
        self._queue_note = QueueNote(services.env, services.transports, key)

    async def start(self, ctx: Context[Message]) -> None:
        # A crash, a restart and a kill all leave the same thing: a running row with no runner.
        await self._env.db.write_with_retry(store.interrupt, self._key)
        await super().start(ctx)

    async def next_work(self) -> str:
        """The oldest turn is looked for only once there is a slot, in the write that claims it."""
        self._queue_note.watch(self.context.spawn)
        return self._key

    async def woken_while_busy(self, work: str) -> None:
        self._queue_note.watch(self.context.spawn)

    async def perform(self, work: str) -> None:
        env = self._env
        # The slot comes before the claim: a turn that merely waits is safe to run after a kill.
        async with env.slots.hold(chat=True):
            if env.admission.is_open and not self.is_stopping:
                with env.admission.working(f"turn in {self._key}"):
                    await self._answer_oldest()

    async def handle(self, message: Order) -> None:
        turn = self._turn
        match message:
            case StopHeard(stored) if turn:
                turn.stop(stored)
            case TurnStopped(_, int(turn_id)):
                self._stopped_up_to = turn_id
                if turn and turn.id == turn_id:
                    turn.stop()
                elif self._command_id == turn_id:
                    self.cancel_work()
            case SteerQueued(addition) if turn and turn.id < addition.id:
                turn.steer(addition)

    def wind_down(self) -> None:
        if self._turn is None:
            self.cancel_work()
        else:
            self._turn.stop()  # Not cancelled, so that its session and usage are kept.

    async def stop(self, ctx: Context[Message]) -> None:
        was_busy = self.is_busy
        await super().stop(ctx)
        if was_busy:
            await self._env.db.write_with_retry(store.interrupt, self._key)

    async def _answer_oldest(self) -> None:
        claim = await self._env.db.write_with_retry(store.claim, self._key)
        if claim is None:
            return
        if claim.turn.command:
            await self._carry_out(claim.turn)
            return
        self._turn = RunningTurn(self._services, claim, self.context.spawn)
        if claim.turn.id <= self._stopped_up_to:  # The stop overtook the claim's answer.
            self._turn.stop()
        with tagged(turn=claim.turn.id):
            await self._turn.run()
        self._turn = None

    async def _carry_out(self, command: ChatTurn) -> None:
        if command.id <= self._stopped_up_to:
            return
        self._command_id = command.id
        try:
            await carry_out(self._env, command)
        finally:
            self._command_id = None
