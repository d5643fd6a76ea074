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
from enso.transports.base import Menu

_SHAPE = re.compile(r"(\W)([A-Za-z]+)(?:\s+(.*))?", re.DOTALL)


@Command("help", "show the commands", for_guests=True, aliases=("start",))
def help(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    is_guest = config.is_guest(turn.message.origin)
    shown = [each for each in COMMANDS.values() if each.for_guests or not is_guest]
    return "\n".join(f"`{prefix_of(turn)}{each.name}`: {each.summary}" for each in shown)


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
