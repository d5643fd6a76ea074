"""A turn with its settings resolved, and what a protocol needs to know of the CLI that takes it."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from attrs import Factory, frozen

from enso.config.agents import DEFAULT_MODEL, Agent
from enso.core.folders import is_repository
from enso.providers.model import Event, Price
from enso.sandbox.box import Sandbox

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
COMPACT = "/compact"  # A prompt that begins so asks the CLI to summarize its session.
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
    resume: str | None = None
    assign: str | None = None  # The id that Enso has chosen for a new session.
    tools: list[str] | None = None  # The command that serves Enso's tools over MCP.
    extra_folders: list[Path] = Factory(list)  # The run's own, besides `cwd`.
    tool_seconds: int = 0  # How long a call to Enso may wait for a person's consent.
    # In a repository, a file with the instructions that the CLI would have found in the workspace.
    instructions: Path | None = None
    sandbox: Sandbox | None = None
    price: Price | None = None  # For a CLI that reports tokens but no cost.
    lacks_sandbox: bool = False  # It should have one, but none can work on this machine.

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
    def is_coding(self) -> bool:
        """Whether it works in a repository, or in a task's worktree."""
        return any(map(is_repository, self.folders))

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


class Cli:
    """What a CLI is called, how it is started and what its lines mean. `Provider` adds the rest."""

    name: str
    title: str
    sign_in: str  # What its owner must do when it is signed out.
    session_id = UUID
    has_own_sandbox = False  # Whether it is given the policy. If not, it runs in Enso's wrapper.
    litter: tuple[str, ...] = ()  # What that sandbox of its own leaves in a working directory.
    assigns_session = False  # Whether Enso may choose a new session's id.

    def command(self, launch: Launch) -> Command:
        """The command that runs one turn and exits."""
        raise TypeError(f"{self.title} can only run live.")

    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        """Translate one JSON line of that command's output. Unknown lines yield nothing."""
        yield from ()

    def line_reader(self) -> LineReader:
        """`events` for one run. Override it if a line's meaning depends on earlier ones."""
        return self.events

    def asks_about_edits(self, args: list[str]) -> bool:
        """Whether the owner's flags have it ask even about an edit that the sandbox allows."""
        words = [word for arg in args for word in arg.split("=", 1)]
        modes = [value for flag, value in pairwise(words) if flag == "--permission-mode"]
        return bool(modes) and modes[-1] in ("default", "manual")
