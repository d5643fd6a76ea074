"""Chat commands. Each runs inside the transaction that stores its message.

So a command is recorded, carried out and answered together or not at all, and a `restart` that
the platform delivers again does nothing.
"""

import re
from collections.abc import Callable

import apsw
from attrs import frozen

from enso.chat import store
from enso.chat.model import ChatTurn
from enso.config.model import Config
from enso.core.text import count, one_line


@frozen
class Result:
    """The reply, and what must happen outside the database once it is committed."""

    reply: str
    stop_turn: int | None = None
    restart: bool = False


Run = Callable[[apsw.Connection, ChatTurn, Config], Result]


def stop(db: apsw.Connection, turn: ChatTurn, config: Config) -> Result:
    turns = store.open_turns(db, turn.conversation)
    running = next((each.id for each in turns if each.state == "running"), None)
    for each in turns:
        store.close_turn(db, each.id, "stopped" if each.id == running else "dropped")
    said = ["Stopped." if running else "Nothing is running."]
    if dropped := len(turns) - bool(running):
        said.append(f"Dropped {count(dropped, 'queued message')}.")
    return Result(" ".join(said), stop_turn=running)


def clear(db: apsw.Connection, turn: ChatTurn, config: Config) -> Result:
    store.forget_sessions(db, turn.conversation)
    return Result("Cleared. The next message starts a new session; history is kept.")


def status(db: apsw.Connection, turn: ChatTurn, config: Config) -> Result:
    agent = config.effective(config.agent_for(turn.workspace))
    session = store.sessions(db, turn.conversation, turn.workspace).get(agent.provider)
    states = [each.state for each in store.open_turns(db, turn.conversation)]
    lines = (
        f"Workspace: {turn.workspace}",
        f"Agent: {agent.label}",
        f"Session: {session.id if session else 'none yet'}",
        f"Queue: {states.count('running')} running, {states.count('queued')} waiting",
    )
    return Result("\n".join(lines))


def restart(db: apsw.Connection, turn: ChatTurn, config: Config) -> Result:
    return Result("Restarting.", restart=True)


def retry(db: apsw.Connection, turn: ChatTurn, config: Config) -> Result:
    if again := store.requeue_last(db, turn):
        return Result(f"Running “{one_line(again.message.text, 80)}” again.")
    return Result("There is no interrupted, failed or stopped turn to run again.")


def help(db: apsw.Connection, turn: ChatTurn, config: Config) -> Result:
    prefix = turn.message.text.lstrip()[0]
    return Result("\n".join(f"`{prefix}{name}`: {what}" for name, (_, what) in COMMANDS.items()))


COMMANDS: dict[str, tuple[Run, str]] = {
    "stop": (stop, "end the running turn and drop the queue"),
    "clear": (clear, "start a new session and keep the history (also `new`)"),
    "status": (status, "show the workspace, agent, session and queue"),
    "retry": (retry, "run an interrupted, failed or stopped turn again"),
    "restart": (restart, "restart Enso"),
    "help": (help, "show this list"),
}
_ALIASES = {"new": "clear", "start": "help"}


def parse(text: str, prefixes: str) -> Run | None:
    """The command that a message consists of. Anything else, such as a path, is for the agent."""
    if (found := re.fullmatch(r"\s*(\W)([A-Za-z]+)\s*", text)) and found[1] in prefixes:
        name = _ALIASES.get(found[2].lower(), found[2].lower())
        return COMMANDS[name][0] if name in COMMANDS else None
    return None
