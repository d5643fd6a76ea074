"""Chat commands. Most run inside the transaction that stores their message.

So a command is recorded, carried out and answered together or not at all, and a `restart` that
the platform delivers again does nothing. `enso.chat.deferred` describes the others.
"""

import difflib
import re
from collections.abc import Callable

import apsw

from enso.authority import store as grant_store
from enso.authority.rules import Rule
from enso.chat import (
    agents,
    binding,
    compacting,
    listings,
    overview,
    planning,
    repository,
    session_store,
    sessions,
    store,
)
from enso.chat.deferred import AtOnce, InOrder, prefix_of
from enso.chat.memory_command import memory
from enso.chat.model import ChatTurn, TurnStopped, scopes_of
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.text import as_code, count, one_line
from enso.core.times import parse_since
from enso.engine.wakeups import RestartRequested
from enso.outbox import store as outbox
from enso.runs import continuations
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
    if continuations.cancel_all(db, "chat", turn.conversation):
        said.append("What was waiting for the usage limit will not go on.")
    if cut_short:
        said.append("The rest of the reply is not sent.")
    return " ".join(said)


def clear(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    session_store.drop(db, turn)
    store.disown_last_turns(db, turn)
    continuations.cancel_all(db, "chat", turn.conversation)
    return "Cleared. The next message starts a new session; history is kept."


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
    return f"Say what to add: `{prefix_of(turn)}steer TEXT`"


def usage(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    from enso.usage.report import for_chat, report

    try:
        since = parse_since(" ".join(turn.message.text[:80].split()[1:]) or "7d", config.zone)
    except EnsoError:
        return f"Give a span or a date, as in `{prefix_of(turn)}usage 30d`."
    return for_chat(report(db, since, config), config.zone)


def grants(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    name = f"{prefix_of(turn)}grants"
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
            (added,) = grant_store.add(db, scopes_of(turn)[0], [Rule.parse(rule)])
            return f"Grant {added.id}: {as_code(added.label)} for {as_code(added.scope)}."
    return f"Not changed. {how}"


def help(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    prefix = prefix_of(turn)
    names = FOR_GUESTS if config.is_guest(turn.message.origin) else COMMANDS
    return "\n".join(f"`{prefix}{name}`: {COMMANDS[name][1]}" for name in names)


COMMANDS: dict[str, tuple[Run | AtOnce | InOrder, str]] = {
    "today": (AtOnce(listings.listing), "show what needs you, what ran and what comes next"),
    "jobs": (AtOnce(listings.listing), "list the jobs, with buttons to run or pause them"),
    "tasks": (AtOnce(listings.listing), "list the open tasks, with buttons to approve them"),
    "press": (listings.press, "press a button in the terminal, as in `press 12 Done`"),
    "stop": (stop, "end the running turn and drop the queue"),
    "steer": (steer, "add the words that follow to the running turn"),
    "plan": (planning.plan, "have the agent plan what follows, and ask before it begins"),
    "clear": (clear, "start a new session and keep the history (also `new`)"),
    "status": (AtOnce(overview.status), "show the folder, agent, session, queue and spend"),
    "model": (agents.model, "list the agents, or choose one for this conversation"),
    "repo": (InOrder(repository.repo), "work in a repository, by its path or name, or `off`"),
    "diff": (AtOnce(repository.diff), "show the repository's uncommitted change"),
    "sessions": (AtOnce(sessions.sessions), "list this folder's sessions, the desk's included"),
    "resume": (InOrder(sessions.resume), "carry on the session with this id"),
    "desk": (InOrder(sessions.desk), "let go of the session, to carry it on at the desk"),
    "compact": (InOrder(compacting.compact), "have the agent summarize its session"),
    "usage": (usage, "show tokens and cost for a week, or a span such as 30d"),
    "grants": (grants, "list what agents may do without asking, or add or revoke a rule"),
    "memory": (memory, "show the profile, or unpin or forget a note"),
    "retry": (retry, "run an interrupted, failed or stopped turn again"),
    "bind": (AtOnce(binding.bind), "bind this chat to a workspace, which is created if need be"),
    "restart": (restart, "restart Enso"),
    "help": (help, "show this list"),
}
_COMMAND = re.compile(r"(\W)([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
_ALIASES = {"new": "clear", "start": "help"}
_TAKE_WORDS = (
    *("steer", "model", "usage", "grants", "jobs", "tasks", "press"),
    *("repo", "resume", "compact", "memory", "bind"),
)
# These concern only the guest's own conversation and workspace.
FOR_GUESTS = (
    *("stop", "steer", "plan", "clear", "status", "model"),
    *("compact", "memory", "retry", "help"),
)


def parse(text: str, prefixes: str) -> tuple[str, str]:
    """The name of the command that a message consists of, and the words after it.

    Anything else, such as a path, is for the agent.
    """
    found = _COMMAND.fullmatch(text.strip())
    if found and found[1] in prefixes:
        name = _ALIASES.get(found[2].lower(), found[2].lower())
        words = found[3] or ""
        if name in COMMANDS and (not words or name in _TAKE_WORDS):
            return name, words
    return "", ""


def suggestion(text: str, prefixes: str) -> str:
    """The reply to a message that is a command but for a slip of the finger, if it is one."""
    found = _COMMAND.fullmatch(text.strip())
    if not found or found[1] not in prefixes:
        return ""
    prefix, word, words = found.groups()
    if word.lower() in (*COMMANDS, *_ALIASES):
        return ""
    if words:
        names = list(_TAKE_WORDS)
    else:
        names = [*COMMANDS, *_ALIASES]
    # A longer word that merely contains a command, such as `report`, may be one of the agent's.
    names = [name for name in names if abs(len(name) - len(word)) <= 1]
    nearest = difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.75)
    if not nearest:
        return ""
    return f"There is no `{prefix}{word}`. Did you mean `{prefix}{nearest[0]}`?"
