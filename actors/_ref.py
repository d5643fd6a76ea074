"""An actor's address and the mailbox behind it."""

from collections import deque
from collections.abc import Callable
from typing import Any, Generic, TypeVar

import trio

M = TypeVar("M")
R = TypeVar("R")


class ActorError(Exception):
    """The actor crashed on a question, or has stopped."""


class Reply(Generic[R]):
    """Carries one answer back to `Ref.ask`. The first answer counts; later ones are ignored."""

    _value: R

    def __init__(self) -> None:
        self._done = trio.Event()
        self._error: Exception | None = None

    @property
    def answered(self) -> bool:
        return self._done.is_set()

    def send(self, value: R) -> None:
        if not self.answered:
            self._value = value
            self._done.set()

    def fail(self, error: Exception) -> None:
        """Raise `error` in the asker, without crashing the actor."""
        if not self.answered:
            self._error = error
            self._done.set()

    async def _wait(self) -> R:
        await self._done.wait()
        if self._error is not None:
            raise self._error
        return self._value


class Ref(Generic[M]):
    """Where to send an actor's messages. It outlives restarts, and so does what is queued."""

    def __init__(self, name: str, capacity: int = 256) -> None:
        self.name = name
        self._capacity = capacity
        self._queue: deque[tuple[M, Reply[Any] | None]] = deque()
        self._owed: list[Reply[Any]] = []
        self._reader = trio.lowlevel.ParkingLot()
        self._writers = trio.lowlevel.ParkingLot()
        self._closed = False

    @property
    def depth(self) -> int:
        """How many messages are waiting."""
        return len(self._queue)

    async def tell(self, message: M) -> None:
        """Queue a message, waiting for room. If cancelled, nothing was queued."""
        await self._put(message, None)

    async def ask(self, question: Callable[[Reply[R]], M]) -> R:
        """Send `question(reply)` and wait for the answer.

        Cancelling only stops the wait: a question already queued is still handled.
        """
        reply: Reply[R] = Reply()
        await self._put(question(reply), reply)
        return await reply._wait()

    def wake(self, message: M) -> None:
        """Queue a message unless an equal one is waiting. Never blocks and never fails."""
        if not self._closed and (message, None) not in self._queue:
            self._queue.append((message, None))
            self._reader.unpark()

    def urge(self, message: M) -> None:
        """Put a message ahead of all others, even in a full mailbox. Never blocks."""
        if not self._closed:
            self._queue.appendleft((message, None))
            self._reader.unpark()

    async def _put(self, message: M, reply: Reply[Any] | None) -> None:
        await trio.lowlevel.checkpoint_if_cancelled()
        while len(self._queue) >= self._capacity and not self._closed:
            await self._writers.park()
        if self._closed:
            raise ActorError(f"{self.name} has stopped")
        self._queue.append((message, reply))
        self._reader.unpark()
        if reply is None:
            await trio.lowlevel.cancel_shielded_checkpoint()

    def _take(self) -> M:
        message, reply = self._queue.popleft()
        self._writers.unpark()
        self._owed = [owed for owed in self._owed if not owed.answered]
        if reply is not None:
            self._owed.append(reply)
        return message

    def _fail_owed(self, reason: str) -> None:
        for reply in self._owed:
            reply.fail(ActorError(f"{self.name} {reason}"))
        self._owed.clear()

    def _close(self) -> None:
        self._closed = True
        self._owed += [reply for _, reply in self._queue if reply is not None]
        self._queue.clear()
        self._fail_owed("has stopped")
        self._writers.unpark_all()
