"""Couriers: one per destination, so that order is kept and a slow chat holds up no other."""

import logging

import trio
from attrs import define, frozen

from actors import Actor, Child, Context, Keyed, Node, Policy, Ref, Supervisor
from enso.operations import Env
from enso.outbox import store
from enso.outbox.model import Outgoing
from enso.transports.base import NobodyThere, Rejected, TryLater
from enso.transports.hub import Transports

MAX_PAUSE = 30.0
log = logging.getLogger(__name__)


@frozen
class Wake: ...


@define
class Courier(Actor[Wake]):
    """Delivers one chat's queued rows, part by part, recording each receipt."""

    chat: str
    env: Env
    transports: Transports

    async def start(self, ctx: Context[Wake]) -> None:
        ctx.ref.wake(Wake())

    async def receive(self, message: Wake, ctx: Context[Wake]) -> None:
        pause = 1.0
        while row := await self.env.db.read(store.next_queued, self.chat):
            try:
                await self._deliver(row)
                pause = 1.0
            except NobodyThere:
                return
            except TryLater as error:
                log.warning("Message %d to %s must wait: %s", row.id, row.place, error)
                await trio.sleep(error.after or pause)
                pause = min(pause * 2, MAX_PAUSE)

    async def _deliver(self, row: Outgoing) -> None:
        transport, db = self.transports.get(row.place.transport), self.env.db
        parts, receipts = transport.render(row.text), list(row.receipts)
        try:
            for part in parts[len(receipts) :]:
                receipts.append(await transport.send(row.place, part))
                if len(receipts) < len(parts):
                    await db.insist(store.record_progress, row.id, receipts, "queued")
        except Rejected as error:
            log.error("Message %d to %s is parked: %s", row.id, row.place, error)
            await db.insist(store.record_progress, row.id, receipts, "parked", str(error))
        else:
            await db.insist(store.record_progress, row.id, receipts, "delivered")


@define
class Dispatcher(Actor[Wake]):
    """On each tick, wakes the couriers that have rows waiting."""

    env: Env

    async def receive(self, message: Wake, ctx: Context[Wake]) -> None:
        for chat in await self.env.db.read(store.waiting_chats):
            self.env.changed("outbox", chat)


def branch(env: Env, transports: Transports) -> Node:
    couriers: Keyed[Wake] = Keyed(
        "couriers", lambda chat: Courier(chat, env, transports), policy=Policy(stop_deadline=3)
    )
    dispatcher: Ref[Wake] = Ref("dispatcher")
    env.on("outbox", lambda chat: couriers.wake(chat, Wake()))
    env.on("tick", lambda _: dispatcher.wake(Wake()))
    return Supervisor("outbox", couriers, Child(dispatcher, lambda: Dispatcher(env)))
