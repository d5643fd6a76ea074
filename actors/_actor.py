"""What an actor implements, and what it is given."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Generic, TypeVar, TypeVarTuple

import trio

from actors._ref import Ref

M = TypeVar("M")
Args = TypeVarTuple("Args")


class Context(Generic[M]):
    """One life of an actor: its own address, its tasks, and what it holds.

    `resources` is closed after the tasks have ended, by a crash as much as by a stop, so a lock
    put there is free for the next life.
    """

    def __init__(self, ref: Ref[M], nursery: trio.Nursery, resources: AsyncExitStack) -> None:
        self.ref = ref
        self.resources = resources
        self._nursery = nursery

    @property
    def tasks(self) -> int:
        """How many spawned tasks are running. An actor with any is never idle."""
        return len(self._nursery.child_tasks)

    def spawn(self, work: Callable[[*Args], Awaitable[object]], *args: *Args) -> None:
        """Run slow work beside the mailbox. If it raises, the actor crashes."""
        self._nursery.start_soon(work, *args)


class Actor(ABC, Generic[M]):
    """Handles messages of type `M`, one at a time. Each restart makes a new instance."""

    async def start(self, ctx: Context[M]) -> None:
        """Runs before the first message. Later siblings start once it returns."""

    @abstractmethod
    async def receive(self, message: M, ctx: Context[M]) -> None:
        """Handle one message. If this raises, the message is dropped and the actor restarts."""

    async def stop(self, ctx: Context[M]) -> None:
        """Runs on an orderly stop, within the deadline. Spawned tasks are cancelled after it."""
