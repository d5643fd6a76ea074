"""One process of an agent CLI: its pipes, its turns and its end."""

import logging
import math
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress

import trio

from enso.core import processes
from enso.core.errors import EnsoError
from enso.engine.callers import CallingAgent, RunningAgents
from enso.providers.model import Failed, Mode
from enso.providers.protocols.base import MISSHAPEN, Protocol, TurnListener
from enso.sandbox.wrapper import is_sandbox_below

EXIT_GRACE = 3.0
INTERRUPT_GRACE = 1.0
log = logging.getLogger(__name__)


class AgentProcess:
    """`run` it in a task of its own; other tasks then take turns with it, one at a time."""

    def __init__(self, protocol: Protocol, identity: CallingAgent, agents: RunningAgents) -> None:
        self.protocol = protocol
        self.identity = identity  # Whom Enso takes its calls to come from.
        self.ended = trio.Event()
        self.exit_code: int | None = None
        self.stderr = processes.Tail(8192)
        self.background_commands = 0
        self._agents = agents
        self._pid: int | None = None
        self._life = trio.CancelScope()
        self._mid_turn = True  # Ending it now means ending all that it started, at once.
        self._failure: Failed | None = None
        self._waits: set[trio.CancelScope] = set()

    @property
    def is_open(self) -> bool:
        return not self._life.cancel_called

    def close(self) -> None:
        self._life.cancel()

    def close_after(self, seconds: float) -> None:
        """End after this long, unless a turn comes first."""
        self._life.deadline = trio.current_time() + seconds

    async def take_turn(self, prompt: str, listener: TurnListener, mode: Mode | None) -> bool:
        """Run a turn to its result. False if the process ended first.

        Cancelling ends the process and all that it started, and waits until they are gone.
        """
        self._mid_turn = True
        self._life.deadline = math.inf
        self.protocol.listener = listener
        try:
            if await self._unless_ended(lambda: self._converse(prompt, mode)):
                self._mid_turn = False
                await self._tidy_between_turns()
            elif self._failure:
                listener.tell(self._failure)
            return not self._mid_turn
        finally:
            if self._mid_turn:
                await self._abort()
            self.protocol.listener = TurnListener()

    async def steer(self, text: str) -> bool:
        return self._mid_turn and await self._unless_ended(lambda: self.protocol.steer(text))

    async def _converse(self, prompt: str, mode: Mode | None) -> bool:
        sandbox = self.protocol.launch.sandbox
        if sandbox is not None and self._pid is not None:
            await sandbox.set_placeholders()
        try:
            await self.protocol.converse(prompt, mode)
        except MISSHAPEN as error:
            self.protocol.listener.tell(Failed(f"an answer was unreadable ({error!r})", "protocol"))
        return True

    async def _tidy_between_turns(self) -> None:
        """Leave a repository as it was, unless a command is still running in a sandbox."""
        launch = self.protocol.launch
        if launch.sandbox is None or self._pid is None or launch.cwd == launch.workspace:
            return
        if not await trio.to_thread.run_sync(is_sandbox_below, self._pid):
            await launch.sandbox.clear_placeholders()

    async def _abort(self) -> None:
        if self.is_open:
            with trio.move_on_after(INTERRUPT_GRACE, shield=True), suppress(*MISSHAPEN):
                await self.protocol.interrupt()
        self.close()
        with trio.CancelScope(shield=True):
            await self.ended.wait()

    async def _unless_ended(self, work: Callable[[], Awaitable[bool]]) -> bool:
        with trio.CancelScope() as wait:
            self._waits.add(wait)
            try:
                return not self.ended.is_set() and await work()
            finally:
                self._waits.remove(wait)
        return False

    async def run(self) -> None:
        """Start the program and serve its pipes. Cancelling is the same as `close`."""
        try:
            with self._life:
                await self._run_in_its_sandbox()
        except processes.CannotStart as error:
            self._failure = Failed(error.reason, "missing")
        except OSError as error:
            self._failure = Failed(f"its sandbox could not be made ({error})", "other")
        finally:
            self.close()
            self.ended.set()
            for wait in self._waits:
                wait.cancel()

    async def _run_in_its_sandbox(self) -> None:
        launch = self.protocol.launch
        provider = self.protocol.provider
        argv = self.protocol.command.argv
        env = launch.env | self.protocol.command.env
        sandbox = launch.sandbox
        async with AsyncExitStack() as stack:
            if sandbox is not None:
                await stack.enter_async_context(sandbox.opened(self.identity))
            if sandbox is not None and not provider.has_own_sandbox:
                argv = sandbox.wrap(argv, launch.cwd, env, has_network=True)
            started = processes.started(argv, launch.cwd, env, is_agent=True)
            child = await stack.enter_async_context(started)
            self._pid = child.process.pid
            log.info("Running %s in %s", launch.agent, launch.cwd)
            with self._agents.listing(child.process.pid, self.identity):
                try:
                    await self._serve_pipes(child)
                finally:
                    await self._let_exit(child)

    async def _serve_pipes(self, child: processes.Running) -> None:
        async with trio.open_nursery() as writer:
            writer.start_soon(self._write, child)
            async with trio.open_nursery() as readers:
                readers.start_soon(self._read, child)
                readers.start_soon(self.stderr.fill, child.stderr)
                self.exit_code = await child.process.wait()
                # Something it forked may hold the pipes open for ever.
                readers.cancel_scope.deadline = trio.current_time() + processes.PIPE_GRACE
            # A live process that exits by itself has crashed, and may have left a tool running.
            is_expected = not self.protocol.takes_more_turns
            child.tidy = is_expected and self.is_open and not readers.cancel_scope.cancel_called
            writer.cancel_scope.cancel()

    async def _let_exit(self, child: processes.Running) -> None:
        """An idle CLI gets the chance to save its session before any signal."""
        self.close()
        if self._mid_turn or self.background_commands or self.exit_code is not None:
            return
        with trio.move_on_after(EXIT_GRACE, shield=True):
            await child.stdin.aclose()
            await processes.Tail(1).fill(child.stdout)
            self.exit_code = await child.process.wait()
            child.tidy = self.exit_code == 0

    async def _write(self, child: processes.Running) -> None:
        with suppress(trio.BrokenResourceError):
            async for text in self.protocol.outgoing:
                await child.stdin.send_all(text.encode(errors="replace"))
        await child.stdin.aclose()

    async def _read(self, child: processes.Running) -> None:
        try:
            await self.protocol.read(child.stdout)
        except EnsoError as error:
            self._failure = Failed(str(error), "other")
            self.close()
