"""Couriers: one per destination, so that order is kept and a slow chat holds up no other."""

from typing import Never

from attrs import define

from actors import Actor, Child, Context, Keyed, Node, Policy, Ref, Supervisor
from enso.core.times import now
from enso.engine import Env
from enso.engine.rounds import rounds
from enso.engine.worker import Message, Wake, Worker
from enso.outbox import store
from enso.outbox.delivery import Delivery, UnconfirmedSends, sole_sender
from enso.outbox.model import MessageQueued
from enso.store.database import StorageError
from enso.transports.base import NobodyThere, TryLater
from enso.transports.pace import Backoff


class Courier(Worker[Delivery, Never]):
    """Delivers one chat's queued rows, through any outage."""

    def __init__(self, delivery: Delivery) -> None:
        self._delivery = delivery

    async def next_work(self) -> Delivery:
        return self._delivery  # It reads the rows itself, as it goes.

    async def perform(self, work: Delivery) -> None:
        backoff = Backoff()
        while True:
            sent_before = work.sent
            try:
                await work.flush()
                return
            except NobodyThere:  # Whoever arrives wakes us.
                return
            except (TryLater, StorageError) as error:
                if work.sent > sent_before:
                    backoff.reset()
                if not await work.pause(backoff.after(error)):
                    return

    def wind_down(self) -> None:
        """Let what can go at once go: a send cut short is the one that might be repeated."""
        self._delivery.closing.set()

    async def stop(self, ctx: Context[Message[Never]]) -> None:
        await super().stop(ctx)
        self.wind_down()
        await self.perform(self._delivery)  # The last notices may have come during that round.


@define
class Dispatcher(Actor[Never]):
    """Holds the right to deliver. It stops after the receivers and the couriers."""

    env: Env
    unconfirmed: UnconfirmedSends

    async def start(self, ctx: Context[Never]) -> None:
        await ctx.resources.enter_async_context(sole_sender(self.env.home))
        self.unconfirmed.since = now()

    async def receive(self, message: Never, ctx: Context[Never]) -> None:
        """Do nothing, since the couriers are woken directly."""

    async def stop(self, ctx: Context[Never]) -> None:
        await self.env.parts.aclose()


def branch(env: Env) -> Node:
    unconfirmed = UnconfirmedSends()
    couriers: Keyed[Message[Never]] = Keyed(
        "couriers",
        lambda chat: Courier(Delivery(chat, env, unconfirmed)),
        policy=Policy(stop_deadline=3),
    )

    async def wake_couriers() -> None:
        for chat in await env.db.read(store.waiting_chats):
            couriers.wake(chat, Wake())

    env.wakeups.on(MessageQueued, lambda queued: couriers.wake(queued.chat, Wake()))
    dispatcher = Child(Ref[Never]("dispatcher"), lambda: Dispatcher(env, unconfirmed))
    return Supervisor("outbox", dispatcher, couriers, rounds(env, "waiting", wake_couriers))
