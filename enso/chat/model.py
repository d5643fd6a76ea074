"""A message in the inbox, and what its turn starts from."""

from attrs import frozen

from enso.config.agents import Agent
from enso.config.model import Config
from enso.core.place import TERMINAL, Origin, main_of
from enso.outbox.model import Outgoing
from enso.providers.catalog import agent_problems
from enso.providers.model import Session
from enso.transports.base import Incoming


@frozen
class ChatTurn:
    id: int
    conversation: str
    workspace: str
    message: Incoming
    state: str
    command: str = ""  # The name of a command that was stored to be carried out later.
    repository: str = ""  # Where it runs, once that is settled. Empty for the workspace.
    is_placed: bool = False  # Whether that was settled by an earlier turn, which this repeats.

    @property
    def chat(self) -> str:
        """The conversation in which it was asked for."""
        return main_of(self.conversation)

    @property
    def number(self) -> int | None:
        """That of its background work, if it is a turn of some."""
        number = self.conversation.partition("#")[2]
        return int(number) if number else None

    @property
    def title(self) -> str:
        """How background work names itself. Other turns have no need to."""
        return f"Background work {self.number}" if self.number else ""


@frozen
class Choice:
    """What the `model` command last said in a conversation. None is the workspace's agent."""

    agent: Agent | None


@frozen
class ClaimedTurn:
    """A turn marked as running, with what it needs from the database."""

    turn: ChatTurn
    sessions: dict[str, Session]  # By provider; only those made in the turn's folder.
    background: list[Outgoing]
    choice: Choice | None = None


@frozen
class TurnQueued:
    conversation: str


@frozen
class CommandPending:
    """A command has been stored that waits for no turn."""

    conversation: str


@frozen
class TurnStopped:
    """A `stop` has been stored. `turn_id` is the turn that was running, if any."""

    conversation: str
    turn_id: int | None


@frozen
class SteerQueued:
    """A queued message that the running turn should take if it can."""

    turn: ChatTurn


@frozen
class Exchange:
    said: str
    reply: str
    turn_id: int = 0


def scopes_of(turn: ChatTurn) -> tuple[str, ...]:
    """The scopes whose grants apply to a turn. New grants are saved in the first."""
    workspace = f"workspace:{turn.workspace}"
    if turn.repository:
        return (f"repository:{turn.repository}", workspace)
    return (workspace,)


def agent_for(config: Config, workspace: str, choice: Choice | None) -> Agent:
    """A choice holds for as long as config.json would allow it."""
    if choice and choice.agent and not any(agent_problems(config, choice.agent)):
        return choice.agent
    return config.agent_for(workspace)


def workspace_of(origin: Origin, config: Config) -> str | None:
    """For a guest, a chat counts as bound only to a workspace that they were invited to."""
    if origin.transport == TERMINAL:
        return origin.channel
    workspace = config.bindings.get(origin.binding)
    if workspace and config.is_guest(origin):
        is_invited = origin.account in (config.workspace(workspace).guests or ())
        return workspace if is_invited else None
    return workspace
