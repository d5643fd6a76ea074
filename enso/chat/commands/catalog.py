"""All the chat commands, and telling whether a message is one."""

import difflib
import importlib
import pkgutil
import re

import apsw

from enso.chat import commands
from enso.chat.commands.base import DECLARED, Command, prefix_of
from enso.chat.model import ChatTurn
from enso.config.model import Config
from enso.transports.base import Incoming, Menu

_SHAPE = re.compile(r"(\W)([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)
_PLAIN_STOP = re.compile(r"(please,? )?stop( it| that| now)?(,? please)?[.!]*", re.IGNORECASE)


@Command("help", "show the commands", for_guests=True)
def help(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    is_guest = config.is_guest(turn.message.origin)
    shown = [each for each in COMMANDS.values() if each.for_guests or not is_guest]
    return "\n".join(f"`{prefix_of(turn)}{each.name}`: {each.summary}" for each in shown)


@Command("start", "say hello, with three things to try", for_guests=True, listed_as=None)
def start(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    origin = turn.message.origin
    how = "Write to me as you would to a person."
    if not origin.is_direct:
        how = "Mention me, or reply to me."
    return (
        f"Hello, I am Enso. {how} Three things to try:\n\n"
        "- Remind me in 20 minutes to stretch\n"
        "- Remember that I take my coffee black\n"
        "- Every weekday at 7:30, send me the weather\n\n"
        f"`{prefix_of(turn)}help` lists the commands."
    )


def _load() -> dict[str, Command]:
    """The commands by name, with `stop` first, since that is the one wanted in a hurry."""
    for module in pkgutil.iter_modules(commands.__path__, f"{commands.__name__}."):
        importlib.import_module(module.name)
    return {name: DECLARED[name] for name in ["stop", *sorted(DECLARED)]}


COMMANDS = _load()
_BY_WORD = {word: each for each in COMMANDS.values() for word in (each.name, *each.aliases)}
MENU = Menu(
    {
        each.listed_as or each.name: each.summary[0].upper() + each.summary[1:].replace("`", "")
        for each in COMMANDS.values()
        if each.listed_as is not None
    },
    frozenset(_BY_WORD),
)


def parse(text: str, prefixes: str) -> tuple[Command | None, str]:
    """The command that a message consists of, and the words after it.

    Anything else, such as a path, is for the agent.
    """
    found = _SHAPE.fullmatch(text.strip())
    if found and found[1] in prefixes:
        command = _BY_WORD.get(found[2].lower())
        words = found[3] or ""
        if command and command.takes(words):
            return command, words
    return None, ""


def command_in(message: Incoming, prefixes: str) -> tuple[Command | None, str]:
    """As `parse`. A message with files is for the agent, unless it is to be in the background."""
    command, words = parse(message.text, prefixes)
    if message.attachments and command is not COMMANDS["bg"]:
        return None, ""
    return command, words


def is_plain_stop(text: str) -> bool:
    """Whether it says to stop and nothing else. During a turn, that is the command."""
    return bool(_PLAIN_STOP.fullmatch(text.strip()))


def suggestion(text: str, prefixes: str) -> str:
    """The reply to a message that is a command but for a slip of the finger, if it is one."""
    found = _SHAPE.fullmatch(text.strip())
    if not found or found[1] not in prefixes:
        return ""
    prefix, word, words = found.groups()
    if word.lower() in _BY_WORD:
        return ""
    names = [name for name, command in _BY_WORD.items() if command.takes(words or "")]
    # A longer word that merely contains a command, such as `report`, may be one of the agent's.
    names = [name for name in names if abs(len(name) - len(word)) <= 1]
    nearest = difflib.get_close_matches(word.lower(), names, n=1, cutoff=0.75)
    if not nearest:
        return ""
    return f"There is no `{prefix}{word}`. Did you mean `{prefix}{nearest[0]}`?"
