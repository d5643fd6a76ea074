"""What a provider module supplies: a command line, and the meaning of each output line."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, ClassVar

from attrs import Factory, frozen

from enso.config.agents import Agent
from enso.providers.model import Event

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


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
    assign: str | None = None
    tools: list[str] | None = None  # The command that serves Enso's tools over MCP.
    asks: bool = False  # Whether the CLI may ask for approval, which needs a live process.

    @property
    def session_flags(self) -> list[str]:
        if self.resume:
            return ["--resume", self.resume]
        return ["--session-id", self.assign] if self.assign else []

    @property
    def task_flags(self) -> list[str]:
        """Lets an agent in a safe mode write in its task's worktree."""
        directory = self.env.get("ENSO_TASK_DIR")
        return [f"--add-dir={directory}"] if directory and directory != str(self.cwd) else []

    def env_defaults(self, defaults: dict[str, str]) -> dict[str, str]:
        """Those of these variables that the user has not set."""
        return {name: value for name, value in defaults.items() if name not in self.env}

    @property
    def tool_env(self) -> dict[str, str]:
        """What the tool server needs to know who is calling."""
        return {name: value for name, value in self.env.items() if name.startswith("ENSO_")}


@frozen
class Command:
    argv: list[str]
    stdin: str
    env: dict[str, str] = Factory(dict)


class Provider(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    sign_in: ClassVar[str]  # The command that signs the CLI in.
    session_id: ClassVar[re.Pattern[str]] = UUID
    assigns_session: ClassVar[bool] = False  # Whether Enso may choose a new session's id.
    # Resumed from another directory, most CLIs work in the old one, or hang.
    session_travels: ClassVar[bool] = False

    # A new home starts from these: a model, the CLI's own safe mode, and what that permits.
    suggested_model: ClassVar[str]
    safe_args: ClassVar[tuple[str, ...]] = ()
    safe_means: ClassVar[str]

    @abstractmethod
    def command(self, launch: Launch) -> Command: ...

    @abstractmethod
    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        """Translate one JSON line. Unknown lines yield nothing."""

    def can_resume(self, launch: Launch) -> bool:
        """False when the session is known to be gone without asking the CLI."""
        return True


def gist(arguments: object) -> str:
    """The part of a tool's arguments that tells a person what it is doing."""
    if isinstance(arguments, dict):
        for key in ("command", "CommandLine", "file_path", "filePath", "path", "url", "query"):
            if isinstance(value := arguments.get(key), str):
                return value
    return ""
