"""The processes that outlive their turn: warm ones, and those with a command in the background."""

import logging

import trio
from attrs import define, evolve

from actors import Node, Task
from enso.config.model import AgentSettings
from enso.providers.model import (
    BackgroundCommands,
    Continuity,
    Event,
    Finished,
    Outcome,
    Session,
    Usage,
)
from enso.providers.process import AgentProcess
from enso.providers.protocols.base import TurnListener
from enso.providers.transcript import Transcript

# How long a CLI that runs once may stay after its result, with nothing in the background.
LINGER_SECONDS = 30.0
log = logging.getLogger(__name__)


@define
class IdleProcess:
    """A process between turns. What it says meanwhile is a late reply to its last turn."""

    process: AgentProcess
    fixed: object  # All that was settled when it started, and cannot change.
    session: Session | None
    continuity: Continuity
    settings: AgentSettings
    nursery: trio.Nursery
    _transcript: Transcript | None = None

    def begin_idling(self, *, healthy: bool) -> None:
        self.process.protocol.listener = TurnListener(self._hear)
        if not self.process.protocol.takes_more_turns:
            seconds = LINGER_SECONDS
        elif healthy:
            seconds = self.continuity.warm_seconds
        else:  # After a failure a new process is the better bet: it sees a new sign-in, for one.
            seconds = 0
        if healthy and self.process.background_commands:
            seconds = max(seconds, self.settings.timeout)
        self.process.close_after(seconds)

    def pass_on_late_reply(self) -> None:
        if self._transcript is not None:
            outcome = self._transcript.outcome(None, "")
            self._transcript = None
            self.session = outcome.session or self.session
            self.nursery.start_soon(self._deliver, outcome)

    def _hear(self, event: Event) -> None:
        if isinstance(event, BackgroundCommands):
            self.process.background_commands = event.count
            return
        if self._transcript is None:
            protocol = self.process.protocol
            launch = evolve(protocol.launch, resume=self.session.id if self.session else None)
            totals = self.session.totals if self.session else Usage()
            self._transcript = Transcript(protocol.provider, launch, totals)
        self._transcript.add(event)
        if isinstance(event, Finished):
            self.pass_on_late_reply()
            self.begin_idling(healthy=True)

    async def _deliver(self, outcome: Outcome) -> None:
        try:
            await self.continuity.on_late_reply(outcome)
        except Exception:  # Or it would take every other conversation's process with it.
            log.exception("A late reply in %s was not stored", self.continuity.key)


class ProcessPool:
    """Hosts the processes of conversations. Stopping it ends them all."""

    def __init__(self) -> None:
        self._nursery: trio.Nursery | None = None
        self._open = trio.Event()
        self._idle: dict[str, IdleProcess] = {}  # By conversation, the longest idle first.

    def node(self) -> Node:
        return Task("processes", self._host)

    async def _host(self) -> None:
        try:
            async with trio.open_nursery() as self._nursery:
                self._open.set()
                await trio.sleep_forever()
        finally:
            self._open = trio.Event()

    async def start(self, process: AgentProcess) -> None:
        await self._open.wait()
        assert self._nursery is not None
        self._nursery.start_soon(self._run, process)

    async def _run(self, process: AgentProcess) -> None:
        await process.run()
        for key, idle in list(self._idle.items()):
            if idle.process is process:
                del self._idle[key]
                idle.pass_on_late_reply()

    def keep(
        self,
        process: AgentProcess,
        fixed: object,
        outcome: Outcome,
        continuity: Continuity,
        settings: AgentSettings,
    ) -> None:
        """Take over a process whose turn has ended. Over the limit, the longest idle is closed."""
        if process.ended.is_set():
            return
        assert self._nursery is not None
        idle = IdleProcess(process, fixed, outcome.session, continuity, settings, self._nursery)
        idle.begin_idling(healthy=outcome.status == "ok")
        # One that is closing stays listed, so that its successor waits for the session's files.
        self._idle[continuity.key] = idle
        staying = [each.process for each in self._idle.values() if _is_staying(each.process)]
        for oldest in staying[: -settings.max_live]:
            oldest.close()

    def has_background(self, key: str) -> bool:
        idle = self._idle.get(key)
        return idle is not None and idle.process.is_open and idle.process.background_commands > 0

    def end_background(self, key: str) -> None:
        """End the commands that a conversation's last turn left running, with their process."""
        if self.has_background(key):
            self._idle[key].process.close()

    def holds(self, key: str, session: str) -> bool:
        """Whether the conversation has a process left that may have this session open."""
        idle = self._idle.get(key)
        return idle is not None and (idle.session is None or idle.session.id == session)

    async def release(self, key: str) -> None:
        """End the conversation's process, if it has one, and wait until it is gone."""
        idle = self._idle.get(key)
        if idle is not None:
            idle.process.close()
            await idle.process.ended.wait()

    async def take(self, key: str, fixed: object, session: str | None) -> AgentProcess | None:
        """The conversation's process if it suits. If not, it has ended when this returns."""
        idle = self._idle.get(key)
        if idle is None:
            return None
        process = idle.process
        is_same = idle.fixed == fixed and idle.session is not None and idle.session.id == session
        if is_same and process.is_open and process.protocol.takes_more_turns:
            del self._idle[key]
            idle.pass_on_late_reply()
            return process
        await self.release(key)
        return None


def _is_staying(process: AgentProcess) -> bool:
    """False for one that is on its way out anyway."""
    has_purpose = process.protocol.takes_more_turns or process.background_commands > 0
    return process.is_open and has_purpose
