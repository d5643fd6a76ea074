"""The `plan` command. A message to be planned is stored with the command in front of it.

So it waits in the queue like any other, and is planned again if it is retried.
"""

import re

import apsw
from attrs import evolve

from enso.chat.commands.base import Command
from enso.chat.model import ChatTurn
from enso.config.model import Config
from enso.store.marks import get_mark, remove_mark, set_mark
from enso.transports.base import Incoming

_COMMAND = re.compile(r"\s*(\W)plan(\s+|$)", re.IGNORECASE)


@Command("plan", "have the agent plan what follows, and ask before it begins", for_guests=True)
def plan(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    """Only a bare `plan` comes here, as from Telegram's menu. It applies to the next message."""
    if call_off(db, turn.conversation):
        return "Your next message will be answered as usual, without a plan."
    set_mark(db, _mark(turn.conversation), "yes")
    command = turn.message.text.strip()
    return f"Say what to plan. Nothing is changed until you go ahead. `{command}` again cancels."


def call_off(db: apsw.Connection, conversation: str) -> bool:
    """Take back a bare `plan`. Returns whether there was one."""
    if not get_mark(db, _mark(conversation)):
        return False
    remove_mark(db, _mark(conversation))
    return True


def if_announced(db: apsw.Connection, message: Incoming, prefixes: str) -> Incoming:
    """The message, with the command in front of it if a bare `plan` came before."""
    if not call_off(db, message.origin.conversation):
        return message
    if words_to_plan(message.text, prefixes) is not None:
        return message
    return evolve(message, text=f"{prefixes[0]}plan {message.text}")


def words_to_plan(text: str, prefixes: str) -> str | None:
    """What follows the command, or None if the message does not begin with it."""
    found = _COMMAND.match(text)
    if found and found[1] in prefixes:
        return text[found.end() :]
    return None


def _mark(conversation: str) -> str:
    return f"plan-next:{conversation}"
