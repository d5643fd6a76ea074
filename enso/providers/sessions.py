"""The sessions that a CLI keeps for a folder: listing them, and forking one that is open."""

from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import TypeVar

import trio
from attrs import evolve, frozen

from enso.core.errors import EnsoError
from enso.core.text import one_line
from enso.engine.callers import CallingAgent, RunningAgents
from enso.providers.launch import Command, Launch
from enso.providers.model import Event, Failed, Mode, Usage
from enso.providers.process import AgentProcess
from enso.providers.protocols.acp import VERSION
from enso.providers.protocols.base import LiveCli, Message, Protocol, TurnListener, UnsupportedFlag
from enso.providers.protocols.rpc import Respond, Rpc

T = TypeVar("T")
MAX_LISTED = 200
PATIENCE = 30  # Seconds that a CLI gets to list or fork.


@frozen
class ListedSession:
    id: str
    title: str
    updated_at: datetime
    file: str = ""  # Its transcript, where that is known.


class Sessions:
    """One CLI's sessions in the launch's directory. This base is for a CLI that tells nothing."""

    def __init__(self, provider: LiveCli, launch: Launch, agents: RunningAgents) -> None:
        self.provider = provider
        self.launch = launch
        self._agents = agents

    async def recent(self) -> list[ListedSession] | None:
        """The sessions in any order, or None if the CLI cannot list them."""
        return None

    def totals(self, session: ListedSession) -> Usage:
        """The running counters that a session has reached. This reads a file, and blocks."""
        return Usage()

    def is_open_elsewhere(self, id: str, *, is_warm: bool) -> bool:
        """Whether another process has it open. `is_warm` says that one of Enso's own has."""
        return False

    def desk_spoke_last(self, id: str) -> bool:
        """Whether its latest turn was taken at the desk. This reads a file, and blocks."""
        return False

    async def fork(self, id: str) -> str:
        """Copy a session, and return the copy's id."""
        raise EnsoError(f"That session is in use, and {self.provider.title} cannot fork one.")

    async def run(self, protocol: Protocol, prompt: str = "") -> None:
        """Start the CLI for one exchange, and raise if that fails."""
        failures = []

        def hear(event: Event) -> None:
            if isinstance(event, Failed):
                failures.append(event.detail)

        process = AgentProcess(protocol, CallingAgent({}), self._agents)
        has_result = False
        async with trio.open_nursery() as nursery:
            nursery.start_soon(process.run)
            with trio.move_on_after(PATIENCE):
                has_result = await process.take_turn(prompt, TurnListener(hear), None)
            process.close()
        if failures or not has_result:
            why = "; ".join(failures) or process.stderr.text.strip() or "it gave no answer"
            raise EnsoError(f"{self.provider.title} could not read its sessions: {one_line(why)}")

    async def inquire(self, calls: Callable[[Rpc], Awaitable[T]]) -> T:
        """Make some calls to the CLI's JSON-RPC server, with no model involved."""
        answers = []

        async def keep_answer(rpc: Rpc) -> None:
            answers.append(await calls(rpc))

        await self.run(_Inquiry(self.provider, self.launch, self._server(), keep_answer))
        return answers[0]

    def _server(self) -> Command:
        try:
            live = self.provider.live(self.launch)
        except UnsupportedFlag:
            live = self.provider.live(evolve(self.launch, args=[]))
        assert live is not None
        return live.command


class _Inquiry(Rpc):
    """Makes its calls in place of a prompt, and ignores whatever else the server says."""

    def __init__(
        self,
        provider: LiveCli,
        launch: Launch,
        command: Command,
        calls: Callable[[Rpc], Awaitable[None]],
    ) -> None:
        super().__init__(provider, launch)
        self.command = command
        self._make_calls = calls

    async def enter(self, mode: Mode) -> bool:
        return False

    async def prompt(self, text: str) -> None:
        await self._make_calls(self)

    def notified(self, method: str, params: Message) -> None:
        """Only the answers matter."""

    def asked(self, id: object, method: str, params: Message, respond: Respond) -> bool:
        return False


class AcpSessions(Sessions):
    """Listing and forking are both optional in ACP."""

    async def recent(self) -> list[ListedSession] | None:
        cwd = str(self.launch.cwd)

        async def calls(rpc: Rpc) -> list[ListedSession] | None:
            if "list" not in await self.greet(rpc):
                return None
            listed = await rpc.call("session/list", cwd=cwd)
            return [_listed(each) for each in listed["sessions"] if each.get("cwd", cwd) == cwd]

        return await self.inquire(calls)

    async def fork(self, id: str) -> str:
        async def calls(rpc: Rpc) -> str:
            if "fork" not in await self.greet(rpc):
                return ""
            where = {"cwd": str(self.launch.cwd), "mcpServers": []}
            forked = await rpc.call("session/fork", sessionId=id, **where)
            return str(forked["sessionId"])

        return await self.inquire(calls) or await super().fork(id)

    async def greet(self, rpc: Rpc) -> list[str]:
        """Open the connection, and return what the agent can do with sessions."""
        hello = await rpc.call("initialize", protocolVersion=VERSION, clientCapabilities={})
        offered = (hello.get("agentCapabilities") or {}).get("sessionCapabilities") or {}
        return [name for name, settings in offered.items() if settings is not None]


def _listed(fields: Message) -> ListedSession:
    updated_at = datetime.fromisoformat(fields.get("updatedAt") or "1970-01-01T00:00Z")
    title = str(fields.get("title") or "")
    return ListedSession(str(fields["sessionId"]), title, updated_at.astimezone(UTC))
