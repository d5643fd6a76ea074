"""What a provider module says about its CLI."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from attrs import Factory, evolve, frozen

from enso.config.agents import DEFAULT_MODEL, LADDER, Agent
from enso.core.errors import EnsoError
from enso.engine.callers import RunningAgents
from enso.providers.model import Event

if TYPE_CHECKING:
    from enso.providers.protocols.base import Protocol
    from enso.providers.sessions import Sessions

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
COMPACT = "/compact"  # A prompt that begins so asks the CLI to summarize its session.

# What the safe mode of most CLIs permits.
EDITS_AND_ENSO = "it may edit files in the workspace and run enso commands; the rest needs approval"

LineReader = Callable[[dict[str, Any]], Iterable[Event]]


@frozen
class Launch:
    """A turn with its settings resolved."""

    agent: Agent
    program: str
    args: list[str]
    prompt: str
    cwd: Path
    env: dict[str, str]
    structured: bool
    resume: str | None = None
    assign: str | None = None  # The id that Enso has chosen for a new session.
    tools: list[str] | None = None  # The command that serves Enso's tools over MCP.
    extra_folders: list[Path] = Factory(list)  # The run's own, besides `cwd`.
    asks: bool = False  # Whether a live CLI should send Enso its permission requests.
    guarded: bool = False
    tool_seconds: int = 0  # How long a call to Enso may wait for a person's consent.
    # In a repository, a file with the instructions that the CLI would have found in the workspace.
    instructions: Path | None = None

    @property
    def home(self) -> Path:
        return Path(self.env["ENSO_HOME"])

    @property
    def workspace(self) -> Path:
        return self.home / "workspaces" / self.env["ENSO_WORKSPACE"]

    @property
    def skill_folders(self) -> list[Path]:
        """Those of the workspace and the home."""
        return [self.workspace / "skills", self.home / "skills"]

    @property
    def is_compaction(self) -> bool:
        return self.resume is not None and self.prompt.partition(" ")[0] == COMPACT

    def cli_folder(self, variable: str, name: str) -> Path:
        """A CLI's own folder, which is in the user's home unless a variable has moved it."""
        return Path(self.env.get(variable) or Path(self.env.get("HOME", "/"), name))

    @property
    def folders(self) -> list[Path]:
        return [self.cwd, *self.extra_folders]

    @property
    def session_flags(self) -> list[str]:
        if self.resume:
            return ["--resume", self.resume]
        if self.assign:
            return ["--session-id", self.assign]
        return []

    @property
    def folder_flags(self) -> list[str]:
        """Lets an agent in a safe mode write in its other folders."""
        return [f"--add-dir={folder}" for folder in self.extra_folders]

    def model_flags(self, flag: str) -> list[str]:
        if self.agent.model == DEFAULT_MODEL:
            return []
        return [flag, self.agent.model]

    def env_defaults(self, defaults: Mapping[str, str]) -> dict[str, str]:
        """Those of these variables that the user has not set."""
        return {name: value for name, value in defaults.items() if name not in self.env}

    @property
    def tool_env(self) -> dict[str, str]:
        """What the tool server needs to know who is calling."""
        return {name: value for name, value in self.env.items() if name.startswith("ENSO_")}


@frozen
class Command:
    argv: list[str]
    stdin: str = ""
    env: dict[str, str] = Factory(dict)


class Provider:
    """All that Enso knows about one agent CLI.

    A subclass supplies `command` and `events`, to be run once per turn, or `live`, or both.
    """

    name: str
    title: str
    sign_in: str  # What its owner must do when it is signed out.
    needs = ""  # What else it needs, such as a recent version.
    runs_once = True  # Whether it has a `command`.

    session_id = UUID
    assigns_session = False  # Whether Enso may choose a new session's id.
    # Resumed from another directory, most CLIs work in the old one, or hang.
    session_travels = False
    resume_words: tuple[str, ...] = ()  # What a person types between the program and an id.
    compacts = False  # Whether it takes a `COMPACT` prompt.

    # When it heeds `Launch.instructions`. At other times they have to be put in the prompt.
    takes_instructions: Literal["always", "at_start", "never"] = "never"
    loads_skills_anywhere = False  # If not, those instructions list Enso's skills.
    # Of skills that share a name, it gets the one whose scope comes first here. If this is empty it
    # gets them all, and with None nobody knows.
    skill_precedence: tuple[str, ...] | None = None

    top_effort: str | None = None  # Its highest rung of the ladder, or None if it has no ladder.
    maker: str | None = None  # Whose models it takes, under their ids in the models.dev catalog.
    takes_any_maker = False  # Whether it takes everyone's, as maker/model.
    metered_key: str | None = None  # A variable that moves it from a subscription to metering.
    home_variables: tuple[str, ...] = ()  # The variables that move its files.

    # A new home starts from these: a model, the CLI's own safe mode, and what that permits.
    suggested_model = DEFAULT_MODEL
    safe_args: tuple[str, ...] = ()
    safe_means: str
    # Rules for everyday calls that this CLI asks about because it asks about nearly everything.
    everyday_rules: tuple[str, ...] = ()

    def command(self, launch: Launch) -> Command:
        """The command that runs one turn and exits."""
        raise TypeError(f"{self.title} can only run live.")

    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        """Translate one JSON line of that command's output. Unknown lines yield nothing."""
        yield from ()

    def line_reader(self) -> LineReader:
        """`events` for one run. Override it if a line's meaning depends on earlier ones."""
        return self.events

    def live(self, launch: Launch) -> "Protocol | None":
        """A protocol that can ask, be steered and stay warm. It may raise `UnsupportedFlag`."""
        return None

    def can_resume(self, launch: Launch) -> bool:
        """False when the session is known to be gone without asking the CLI."""
        return True

    def sessions(self, launch: Launch, agents: RunningAgents) -> "Sessions":
        """What it can tell of its sessions in the launch's directory."""
        from enso.providers.sessions import Sessions

        return Sessions(self, launch, agents)

    def refuse_compaction(self, launch: Launch) -> None:
        """For a `command` that would pass a `COMPACT` prompt on to the model."""
        if launch.is_compaction:
            raise EnsoError(
                f"{self.title} compacts only when it runs live, which a flag in its args prevents.",
                hint="`enso logs` names the flag.",
            )

    def first_settings(self) -> dict[str, Any]:
        """Its entry under `providers` in a new home's config.json."""
        return {"path": self.name, "args": list(self.safe_args)}

    def skill_folders(self) -> list[Path]:
        """Where it finds the user's own skills."""
        return []

    def warnings(self, args: list[str]) -> list[tuple[str, str]]:
        """What the doctor should say about running it with these flags, each with its fix."""
        return []

    def effort_problem(self, agent: Agent) -> str | None:
        if self.top_effort and agent.effort.lower() not in LADDER:
            return f"effort {agent.effort!r} is not one of {', '.join(LADDER)}"
        return None

    def ceiling(self, model: str) -> str | None:
        """The highest effort that this model supports."""
        return self.top_effort

    def effective(self, agent: Agent, configured_ceiling: str | None) -> Agent:
        """The agent with the effort that the CLI will really use."""
        ceiling = self.ceiling(agent.model)
        if ceiling is None or self.effort_problem(agent):
            return agent
        effort = min(agent.effort.lower(), configured_ceiling or ceiling, key=LADDER.index)
        return evolve(agent, effort=effort)


def user_folder(variable: str, default: str) -> Path:
    """A folder of the user's that a variable may have moved."""
    return Path(os.path.expanduser(os.environ.get(variable) or default))


def gist(arguments: object) -> str:
    """The part of a tool's arguments that tells a person what it is doing."""
    if isinstance(arguments, dict):
        for key in ("command", "CommandLine", "file_path", "filePath", "path", "url", "query"):
            value = arguments.get(key)
            if isinstance(value, str):
                return value
    return ""
