"""The persistence actor, and the handle through which everyone else uses it."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeVar

import apsw
import trio
from attrs import Factory, define, field, frozen

from actors import Actor, Child, Context, Ref, Reply
from enso.core.times import SYSTEM_CLOCK, Clock
from enso.store.failures import FAILURES
from enso.store.failures import StorageError as StorageError
from enso.store.schema import READER_BUSY_MS, open_reader, open_writer
from enso.store.wakeups import Wakeups, collecting

P = ParamSpec("P")
R = TypeVar("R")
Work = Callable[[apsw.Connection], R]
StoreFunction = Callable[Concatenate[apsw.Connection, P], R]

READERS = 4
MAX_SHARING = 32  # Writes in one commit.
RETRY_SECONDS = 2.0
log = logging.getLogger(__name__)


@frozen
class WriteFailed:
    """The wake-up that follows each write that the disk or the file has refused."""

    problem: str


@frozen
class Write:
    """Work for a transaction, which other writes may share."""

    work: Work[Any]
    reply: Reply[Any]


@frozen
class Maintenance:
    """Work that has the write connection to itself, outside any transaction."""

    work: Work[Any]
    reply: Reply[Any]


Message = Write | Maintenance


@frozen
class _Done:
    """What became of one piece of work."""

    result: Any = None
    wakeups: list[object] = Factory(list)
    error: Exception | None = None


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
        self._ref: Ref[Message] = Ref("persistence")
        self._idle_readers: list[apsw.Connection] = []
        self._reading = trio.CapacityLimiter(READERS)

    def node(self) -> Child[Message]:
        """The writer, to be supervised. A handle whose node is not running can only read."""
        return Child(self._ref, lambda: Persistence(self))

    async def write(self, fn: StoreFunction[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Run `fn` in one transaction and return after the commit; if it raises, nothing changes.

        Cancelling stops the wait, not the write, and its wake-ups are still sent.
        """
        result: R = await self._ref.ask(partial(Write, lambda db: fn(db, *args, **kwargs)))
        return result

    async def write_alone(self, fn: StoreFunction[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Like `write`, for SQL that is not Enso's: an `OR ROLLBACK` would undo its neighbours."""
        return await self.maintain(lambda db: transact(db, lambda db: fn(db, *args, **kwargs)))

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
        result: R = await self._ref.ask(partial(Maintenance, work))
        return result

    async def read(self, fn: StoreFunction[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Run `fn` on a read-only connection, against one snapshot."""

        def on_snapshot() -> R:
            try:
                db = self._idle_readers.pop()
            except IndexError:
                db = open_reader(self.path)
            try:
                return transact(db, lambda db: fn(db, *args, **kwargs), "DEFERRED")
            finally:
                self._idle_readers.append(db)

        try:
            async with self._reading:
                return await self._off_loop(on_snapshot)
        except FAILURES as error:
            raise StorageError(error, self.path) from None

    async def glance(self, fn: StoreFunction[P, R], *args: P.args, **kwargs: P.kwargs) -> R:
        """Like `read`, for a few rows that an index leads to.

        It runs on the event loop, as the way to a thread and back takes longer than the reading.
        Whatever would have to wait, or fails, is left to `read`.
        """
        await trio.lowlevel.checkpoint_if_cancelled()
        try:
            db = self._idle_readers.pop()
        except IndexError:
            return await self.read(fn, *args, **kwargs)
        try:
            with suppress(apsw.BusyError, *FAILURES), self.clock.in_use():
                db.set_busy_timeout(0)
                return transact(db, lambda db: fn(db, *args, **kwargs), "DEFERRED")
        finally:
            db.set_busy_timeout(READER_BUSY_MS)
            self._idle_readers.append(db)
        return await self.read(fn, *args, **kwargs)

    async def _off_loop(self, work: Callable[[], R]) -> R:
        with self.clock.in_use():
            if self._inline:
                return work()
            return await trio.to_thread.run_sync(work)


def transact(db: apsw.Connection, work: Work[R], kind: str = "IMMEDIATE") -> R:
    db.execute(f"BEGIN {kind}")
    try:
        result = work(db)
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")
    return result


def _collect(db: apsw.Connection, work: Work[Any]) -> _Done:
    with collecting() as wakeups:
        return _Done(work(db), wakeups)


def _commit_together(db: apsw.Connection, works: list[Work[Any]]) -> list[_Done]:
    """Do the works in one transaction. One that raises is undone alone, unless the disk is why."""
    if len(works) == 1:
        return [transact(db, partial(_collect, work=works[0]))]
    return transact(db, lambda db: [_in_savepoint(db, work) for work in works])


def _in_savepoint(db: apsw.Connection, work: Work[Any]) -> _Done:
    try:
        with db:
            done = _collect(db, work)
    except Exception as error:
        if isinstance(error, FAILURES) or not db.in_transaction:
            raise
        return _Done(error=error)
    return done


@define
class Persistence(Actor[Message]):
    """Owns the one write connection, and sends each commit's wake-ups.

    Writes that are waiting together share a commit, and so one wait for the disk. A store
    function's error goes to its caller.
    """

    handle: Database
    _db: apsw.Connection = field(init=False)
    _gathered: list[Write] = Factory(list)

    async def start(self, ctx: Context[Message]) -> None:
        self._db = await self._outwaiting_locks(lambda: open_writer(self.handle.path))
        ctx.resources.callback(self._close)

    async def receive(self, message: Message, ctx: Context[Message]) -> None:
        if isinstance(message, Write):
            self._gathered.append(message)
            if not ctx.ref.depth or len(self._gathered) >= MAX_SHARING:
                await self._commit_gathered()
        else:
            await self._commit_gathered()
            await self._answer([message], lambda: [_collect(self._db, message.work)])

    async def _commit_gathered(self) -> None:
        writes = self._gathered
        self._gathered = []
        if writes:
            works = [write.work for write in writes]
            await self._answer(writes, partial(_commit_together, self._db, works))

    async def _answer(self, messages: Sequence[Message], work: Callable[[], list[_Done]]) -> None:
        try:
            outcomes = await self._outwaiting_locks(work)
        except Exception as error:
            outcomes = [_Done(error=error)] * len(messages)
        for message, done in zip(messages, outcomes, strict=True):
            if done.error is None:
                message.reply.send(done.result)
            else:
                message.reply.fail(done.error)
        for done in outcomes:
            for wakeup in done.wakeups:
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
