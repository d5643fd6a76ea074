"""The persistence actor, and the handle through which everyone else uses it."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import apsw
import trio
from attrs import define, field, frozen

from actors import Actor, Child, Context, Ref, Reply
from enso.core.times import SYSTEM_CLOCK, Clock
from enso.store.failures import FAILURES
from enso.store.failures import StorageError as StorageError
from enso.store.schema import open_reader, open_writer
from enso.store.wakeups import Wakeups, collecting

P = ParamSpec("P")
R = TypeVar("R")
Work = Callable[[apsw.Connection], R]
StoreFunction = Callable[Concatenate[apsw.Connection, P], R]

READERS = 4
RETRY_SECONDS = 2.0
log = logging.getLogger(__name__)


@frozen
class WriteFailed:
    """The wake-up that follows each write that the disk or the file has refused."""

    problem: str


@frozen
class Write:
    work: Work[Any]
    reply: Reply[Any]


class Database:
    """Runs store functions: plain functions whose first argument is a connection.

    With `inline`, they run on the event loop, because a test's autojump clock would take a busy
    thread for idleness.
    """

    def __init__(self, path: Path, *, clock: Clock = SYSTEM_CLOCK, inline: bool = False) -> None:
        self.path = path
        self.clock = clock
        self.wakeups = Wakeups()
        self.trouble: str | None = None  # Why writes are failing or waiting just now.
        self._inline = inline
        self._ref: Ref[Write] = Ref("persistence")
        self._idle_readers: list[apsw.Connection] = []
        self._reading = trio.CapacityLimiter(READERS)

    def node(self) -> Child[Write]:
        """The writer, to be supervised. A handle whose node is not running can only read."""
        return Child(self._ref, lambda: Persistence(self))

    async def write(self, fn: StoreFunction[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Run `fn` in one transaction and return after the commit; if it raises, nothing changes.

        Cancelling stops the wait, not the write, and its wake-ups are still sent.
        """
        return await self.maintain(lambda db: _transact(db, lambda db: fn(db, *args, **kwargs)))

    async def write_with_retry(
        self, fn: StoreFunction[P, R], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        """Like `write`, but tried until the disk takes it, for results that exist nowhere else."""
        while True:
            try:
                return await self.write(fn, *args, **kwargs)
            except StorageError:
                await trio.sleep(RETRY_SECONDS)

    async def maintain(self, work: Work[R]) -> R:
        """Use the write connection outside a transaction, as a checkpoint must."""
        result: R = await self._ref.ask(lambda reply: Write(work, reply))
        return result

    async def read(self, fn: StoreFunction[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Run `fn` on a read-only connection, against one snapshot."""

        def on_snapshot() -> R:
            try:
                db = self._idle_readers.pop()
            except IndexError:
                db = open_reader(self.path)
            try:
                return _transact(db, lambda db: fn(db, *args, **kwargs), "DEFERRED")
            finally:
                self._idle_readers.append(db)

        try:
            async with self._reading:
                return await self._off_loop(on_snapshot)
        except FAILURES as error:
            raise StorageError(error, self.path) from None

    async def _off_loop(self, work: Callable[[], R]) -> R:
        with self.clock.in_use():
            if self._inline:
                return work()
            return await trio.to_thread.run_sync(work)


def _transact(db: apsw.Connection, work: Work[R], kind: str = "IMMEDIATE") -> R:
    db.execute(f"BEGIN {kind}")
    try:
        result = work(db)
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")
    return result


@define
class Persistence(Actor[Write]):
    """Owns the one write connection, and sends each commit's wake-ups.

    A store function's error goes to its caller.
    """

    handle: Database
    _db: apsw.Connection = field(init=False)

    async def start(self, ctx: Context[Write]) -> None:
        self._db = await self._outwaiting_locks(lambda: open_writer(self.handle.path))
        ctx.resources.callback(self._close)

    async def receive(self, message: Write, ctx: Context[Write]) -> None:
        def work() -> tuple[Any, list[object]]:
            with collecting() as wakeups:
                return message.work(self._db), wakeups

        try:
            result, wakeups = await self._outwaiting_locks(work)
        except Exception as error:
            message.reply.fail(error)
            return
        message.reply.send(result)
        for wakeup in wakeups:
            self.handle.wakeups.send(wakeup)

    def _close(self) -> None:
        while self.handle._idle_readers:
            self.handle._idle_readers.pop().close()
        self._db.close()

    async def _outwaiting_locks(self, work: Callable[[], R]) -> R:
        """Wait out a foreign lock for as long as it takes: agents open enso.db too."""
        while True:
            try:
                # A crash that dropped this write would take its asker down too.
                with trio.CancelScope(shield=True):
                    result = await self.handle._off_loop(work)
            except apsw.BusyError:
                self._report("Another process holds enso.db's write lock; writes are waiting.")
                await trio.sleep(0.05)
            except FAILURES as error:
                failure = StorageError(error, self.handle.path)
                self._report(str(failure))
                self.handle.wakeups.send(WriteFailed(failure.message))
                raise failure from None
            else:
                self.handle.trouble = None
                return result

    def _report(self, trouble: str) -> None:
        if trouble != self.handle.trouble:
            log.warning("%s", trouble)
        self.handle.trouble = trouble
