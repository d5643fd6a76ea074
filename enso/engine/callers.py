"""Who is calling an operation: a person, one of the owner's scripts, or an agent."""

import os
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import trio
from attrs import Factory, define, frozen

from enso.core import lineage
from enso.core.folders import resolved
from enso.core.place import Origin, beside
from enso.core.text import KEBAB
from enso.home.paths import Home

REPOSITORY = "ENSO_REPOSITORY"  # The variable that names the repository a person has chosen.
BACKGROUND = "ENSO_TURN_BACKGROUND"  # The number of the background work that a turn belongs to.


@frozen
class Change:
    """Something that an agent may not do through Enso without consent, in words for a person.

    A `read:` rule covers one that only `reads` a path, and a `web` rule one that only `browses`.
    If it `runs_in` a folder, its text is a command, which an `outside:` rule covers.
    If it uses a server's `tool`, its first line is the question, and a `tool:` rule covers it.
    If undo cannot take it back, `lasting` is what history calls it.
    """

    text: str
    reads: str = ""
    browses: bool = False
    runs_in: str | None = None
    lasting: str = ""
    tool: str = ""


@frozen
class ConsentRequest:
    changes: list[Change]
    command: str  # What the owner could run instead.


class Silence(str):
    """The reason for a refusal that nobody gave, since the question went unanswered."""


AskConsent = Callable[[ConsentRequest], Awaitable[str | None]]  # Gives the reason if refused.


@define
class CallingAgent:
    """An agent's process, as Enso knows it rather than as it describes itself."""

    variables: dict[str, str]
    provider: str = ""
    has_acted: bool = True  # False until its model has called a tool.
    has_any_host: bool = False  # Whether its sandbox was started with `host:*`.
    temporary: Path | None = None  # Its sandbox's temporary folder, which is its own too.
    _ask: AskConsent | None = None
    _waits: set[trio.CancelScope] = Factory(set)

    @contextmanager
    def in_turn(self, variables: dict[str, str], ask: AskConsent) -> Iterator[None]:
        """During the block it acts for this turn. Questions still open at the end are withdrawn."""
        self.variables = variables
        self._ask = ask
        try:
            yield
        finally:
            self._ask = None
            for wait in self._waits:
                wait.cancel()

    async def ask_consent(self, request: ConsentRequest) -> str | None:
        """None if consent was given, and otherwise why it was not."""
        if self._ask is None:
            return "It needs the owner's consent, and nobody can be asked now."
        with trio.CancelScope() as wait:
            self._waits.add(wait)
            try:
                return await self._ask(request)
            finally:
                self._waits.remove(wait)
        return Silence("The turn ended before the owner answered.")


class RunningAgents:
    """The agent CLIs that this process has started, by pid."""

    def __init__(self) -> None:
        self._by_pid: dict[int, CallingAgent] = {}

    @contextmanager
    def listing(self, pid: int, agent: CallingAgent) -> Iterator[None]:
        self._by_pid[pid] = agent
        try:
            yield
        finally:
            del self._by_pid[pid]

    def identify(self, pid: int) -> CallingAgent | None:
        """The agent that a process descends from, if any. This reads other processes, and blocks.

        A process can change its own variables, but neither its ancestors nor theirs.
        """
        ancestors = lineage.ancestry(pid)
        if not ancestors:  # It has gone already, or is hidden, so it gets the least trust.
            return CallingAgent({})
        for process in ancestors:
            agent = self._by_pid.get(process.pid)
            if agent is not None:
                return agent
        parent = None
        for process in reversed(ancestors):
            env = lineage.agent_environment(process)
            if env is not None:
                return _agent_started_with(env, parent)
            parent = process.pid
        return None


def _agent_started_with(env: dict[str, str], parent: int | None) -> CallingAgent:
    """An agent of another Enso process, or something that an agent has left running."""
    variables = {name: value for name, value in env.items() if name.startswith("ENSO_")}
    is_genuine = lineage.marked_by(env) == str(parent) and parent != os.getpid()
    if not is_genuine:  # It chose its own variables, so it may not claim a folder by them.
        variables.pop("ENSO_TASK_DIR", None)
        variables.pop(REPOSITORY, None)
    return CallingAgent(variables)


def own_folders(home: Home, variables: Mapping[str, str]) -> list[Path]:
    """A run's working directory, and then its other folders.

    These are its workspace, and its conversation's repository or its task's worktree.
    """
    workspace = variables.get("ENSO_WORKSPACE", "")
    folders = [home.workspaces / workspace] if KEBAB.fullmatch(workspace) else []
    repository = Path(variables.get(REPOSITORY, ""))
    # It was chosen with its links resolved, so a link there now leads where nobody chose.
    if repository.is_absolute() and resolved(repository) == repository:
        folders.insert(0, repository)
    if variables.get("ENSO_TASK_DIR"):
        folders.append(Path(variables["ENSO_TASK_DIR"]))
    return list(dict.fromkeys(folders))


@frozen
class Caller:
    """Who is acting, by the ENSO_* variables of the calling process.

    With the guard on, `agent` is set if the process descends from one, and the variables are
    then those that Enso gave that agent.
    """

    variables: dict[str, str] = Factory(dict)
    agent: CallingAgent | None = None
    command: str = ""  # The command line that made the call.
    has_consent: bool = False  # Whether this call needed the owner's consent, and got it.

    def get(self, name: str) -> str | None:
        """The variable ENSO_<name>, unless it is unset or empty."""
        return self.variables.get(f"ENSO_{name}") or None

    @property
    def workspace(self) -> str:
        return self.get("WORKSPACE") or "default"

    @property
    def origin(self) -> Origin | None:
        return Origin.from_variables(self.variables)

    @property
    def conversation(self) -> str | None:
        """That of its turn, which for background work is not the chat's own."""
        origin = self.origin
        if origin is None:
            return None
        if self.variables.get(BACKGROUND):
            return beside(origin.conversation, self.variables[BACKGROUND])
        return origin.conversation

    @property
    def turn_id(self) -> int | None:
        text = self.get("TURN_ID") or ""
        if text.isdecimal():
            return int(text)
        return None

    @property
    def name(self) -> str:
        """For timelines and the outbox: beat:REF, job:NAME, task:REF, chat:USER or operator."""
        for kind in ("BEAT", "JOB", "TASK"):
            value = self.get(kind)
            if value:
                return f"{kind.lower()}:{value}"
        origin = self.origin
        if origin:
            return f"chat:{origin.user_id}"
        return "operator"

    @property
    def is_operator(self) -> bool:
        """True at a person's own terminal, false inside any turn, run or hook."""
        if self.agent is not None:
            return False
        return self.name == "operator" and not self.get("RUN_ID") and not self.turn_id
