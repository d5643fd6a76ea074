"""Actors that exist only while their key has work."""

import logging
import math
from collections.abc import Awaitable, Callable
from contextvars import copy_context
from typing import Generic, TypeVar

import trio

from actors._actor import Actor, Context
from actors._ref import ActorError, Ref, Reply
from actors._restart import GaveUp, Policy
from actors._tree import DEFAULT, Child, Node, Snapshot

M = TypeVar("M")
R = TypeVar("R")
log = logging.getLogger("actors")


class _Member(Child[M]):
    def __init__(self, key: str, owner: "Keyed[M]") -> None:
        super().__init__(Ref(key), lambda: owner._factory(key), owner._policy)
        self._owner = owner

    async def _idle(self, ctx: Context[M]) -> None:
        with trio.move_on_after(self._owner._idle_after) as wait:
            await super()._idle(ctx)
        # No checkpoint lies between this test and leaving the registry, so a message either is
        # in the mailbox now or will start a new actor.
        if wait.cancelled_caught and not self.ref.depth and not ctx.tasks:
            self._owner._retire(self)
            self._ask_to_stop()


class Keyed(Node, Generic[M]):
    """One actor per key, started by its first message and retired after `idle_after` seconds.

    An actor that exhausts its restart budget is retired with its mailbox, and `on_give_up`
    is told its key; the others carry on. A key never has two actors at once.
    """

    def __init__(
        self,
        name: str,
        factory: Callable[[str], Actor[M]],
        *,
        idle_after: float = 60.0,
        policy: Policy = DEFAULT,
        on_give_up: Callable[[str], Awaitable[object]] | None = None,
    ) -> None:
        super().__init__(name, math.inf)
        self._factory = factory
        self._idle_after = idle_after
        self._policy = policy
        self._on_give_up = on_give_up
        self._members: dict[str, _Member[M]] = {}
        self._retiring: dict[str, _Member[M]] = {}
        self._nursery: trio.Nursery | None = None
        self._context = copy_context()
        self._past_restarts = 0

    def __contains__(self, key: str) -> bool:
        return key in self._members

    async def tell(self, key: str, message: M) -> None:
        await self._ref(key).tell(message)

    async def ask(self, key: str, question: Callable[[Reply[R]], M]) -> R:
        return await self._ref(key).ask(question)

    def wake(self, key: str, message: M) -> None:
        if not self._stop_asked.is_set():
            self._ref(key).wake(message)

    def urge(self, key: str, message: M) -> None:
        if not self._stop_asked.is_set():
            self._ref(key).urge(message)

    def snapshot(self) -> Snapshot:
        children = tuple(member.snapshot() for member in self._members.values())
        restarts = self._past_restarts + sum(child.restarts for child in children)
        return Snapshot(self.name, self.state, restarts=restarts, children=children)

    def _ref(self, key: str) -> Ref[M]:
        if self._stop_asked.is_set():
            raise ActorError(f"{self.name} has stopped")
        if key not in self._members:
            self._members[key] = member = _Member(key, self)
            if self._nursery is not None:
                # The actor outlives this message, so it must not inherit the sender's context.
                self._context.run(self._nursery.start_soon, self._host, member)
        return self._members[key].ref

    def _retire(self, member: _Member[M]) -> None:
        """Send later messages to a successor, which starts once this member has stopped."""
        self._forget(member)
        self._retiring[member.name] = member

    def _forget(self, member: _Member[M]) -> None:
        if self._members.get(member.name) is member:
            del self._members[member.name]
            self._past_restarts += member.restarts

    async def _run(self, task_status: trio.TaskStatus[None]) -> None:
        async with trio.open_nursery() as self._nursery:
            for member in self._members.values():
                self._nursery.start_soon(self._host, member)
            self.state = "running"
            task_status.started()
            try:
                await self._stop_asked.wait()
            finally:
                for member in self._members.values():
                    member._ask_to_stop()

    async def _host(self, member: _Member[M]) -> None:
        try:
            if member.name in self._retiring:
                await self._retiring[member.name].stop()
            await member.run()
        except GaveUp as error:
            log.error("%s: %s", self.name, error)
            self._forget(member)
            try:
                if self._on_give_up is not None:
                    await self._on_give_up(member.name)
            except Exception:
                log.exception("%s could not report the loss of %s", self.name, member.name)
        finally:
            self._forget(member)
            if self._retiring.get(member.name) is member:
                del self._retiring[member.name]
