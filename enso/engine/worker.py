"""The machine behind every actor that works through rows, one piece of work at a time."""

from abc import abstractmethod
from typing import Generic, TypeAlias, TypeVar

import trio
from attrs import frozen

from actors import Actor, Context

Work = TypeVar("Work")
Extra = TypeVar("Extra")


@frozen
class Wake:
    """The rows may hold something for this worker."""


@frozen
class _Finished:
    """The work in hand has ended."""


Message: TypeAlias = Wake | _Finished | Extra


class Worker(Actor[Message[Extra]], Generic[Work, Extra]):
    """When woken, looks for the next piece of work and does it in a child task.

    The mailbox stays open meanwhile. A wake that comes during the work is remembered, so the
    worker looks once more afterwards. Work that changes the rows wakes it through the commit,
    and work that changes nothing does not, so it never spins.

    A subclass supplies `next_work` and `perform`. `Extra` is the type of its own messages.
    """

    context: Context[Message[Extra]]
    _in_hand: Work | None = None
    _woken = False
    _stopping = False
    _scope: trio.CancelScope | None = None
    _ended: trio.Event | None = None
    _timer: trio.CancelScope | None = None

    @abstractmethod
    async def next_work(self) -> Work | None:
        """Look at the rows. This holds up the mailbox, so it waits on nothing but the database."""

    @abstractmethod
    async def perform(self, work: Work) -> None:
        """Do one piece of work. If this raises, the actor restarts and looks again."""

    async def woken_while_busy(self, work: Work) -> None:
        """React to a wake during `work`, for instance by cancelling it."""

    async def handle(self, message: Extra) -> None:
        """Handle one of the subclass's own messages."""

    def wind_down(self) -> None:
        """Bring the work in hand to an end, because the actor is stopping."""
        self.cancel_work()

    @property
    def is_busy(self) -> bool:
        return self._in_hand is not None

    @property
    def is_stopping(self) -> bool:
        return self._stopping

    def begin(self, work: Work) -> None:
        """Start work that came as a message instead of a row. The worker must not be busy."""
        assert not self.is_busy
        self._in_hand = work
        self._scope = trio.CancelScope()
        self._ended = trio.Event()
        self.context.spawn(self._perform_and_report, work, self._scope, self._ended)

    def cancel_work(self) -> None:
        """Cancel the work in hand, if any. The worker stays busy until it has cleaned up."""
        if self._scope is not None:
            self._scope.cancel()

    def wake_after(self, seconds: float) -> None:
        """Look again after this long, unless something else wakes the worker first."""
        self._timer = trio.CancelScope()
        self.context.spawn(self._ring, self._timer, seconds)

    async def start(self, ctx: Context[Message[Extra]]) -> None:
        # The wake that an earlier life was handling when it crashed is gone.
        self.context = ctx
        ctx.ref.wake(Wake())

    async def receive(self, message: Message[Extra], ctx: Context[Message[Extra]]) -> None:
        if isinstance(message, Wake):
            self._woken = True
            if self._in_hand is not None:
                await self.woken_while_busy(self._in_hand)
        elif isinstance(message, _Finished):
            self._in_hand = None
        else:
            await self.handle(message)
        if self._woken and not self.is_busy:
            await self._look()

    async def stop(self, ctx: Context[Message[Extra]]) -> None:
        """Wait for the work in hand to wind down. At the stop deadline it is cancelled."""
        self._stopping = True
        if self._ended is not None:
            self.wind_down()
            await self._ended.wait()

    async def _look(self) -> None:
        self._woken = False
        if self._timer is not None:
            self._timer.cancel()
        work = await self.next_work()
        if work is not None:
            self.begin(work)

    async def _perform_and_report(
        self, work: Work, scope: trio.CancelScope, ended: trio.Event
    ) -> None:
        with scope:
            await self.perform(work)
        ended.set()
        self.context.ref.wake(_Finished())

    async def _ring(self, timer: trio.CancelScope, seconds: float) -> None:
        with timer:
            await trio.sleep(max(0, seconds))
            self.context.ref.wake(Wake())
