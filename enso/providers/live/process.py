"""A live process: its pipes, its turns and its end."""

import json
import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress

import trio

from enso.core import processes
from enso.core.errors import EnsoError
from enso.providers.live.dialect import Audience, Dialect
from enso.providers.live.rpc import Refusal
from enso.providers.model import Failed
from enso.providers.transcript import MISSHAPEN

EXIT_GRACE = 3.0
log = logging.getLogger(__name__)


class LiveProcess:
    """`run` it in a task of its own; other tasks then `take` turns with it, one at a time."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.ended = trio.Event()
        self.exit_code: int | None = None
        self.stderr = processes.Tail(8192)
        self.heard = 0
        self._life = trio.CancelScope()
        self._busy = True  # Work is in hand, so ending the process means ending its family.
        self._failure: Failed | None = None
        self._waits: set[trio.CancelScope] = set()

    @property
    def usable(self) -> bool:
        return not self._life.cancel_called

    def close(self) -> None:
        self._life.cancel()

    def rest(self, seconds: float) -> None:
        """End after this long, unless a turn comes first."""
        self._life.deadline = trio.current_time() + seconds

    async def take(self, prompt: str, audience: Audience) -> bool:
        """Run a turn. False if the process died first. Cancelling ends it and all it started."""
        self._busy, self._life.deadline, self.dialect.audience = True, math.inf, audience
        try:
            if await self._unless_ended(lambda: self._converse(prompt)):
                self._busy = False
            elif self._failure:
                audience.tell(self._failure)
            return not self._busy
        finally:
            self.dialect.audience = Audience()
            if self._busy:
                self.close()
                with trio.CancelScope(shield=True):
                    await self.ended.wait()

    async def steer(self, text: str) -> bool:
        return self._busy and await self._unless_ended(lambda: self.dialect.steer(text))

    async def _converse(self, prompt: str) -> bool:
        try:
            await self.dialect.take(prompt)
        except Refusal as error:
            self.dialect.audience.tell(Failed(str(error)))
        except MISSHAPEN as error:
            self.dialect.audience.tell(Failed(f"an answer was unreadable ({error!r})", "protocol"))
        return True

    async def _unless_ended(self, work: Callable[[], Awaitable[bool]]) -> bool:
        with trio.CancelScope() as wait:
            self._waits.add(wait)
            try:
                return not self.ended.is_set() and await work()
            finally:
                self._waits.remove(wait)
        return False

    async def run(self) -> None:
        launch, command = self.dialect.launch, self.dialect.command
        try:
            with self._life:
                async with processes.started(
                    command.argv, launch.cwd, launch.env | command.env
                ) as child:
                    try:
                        await self._attend(child)
                    finally:
                        await self._let_exit(child)
        except processes.CannotStart as error:
            self._failure = Failed(error.reason, "missing")
        finally:
            self.close()
            self.ended.set()
            for wait in self._waits:
                wait.cancel()

    async def _attend(self, child: processes.Running) -> None:
        async with trio.open_nursery() as writer:
            writer.start_soon(self._write, child)
            async with trio.open_nursery() as readers:
                readers.start_soon(self._read, child)
                readers.start_soon(self.stderr.fill, child.stderr)
                self.exit_code = await child.process.wait()
                readers.cancel_scope.deadline = trio.current_time() + processes.PIPE_GRACE
            writer.cancel_scope.cancel()

    async def _let_exit(self, child: processes.Running) -> None:
        """An idle CLI gets the chance to save its session before any signal."""
        self.close()
        if not self._busy:
            with trio.move_on_after(EXIT_GRACE, shield=True):
                await child.stdin.aclose()
                await processes.Tail(1).fill(child.stdout)
                child.tidy = await child.process.wait() == 0

    async def _write(self, child: processes.Running) -> None:
        with suppress(trio.BrokenResourceError):
            async for message in self.dialect.outgoing:
                line = json.dumps(message, ensure_ascii=False) + "\n"
                await child.stdin.send_all(line.encode(errors="replace"))

    async def _read(self, child: processes.Running) -> None:
        try:
            async for line in processes.lines(child.stdout):
                self.heard += 1
                try:
                    if line.lstrip().startswith(b"{"):
                        self.dialect.hear(json.loads(line))
                except MISSHAPEN:
                    log.debug("Unreadable line from a live provider: %r", line[:200])
        except EnsoError as error:
            self._failure = Failed(str(error), "other")
            self.close()
