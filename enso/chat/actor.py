"""The conversation actor: one turn at a time, in the order the messages came."""

import trio
from attrs import frozen

from actors import Context
from enso.chat import limits, store
from enso.chat.commands.runner import carry_out
from enso.chat.model import ChatTurn, ClaimedTurn, SteerQueued, TurnStopped
from enso.chat.queue_note import QueueNote
from enso.chat.turn import RunningTurn
from enso.core.place import main_of
from enso.engine import Env, worker
from enso.engine.worker import Worker
from enso.home.log import tagged
from enso.runs.continuations import PlanDue
from enso.store import StorageError


@frozen
class StopHeard:
    """A `stop` has arrived, but may have to wait for the database. `stored` is set once it is."""

    stored: trio.Event


Order = StopHeard | TurnStopped | SteerQueued | PlanDue
Message = worker.Message[Order]


class Conversation(Worker[str, Order]):
    def __init__(self, key: str, env: Env) -> None:
        self._key = key
        self._env = env
        self._turn: RunningTurn | None = None
        self._command_id: int | None = None  # The command that is being carried out, if any.
        self._stopped_up_to = 0
        self._queue_note = QueueNote(env, key)

    async def start(self, ctx: Context[Message]) -> None:
        # A crash, a restart and a kill all leave the same thing: a running row with no runner.
        if await self._has_turn_in("running"):
            await self._env.db.write_with_retry(store.interrupt, self._key)
        await super().start(ctx)

    async def next_work(self) -> str | None:
        """Which turn is the oldest is settled only with a slot, in the write that claims it."""
        if await self._note_queue():
            return self._key
        return None

    async def woken_while_busy(self, work: str) -> None:
        await self._note_queue()

    async def _note_queue(self) -> bool:
        """Keep the queue's note current. Returns whether any message is waiting."""
        is_waiting = await self._has_turn_in("queued")
        if is_waiting:
            self._queue_note.watch(self.context.spawn)
        return is_waiting

    async def _has_turn_in(self, state: str) -> bool:
        try:
            return await self._env.db.glance(store.has_turn_in, self._key, state)
        except StorageError:  # The write that follows waits for the disk, and finds out.
            return True

    async def perform(self, work: str) -> None:
        env = self._env
        # The slot comes before the claim: a turn that merely waits is safe to run after a kill.
        async with env.slots.hold(chat=main_of(self._key) == self._key):
            if env.admission.is_open and not self.is_stopping:
                with env.admission.working(f"turn in {self._key}"):
                    await self._answer(await env.db.write_with_retry(store.claim, self._key))

    async def handle(self, message: Order) -> None:
        turn = self._turn
        match message:
            case PlanDue():
                await self._env.db.write_with_retry(limits.queue_due, self._key, self._env.config)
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

    async def _answer(self, claim: ClaimedTurn | None) -> None:
        if claim is None:
            return
        if claim.turn.command:
            await self._carry_out(claim.turn)
            return
        self._turn = RunningTurn(self._env, claim, self.context.spawn)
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
