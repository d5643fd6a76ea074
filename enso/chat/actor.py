"""The conversation actor: one turn at a time, in the order the messages came."""

import logging
from collections.abc import Awaitable, Callable
from functools import partial

import apsw
import trio
from attrs import frozen

from actors import Context, Reply
from enso.chat import store
from enso.chat.command_runner import carry_out
from enso.chat.model import ChatTurn, Claim, SteerQueued, TurnStopped
from enso.chat.queue_note import QueueNote
from enso.chat.turn import ChatServices, RunningTurn
from enso.engine import worker
from enso.engine.worker import Worker
from enso.home.log import tagged
from enso.store import StorageError

log = logging.getLogger(__name__)


@frozen
class StopHeard:
    """A `stop` has arrived, but may have to wait for the database. `stored` is set once it is."""

    stored: trio.Event


@frozen
class Arrival:
    """A new message, offered so that one commit can both store it and mark it as running.

    The answer is False unless it was stored. The router then stores it in the ordinary way.
    """

    admit: Callable[[apsw.Connection], None]
    was_stored: Reply[bool]


Order = Arrival | StopHeard | TurnStopped | SteerQueued
Message = worker.Message[Order]


class Conversation(Worker[str | Arrival, Order]):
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
        if await self._has_turn_in("running"):
            await self._env.db.write_with_retry(store.interrupt, self._key)
        await super().start(ctx)

    async def next_work(self) -> str | None:
        """Which turn is the oldest is settled only with a slot, in the write that claims it."""
        if await self._note_queue():
            return self._key
        return None

    async def woken_while_busy(self, work: str | Arrival) -> None:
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

    async def perform(self, work: str | Arrival) -> None:
        if not isinstance(work, Arrival):
            await self._answer_in_a_slot(self._claim)
            return
        try:
            if self._env.slots.has_room_for_chat:  # Storing a message must never wait for a slot.
                await self._answer_in_a_slot(partial(self._store_and_claim, work))
        finally:
            work.was_stored.send(False)

    async def _answer_in_a_slot(self, claim: Callable[[], Awaitable[Claim | None]]) -> None:
        env = self._env
        # The slot comes before the claim: a turn that merely waits is safe to run after a kill.
        async with env.slots.hold(chat=True):
            if env.admission.is_open and not self.is_stopping:
                with env.admission.working(f"turn in {self._key}"):
                    await self._answer(await claim())

    async def _claim(self) -> Claim | None:
        return await self._env.db.write_with_retry(store.claim, self._key)

    async def _store_and_claim(self, arrival: Arrival) -> Claim | None:
        def write(db: apsw.Connection) -> Claim | None:
            arrival.admit(db)
            return store.claim(db, self._key)

        try:
            claim = await self._env.db.write(write)
        except Exception as error:  # The router will meet the same error, and answers it.
            log.debug("A message is left to the router: %r", error)
            return None
        arrival.was_stored.send(True)
        return claim

    async def handle(self, message: Order) -> None:
        turn = self._turn
        match message:
            case Arrival() if self.is_busy:
                message.was_stored.send(False)
            case Arrival():
                self.begin(message)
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

    async def _answer(self, claim: Claim | None) -> None:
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
