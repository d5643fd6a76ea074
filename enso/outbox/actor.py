"""Couriers: one per destination, so that order is kept and a slow chat holds up no other."""

from contextlib import suppress

import trio
from attrs import define, field, frozen

from actors import Actor, Child, Context, Keyed, Node, Policy, Ref, Supervisor
from enso.core.times import now
from enso.operations import Env
from enso.outbox import store
from enso.outbox.delivery import Delivery, Doubts, sole_sender
from enso.store.database import StorageError
from enso.transports.base import NobodyThere, TryLater
from enso.transports.hub import Transports
from enso.transports.pace import Backoff


@frozen
class Wake: ...


@define
class Courier(Actor[Wake]):
    """Delivers one chat's queued rows, through any outage."""

    delivery: Delivery
    _woken: bool = field(default=False, init=False)
    _round: trio.Event | None = field(default=None, init=False)  # Set when the round has ended.

    async def start(self, ctx: Context[Wake]) -> None:
        ctx.ref.wake(Wake())

    async def receive(self, message: Wake, ctx: Context[Wake]) -> None:
        self._woken = True
        if self._round is None:
            self._round = trio.Event()
            ctx.spawn(self._deliver, self._round)

    async def stop(self, ctx: Context[Wake]) -> None:
        """Let what can go at once go: a send cut short is the one that might be repeated."""
        self.delivery.closing.set()
        if self._round is not None:
            await self._round.wait()

    async def _deliver(self, ended: trio.Event) -> None:
        backoff = Backoff()
        while self._woken:
            self._woken, sent = False, self.delivery.sent
            try:
                await self.delivery.flush()
            except NobodyThere:
                continue
            except (TryLater, StorageError) as error:
                if self.delivery.sent > sent:
                    backoff.reset()
                self._woken = await self.delivery.pause(backoff.after(error))
        self._round = None
        ended.set()


@define
class Dispatcher(Actor[Wake]):
    """Holds the right to deliver, and on each tick wakes the couriers that have rows waiting."""

    env: Env
    transports: Transports
    doubts: Doubts

    async def start(self, ctx: Context[Wake]) -> None:
        await ctx.resources.enter_async_context(sole_sender(self.env.home))
        self.doubts.since = now()

    async def receive(self, message: Wake, ctx: Context[Wake]) -> None:
        with suppress(StorageError):  # The next tick tries again.
            for chat in await self.env.db.read(store.waiting_chats):
                self.env.changed("outbox", chat)

    async def stop(self, ctx: Context[Wake]) -> None:
        await self.transports.aclose()  # It stops after the receivers and the couriers.


def branch(env: Env, transports: Transports) -> Node:
    doubts = Doubts()
    couriers: Keyed[Wake] = Keyed(
        "couriers",
        lambda chat: Courier(Delivery(chat, env, transports, doubts)),
        policy=Policy(stop_deadline=3),
    )
    dispatcher: Ref[Wake] = Ref("dispatcher")
    env.on("outbox", lambda chat: couriers.wake(chat, Wake()))
    env.on("tick", lambda _: dispatcher.wake(Wake()))
    return Supervisor(
        "outbox", Child(dispatcher, lambda: Dispatcher(env, transports, doubts)), couriers
    )
