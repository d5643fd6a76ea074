"""The nodes of a supervision tree."""

import logging
import math
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Generic, TypeVar

import trio
from attrs import frozen

from actors._actor import Actor, Context
from actors._ref import Ref
from actors._restart import Budget, GaveUp, Policy

M = TypeVar("M")
DEFAULT = Policy()
log = logging.getLogger("actors")


@frozen
class Snapshot:
    """A node as it is now. `state` is new, running, restarting, stopping or stopped."""

    name: str
    state: str
    mailbox: int = 0
    tasks: int = 0
    restarts: int = 0
    last_error: str | None = None
    children: tuple["Snapshot", ...] = ()


class Node(ABC):
    """Something supervised. It runs once, and ends only by `stop` or by raising `GaveUp`."""

    def __init__(self, name: str, deadline: float) -> None:
        self.name = name
        self.state = "new"
        self._deadline = deadline
        # Shielded, so that a cancelled parent still stops its children one by one.
        self._scope = trio.CancelScope(shield=True)
        self._stop_asked = trio.Event()
        self._stopped = trio.Event()

    async def run(self, task_status: trio.TaskStatus[None] = trio.TASK_STATUS_IGNORED) -> None:
        try:
            with self._scope:
                await self._run(task_status)
        finally:
            self.state = "stopped"
            self._stopped.set()

    async def stop(self) -> None:
        """Ask the node to finish, cancel it at its deadline, and wait. Cannot be cancelled."""
        self._ask_to_stop()
        with trio.CancelScope(shield=True):
            await self._stopped.wait()

    def _ask_to_stop(self) -> None:
        if not self._stop_asked.is_set() and self.state != "stopped":
            self.state = "stopping"
            self._scope.deadline = trio.current_time() + self._deadline
            self._stop_asked.set()

    @abstractmethod
    async def _run(self, task_status: trio.TaskStatus[None]) -> None: ...

    @abstractmethod
    def snapshot(self) -> Snapshot: ...


class _Restarting(Node):
    def __init__(self, name: str, policy: Policy) -> None:
        super().__init__(name, policy.stop_deadline)
        self._budget = Budget(policy)
        self._starting: trio.TaskStatus[None] | None = None
        self.restarts = 0
        self.last_error: str | None = None

    async def _run(self, task_status: trio.TaskStatus[None]) -> None:
        self._starting = None if task_status is trio.TASK_STATUS_IGNORED else task_status
        # The first life is lived even if a stop came before it, so that its mailbox is handled.
        while not (self.restarts and self._stop_asked.is_set()):
            try:
                return await self._live()
            except Exception as group:
                error = _first(group)
                if self._starting is not None:
                    raise error from None  # Whoever awaits the start learns why it failed.
                log.error("%s crashed", self.name, exc_info=group)
                self.last_error = f"{type(error).__name__}: {error}"
                pause = self._budget.spend()
                if pause is None:
                    raise GaveUp(f"{self.name} keeps crashing ({self.last_error})") from error
            self.state = "restarting"
            self.restarts += 1
            with trio.move_on_after(pause):
                await self._stop_asked.wait()
        return None

    def _ready(self) -> None:
        if not self._stop_asked.is_set():
            self.state = "running"
        if self._starting is not None:
            self._starting.started()
            self._starting = None

    @abstractmethod
    async def _live(self) -> None:
        """One life, from start to crash or stop."""


def _first(error: Exception) -> Exception:
    if isinstance(error, ExceptionGroup):
        return _first(error.exceptions[0])
    return error


class Child(_Restarting, Generic[M]):
    """An actor at a fixed address, made anew by `factory` after each crash.

    On a stop it first handles what is already in its mailbox.
    """

    def __init__(
        self, ref: Ref[M], factory: Callable[[], Actor[M]], policy: Policy = DEFAULT
    ) -> None:
        super().__init__(ref.name, policy)
        self.ref = ref
        self._factory = factory
        self._ctx: Context[M] | None = None

    def snapshot(self) -> Snapshot:
        tasks = self._ctx.tasks if self._ctx else 0
        return Snapshot(
            self.name, self.state, self.ref.depth, tasks, self.restarts, self.last_error
        )

    def _ask_to_stop(self) -> None:
        super()._ask_to_stop()
        self.ref._reader.unpark()

    async def _run(self, task_status: trio.TaskStatus[None]) -> None:
        try:
            await super()._run(task_status)
        finally:
            self.ref._close()

    async def _live(self) -> None:
        try:
            async with AsyncExitStack() as resources, trio.open_nursery() as nursery:
                actor = self._factory()
                ctx = Context(self.ref, nursery, resources)
                self._ctx = ctx
                await actor.start(ctx)
                self._ready()
                while await self._has_mail(ctx):
                    await actor.receive(self.ref._take(), ctx)
                await actor.stop(ctx)
                nursery.cancel_scope.cancel()
        except Exception:
            self.ref._fail_owed("crashed")
            raise

    async def _has_mail(self, ctx: Context[M]) -> bool:
        if self.ref.depth:
            await trio.lowlevel.checkpoint()
        while not self.ref.depth:
            if self._stop_asked.is_set():
                return False
            await self._idle(ctx)
        return True

    async def _idle(self, ctx: Context[M]) -> None:
        await self.ref._reader.park()


class Task(_Restarting):
    """A supervised loop with no mailbox, such as a clock. A stop cancels it at once."""

    def __init__(
        self, name: str, work: Callable[[], Awaitable[object]], policy: Policy = DEFAULT
    ) -> None:
        super().__init__(name, policy)
        self._work = work
        self._deadline = 0

    def snapshot(self) -> Snapshot:
        return Snapshot(self.name, self.state, restarts=self.restarts, last_error=self.last_error)

    async def _live(self) -> None:
        self._ready()
        await self._work()


class Supervisor(Node):
    """Starts its children in order and stops them in reverse, each within its own deadline.

    When one gives up, the rest are stopped and `GaveUp` travels upwards.
    """

    def __init__(self, name: str, *children: Node) -> None:
        super().__init__(name, math.inf)
        self._children = children

    def snapshot(self) -> Snapshot:
        return Snapshot(self.name, self.state, children=tuple(c.snapshot() for c in self._children))

    async def _run(self, task_status: trio.TaskStatus[None]) -> None:
        started: list[Node] = []
        async with trio.open_nursery() as nursery:
            try:
                for child in self._children:
                    await nursery.start(child.run)
                    started.append(child)
                self.state = "running"
                task_status.started()
                await self._stop_asked.wait()
            finally:
                for child in reversed(started):
                    await child.stop()


@asynccontextmanager
async def running(node: Node) -> AsyncIterator[None]:
    """Run a tree during the block and stop it in order afterwards, however the block ends.

    The first error, the block's or the tree's, is raised bare rather than in a group.
    """
    try:
        async with trio.open_nursery() as nursery:
            await nursery.start(node.run)
            try:
                yield
            finally:
                await node.stop()
    except ExceptionGroup as group:
        error = _first(group)
        raise error from error.__cause__


@asynccontextmanager
async def supervised(
    factory: Callable[[], Actor[M]], policy: Policy = DEFAULT
) -> AsyncIterator[Ref[M]]:
    """Run one actor during the block."""
    ref: Ref[M] = Ref("actor")
    async with running(Child(ref, factory, policy)):
        yield ref
