"""Storing an incoming message. One that needs no agent is answered in the same transaction."""

import apsw
from attrs import evolve

from enso.chat import commands, planning, store
from enso.chat.model import SteerQueued
from enso.config.model import Config
from enso.core.errors import EnsoError, check_size
from enso.outbox import store as outbox
from enso.store import after_commit
from enso.store.marks import set_mark
from enso.transports.base import Incoming


def admit(
    db: apsw.Connection, message: Incoming, workspace: str, config: Config, prefixes: str
) -> None:
    """A message that was stored before changes nothing. If this raises, use `refuse`."""
    check_size("That message", len(message.text.encode()))
    command = None
    words = ""
    if not message.attachments:
        command, words = commands.parse(message.text, prefixes)
    if command is None:
        if store.find_turn(db, message.identity) is None:
            store.add_turn(db, planning.if_announced(db, message, prefixes), workspace, "queued")
    elif command is commands.steer and words:
        turn = store.add_turn(db, evolve(message, text=words), workspace, "queued")
        if turn:
            after_commit(SteerQueued(turn))
    else:
        turn = store.add_turn(db, message, workspace, "handled")
        if turn:
            outbox.add_reply(db, message.origin.place, command(db, turn, config), turn.id)


def refuse(db: apsw.Connection, message: Incoming, workspace: str, error: Exception) -> None:
    """Record that a message came, without whatever in it is at fault, and answer with the error."""
    bare = Incoming(message.origin, message.bot, message.message_id, "")
    turn = store.add_turn(db, bare, workspace, "handled")
    if turn:
        if isinstance(error, EnsoError):
            reply = str(error)
        else:
            reply = store.bug_notice(error)
        outbox.add_reply(db, message.origin.place, reply, turn.id)


def admit_answer(db: apsw.Connection, message: Incoming, workspace: str, reply: str) -> bool:
    """Store a typed answer to a question. False if it was stored before, and so has been used."""
    turn = store.add_turn(db, message, workspace, "handled")
    if turn and reply:
        outbox.add_reply(db, message.origin.place, reply, turn.id)
    return turn is not None


def tell_unbound(db: apsw.Connection, message: Incoming) -> None:
    origin = message.origin
    if set_mark(db, f"unbound:{origin.binding}", "told"):
        notice = (
            "This conversation is not bound to a workspace, so I will stay silent here. To bind "
            f"it, run `enso config set bindings.{origin.binding} default` on Enso's machine."
        )
        outbox.add_reply(db, origin.place, notice, None)
