"""What a provider module says about its CLI."""

import os
from itertools import chain, pairwise
from pathlib import Path
from typing import Any, Literal

from attrs import Factory, evolve, frozen

from enso.config.agents import DEFAULT_MODEL, LADDER, Agent
from enso.core.errors import EnsoError
from enso.engine.callers import RunningAgents
from enso.providers.launch import Command as Command
from enso.providers.launch import Launch as Launch
from enso.providers.protocols.base import LiveCli
from enso.providers.sessions import Sessions
from enso.sandbox.policy import Access

# What the safe mode of most CLIs permits.
EDITS_AND_ENSO = "it may edit its own files and run enso commands; other commands need approval"
WORKS_IN_SANDBOX = "it works freely in a sandbox that holds its own files; the rest needs approval"


@frozen
class SafeFlag:
    """Words of a CLI's safe mode. They are left out if the owner gives a flag of `unless`."""

    words: tuple[str, ...]
    unless: tuple[str, ...] = ()


@frozen
class SignInCheck:
    """How to ask a CLI whether it is signed in."""

    words: tuple[str, ...]
    refusal: str  # A pattern for the answer of a CLI that is signed out.
    # One for the settings or flags that lead it to a model, though it gives that answer.
    other_way: str


@frozen
class OwnFiles:
    """A CLI's own paths, and the variables that lead it to any that Enso has chosen."""

    paths: dict[Path, Access] = Factory(dict)
    variables: dict[str, str] = Factory(dict)


class Provider(LiveCli):
    """All that Enso knows about one agent CLI.

    A subclass supplies `command` and `events`, to be run once per turn, or `live`, or both.
    """

    needs = ""  # What else it needs, such as a recent version.
    sign_in_check: SignInCheck | None = None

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
    reports_cost = True  # If not, its tokens are priced from that catalog.
    takes_any_maker = False  # Whether it takes everyone's, as maker/model.
    metered_key: str | None = None  # A variable that moves it from a subscription to metering.
    home_variables: tuple[str, ...] = ()  # The variables that move its files.

    suggested_model = DEFAULT_MODEL  # For a new home.
    aliases: tuple[str, ...] = ()  # The short names that it takes for its models.
    safe_mode: tuple[SafeFlag, ...] = ()  # What it is always started with.
    safe_means: str  # What that permits.
    needs_sandbox = True
    bypass_flags: tuple[str, ...] = ()  # With one of these it asks nothing, and has no sandbox.
    sandbox_helpers: tuple[str, ...] = ()  # The programs that its own sandbox needs on Linux.
    asks_before_anything = False  # Whether it can be made to, where no sandbox can work.
    project_settings: tuple[str, ...] = ()  # What it loads from a folder, and may then execute.
    variable_prefixes: tuple[str, ...] = ()  # Those of the variables that are meant for it.
    # Rules for everyday calls that this CLI asks about because it asks about nearly everything.
    everyday_rules: tuple[str, ...] = ()

    def can_resume(self, launch: Launch) -> bool:
        """False when the session is known to be gone without asking the CLI."""
        return True

    def sessions(self, launch: Launch, agents: RunningAgents) -> Sessions:
        """What it can tell of its sessions in the launch's directory."""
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
        return {}

    def flags(self, args: list[str]) -> list[str]:
        """Its safe mode, and then the owner's flags, which win where the two conflict."""
        given = {arg.partition("=")[0] for arg in args}
        kept = [flag.words for flag in self.safe_mode if given.isdisjoint(flag.unless)]
        return [*chain.from_iterable(kept), *args]

    def is_bypassed(self, args: list[str]) -> bool:
        """Whether these flags turn its checks off. One of `bypass_flags` may have a value."""
        words = [word for arg in args for word in arg.split("=", 1)]
        given = {*words, *map(" ".join, pairwise(words))}
        return not given.isdisjoint(self.bypass_flags)

    def own_files(self, launch: Launch, cache: Path | None) -> OwnFiles:
        """What it needs inside the wrapper. With `cache`, it must keep its sessions there."""
        if cache is not None and not self.has_own_sandbox:
            raise EnsoError(
                f"{self.title} keeps everybody's sessions together, so a guest cannot be given it.",
                hint=f"Choose another agent for the workspace {launch.workspace.name}.",
            )
        return OwnFiles()

    def settings_files(self) -> list[Path]:
        """The user's files in which it may be told which variable holds its key."""
        return []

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
