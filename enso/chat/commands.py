"""Chat commands. Each runs inside the transaction that stores its message.

So a command is recorded, carried out and answered together or not at all, and a `restart` that
the platform delivers again does nothing.
"""

import re
from collections.abc import Callable

import apsw
from attrs import frozen

from enso.chat import store
from enso.chat.model import ChatTurn, agent_for
from enso.config.agents import LADDER, Agent
from enso.config.model import Config
from enso.config.rules import agent_problems
from enso.core.errors import EnsoError
from enso.core.text import count, one_line
from enso.core.times import parse_since


@frozen
class Result:
    """The reply, and what must happen outside the database once it is committed."""

    reply: str = ""
    stop_turn: int | None = None
    steer: ChatTurn | None = None
    restart: bool = False


Run = Callable[[apsw.Connection, ChatTurn, Config], Result]


def stop(db: apsw.Connection, turn: ChatTurn, config: Config) -> Result:
    turns = store.open_turns(db, turn.conversation)
    running = next((each.id for each in turns if each.state == "running"), None)
    for each in turns:
        store.abandon(db, each, "stopped" if each.id == running else "dropped")
    said = ["Stopped." if running else "Nothing is running."]
    if dropped := len(turns) - bool(running):
        said.append(f"Dropped {count(dropped, 'queued message')}.")
    return Result(" ".join(said), stop_turn=running)


def clear(db: apsw.Connection, turn: ChatTurn, config: Config) -> Result:
    store.forget_sessions(db, turn.conversation)
    return Result("Cleared. The next message starts a new session; history is kept.")


def status(db: apsw.Connection, turn: ChatTurn, config: Config) -> Result:
    agent = _agent(db, turn, config)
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


def steer(db: apsw.Connection, turn: ChatTurn, config: Config) -> Result:
    """Only a bare `steer` comes here. Text after it is queued, so that it cannot be lost."""
    return Result(f"Say what to add: `{_prefix(turn)}steer TEXT`")


def model(db: apsw.Connection, turn: ChatTurn, config: Config) -> Result:
    name = f"{_prefix(turn)}model"
    how = f"Send `{name} PROVIDER MODEL EFFORT` to change it here, or `{name} default` to go back."
    match turn.message.text.split()[1:]:
        case []:
            current = _agent(db, turn, config)
            return Result("\n\n".join([f"Agent: `{current}`", _choices(config), how]))
        case [word] if word.lower() == "default":
            store.choose(db, turn.conversation, None)
        case [provider, model, effort]:
            agent = Agent(provider.lower(), model, effort)
            if problems := list(agent_problems(config, agent)):
                return Result(f"Not changed: {one_line('; '.join(problems), 600)}.")
            store.choose(db, turn.conversation, agent)
        case _:
            return Result(f"Not changed: an agent is a provider, a model and an effort. {how}")
    return Result(f"From the next turn, this conversation uses {_agent(db, turn, config).label}.")


def _choices(config: Config) -> str:
    lines = [
        f"- `{name}`: "
        + (", ".join(f"`{each}`" for each in config.provider(name).models) or "any of its models")
        for name in config.provider_names
    ]
    if not lines:
        return "No provider is set up yet."
    return "\n".join([*lines, "", f"Efforts: {', '.join(LADDER)}"])


def usage(db: apsw.Connection, turn: ChatTurn, config: Config) -> Result:
    from enso.usage.report import for_chat, report

    try:
        since = parse_since(" ".join(turn.message.text[:80].split()[1:]) or "7d", config.zone)
    except EnsoError:
        return Result(f"Give a span or a date, as in `{_prefix(turn)}usage 30d`.")
    return Result(for_chat(report(db, since, config), config.zone))


def _agent(db: apsw.Connection, turn: ChatTurn, config: Config) -> Agent:
    return config.effective(agent_for(config, turn.workspace, store.choice(db, turn.conversation)))


def _prefix(turn: ChatTurn) -> str:
    return turn.message.text.lstrip()[0]


def help(db: apsw.Connection, turn: ChatTurn, config: Config) -> Result:
    prefix = _prefix(turn)
    return Result("\n".join(f"`{prefix}{name}`: {what}" for name, (_, what) in COMMANDS.items()))


COMMANDS: dict[str, tuple[Run, str]] = {
    "stop": (stop, "end the running turn and drop the queue"),
    "steer": (steer, "add the words that follow to the running turn"),
    "clear": (clear, "start a new session and keep the history (also `new`)"),
    "status": (status, "show the workspace, agent, session and queue"),
    "model": (model, "list the agents, or choose one for this conversation"),
    "usage": (usage, "show tokens and cost for a week, or a span such as 30d"),
    "retry": (retry, "run an interrupted, failed or stopped turn again"),
    "restart": (restart, "restart Enso"),
    "help": (help, "show this list"),
}
_ALIASES = {"new": "clear", "start": "help"}
_TAKE_WORDS = ("steer", "model", "usage")


def parse(text: str, prefixes: str) -> tuple[Run | None, str]:
    """The command that a message consists of, and the words after it.

    Anything else, such as a path, is for the agent.
    """
    found = re.fullmatch(r"(\W)([A-Za-z]+)(?:\s+(.*))?", text.strip(), re.DOTALL)
    if found and found[1] in prefixes:
        name, words = _ALIASES.get(found[2].lower(), found[2].lower()), found[3] or ""
        if name in COMMANDS and (not words or name in _TAKE_WORDS):
            return COMMANDS[name][0], words
    return None, ""
