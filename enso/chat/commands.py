"""Chat commands. Each runs inside the transaction that stores its message.

So a command is recorded, carried out and answered together or not at all, and a `restart` that
the platform delivers again does nothing.
"""

import re
from collections.abc import Callable

import apsw

from enso.authority import store as grant_store
from enso.authority.rules import Rule
from enso.chat import store
from enso.chat.memory_command import memory
from enso.chat.model import ChatTurn, TurnStopped, agent_for
from enso.config.agents import LADDER, Agent
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.text import as_code, count, one_line
from enso.core.times import parse_since
from enso.operations.wakeups import RestartRequested
from enso.outbox import store as outbox
from enso.providers.catalog import agent_problems, effective
from enso.store import after_commit

Run = Callable[[apsw.Connection, ChatTurn, Config], str]  # Returns the reply.


def stop(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    running = None
    dropped = 0
    for each in store.open_turns(db, turn.conversation):
        if each.state == "running":
            running = each.id
            store.abandon(db, each, "stopped")
        else:
            dropped += 1
            store.abandon(db, each, "dropped")
    after_commit(TurnStopped(turn.conversation, running))
    cut_short = outbox.drop_replies_underway(db, turn.message.origin)
    was_running = running or cut_short
    said = ["Stopped." if was_running else "Nothing is running."]
    if dropped:
        said.append(f"Dropped {count(dropped, 'queued message')}.")
    if cut_short:
        said.append("The rest of the reply is not sent.")
    return " ".join(said)


def clear(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    store.forget_sessions(db, turn.conversation)
    return "Cleared. The next message starts a new session; history is kept."


def status(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    agent = _agent(db, turn, config)
    session = store.sessions(db, turn.conversation, turn.workspace).get(agent.provider)
    states = [each.state for each in store.open_turns(db, turn.conversation)]
    lines = (
        f"Workspace: {turn.workspace}",
        f"Agent: {agent.label}",
        f"Session: {session.id if session else 'none yet'}",
        f"Queue: {states.count('running')} running, {states.count('queued')} waiting",
    )
    return "\n".join(lines)


def restart(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    after_commit(RestartRequested())
    return "Restarting."


def retry(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    again = store.requeue_last(db, turn)
    if again:
        return f"Running “{one_line(again.message.text, 80)}” again."
    return "There is no interrupted, failed or stopped turn to run again."


def steer(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    """Only a bare `steer` comes here. Text after it is queued, so that it cannot be lost."""
    return f"Say what to add: `{_prefix(turn)}steer TEXT`"


def model(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    name = f"{_prefix(turn)}model"
    how = f"Send `{name} PROVIDER MODEL EFFORT` to change it here, or `{name} default` to go back."
    match turn.message.text.split()[1:]:
        case []:
            current = _agent(db, turn, config)
            return "\n\n".join([f"Agent: `{current}`", _choices(config), how])
        case [word] if word.lower() == "default":
            store.choose(db, turn.conversation, None)
        case [provider, model, effort]:
            agent = Agent(provider.lower(), model, effort)
            problems = list(agent_problems(config, agent))
            if problems:
                return f"Not changed: {one_line('; '.join(problems), 600)}."
            store.choose(db, turn.conversation, agent)
        case _:
            return f"Not changed: an agent is a provider, a model and an effort. {how}"
    return f"From the next turn, this conversation uses {_agent(db, turn, config).label}."


def _choices(config: Config) -> str:
    lines = [
        f"- `{name}`: "
        + (", ".join(f"`{each}`" for each in config.provider(name).models) or "any of its models")
        for name in config.provider_names
    ]
    if not lines:
        return "No provider is set up yet."
    return "\n".join([*lines, "", f"Efforts: {', '.join(LADDER)}"])


def usage(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    from enso.usage.report import for_chat, report

    try:
        since = parse_since(" ".join(turn.message.text[:80].split()[1:]) or "7d", config.zone)
    except EnsoError:
        return f"Give a span or a date, as in `{_prefix(turn)}usage 30d`."
    return for_chat(report(db, since, config), config.zone)


def grants(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    name = f"{_prefix(turn)}grants"
    how = f"Send `{name} revoke ID` to take one back, or `{name} add RULE` to add one here."
    match turn.message.text.split(maxsplit=2)[1:]:
        case []:
            found = grant_store.list_grants(db)
            lines = [
                f"- {each.id}: {as_code(each.label)} for {as_code(each.scope)}" for each in found
            ]
            return "\n".join([*(lines or ["There are no grants."]), "", how])
        case [verb, id] if verb.lower() == "revoke" and re.fullmatch(r"[0-9]{1,18}", id.strip()):
            return f"Revoked {as_code(grant_store.revoke(db, int(id)).label)}."
        case [verb, rule] if verb.lower() == "add":
            (added,) = grant_store.add(db, f"workspace:{turn.workspace}", [Rule.parse(rule)])
            return f"Grant {added.id}: {as_code(added.label)} for {as_code(added.scope)}."
    return f"Not changed. {how}"


def _agent(db: apsw.Connection, turn: ChatTurn, config: Config) -> Agent:
    return effective(config, agent_for(config, turn.workspace, store.choice(db, turn.conversation)))


def _prefix(turn: ChatTurn) -> str:
    return turn.message.text.lstrip()[0]


def help(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    prefix = _prefix(turn)
    return "\n".join(f"`{prefix}{name}`: {what}" for name, (_, what) in COMMANDS.items())


COMMANDS: dict[str, tuple[Run, str]] = {
    "stop": (stop, "end the running turn and drop the queue"),
    "steer": (steer, "add the words that follow to the running turn"),
    "clear": (clear, "start a new session and keep the history (also `new`)"),
    "status": (status, "show the workspace, agent, session and queue"),
    "model": (model, "list the agents, or choose one for this conversation"),
    "usage": (usage, "show tokens and cost for a week, or a span such as 30d"),
    "grants": (grants, "list what agents may do without asking, or add or revoke a rule"),
    "memory": (memory, "show the profile, or unpin or forget a note"),
    "retry": (retry, "run an interrupted, failed or stopped turn again"),
    "restart": (restart, "restart Enso"),
    "help": (help, "show this list"),
}
_ALIASES = {"new": "clear", "start": "help"}
_TAKE_WORDS = ("steer", "model", "usage", "grants", "memory")


def parse(text: str, prefixes: str) -> tuple[Run | None, str]:
    """The command that a message consists of, and the words after it.

    Anything else, such as a path, is for the agent.
    """
    found = re.fullmatch(r"(\W)([A-Za-z]+)(?:\s+(.*))?", text.strip(), re.DOTALL)
    if found and found[1] in prefixes:
        name = _ALIASES.get(found[2].lower(), found[2].lower())
        words = found[3] or ""
        if name in COMMANDS and (not words or name in _TAKE_WORDS):
            return COMMANDS[name][0], words
    return None, ""
