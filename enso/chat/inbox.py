"""Storing an incoming message. One that needs no agent is answered in the same transaction."""

import apsw
from attrs import evolve

from enso.chat import commands, planning, store
from enso.chat.deferred import AtOnce, InOrder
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
    name = ""
    words = ""
    suggestion = ""
    if not message.attachments:
        name, words = commands.parse(message.text, prefixes)
        suggestion = commands.suggestion(message.text, prefixes)
    if suggestion:
        admit_answer(db, message, workspace, suggestion)
    elif not name:
        if store.find_turn(db, message.identity) is None:
            store.add_turn(db, planning.if_announced(db, message, prefixes), workspace, "queued")
    elif config.is_guest(message.origin) and name not in commands.FOR_GUESTS:
        admit_answer(db, message, workspace, "That command is only for this Enso's owner.")
    elif name == "steer" and words:
        turn = store.add_turn(db, evolve(message, text=words), workspace, "queued")
        if turn:
            after_commit(SteerQueued(turn))
    else:
        _admit_command(db, message, workspace, config, name)


def _admit_command(
    db: apsw.Connection, message: Incoming, workspace: str, config: Config, name: str
) -> None:
    command, _ = commands.COMMANDS[name]
    if isinstance(command, InOrder) or _must_keep_its_place(db, message, name):
        store.add_turn(db, message, workspace, "queued", command=name)
    elif isinstance(command, AtOnce):
        store.add_turn(db, message, workspace, "pending", command=name)
    else:
        turn = store.add_turn(db, message, workspace, "handled")
        if turn:
            outbox.add_reply(db, message.origin.place, command(db, turn, config), turn.id)


def _must_keep_its_place(db: apsw.Connection, message: Incoming, name: str) -> bool:
    """A command may overtake a turn, but not commands that are about to be carried out.

    After an outage `repo` and `clear` arrive together, and the second is meant for the new folder.
    """
    if name in ("stop", "restart"):
        return False
    ahead = store.open_turns(db, message.origin.conversation)
    # A compaction takes as long as a turn.
    return bool(ahead) and all(turn.command not in ("", "compact") for turn in ahead)


def refuse(db: apsw.Connection, message: Incoming, workspace: str, error: Exception) -> None:
    """Record that a message came, without whatever in it is at fault, and answer with the error."""
    if isinstance(error, EnsoError):
        reply = str(error)
    else:
        reply = store.bug_notice(error)
    bare = Incoming(message.origin, message.bot, message.message_id, "")
    admit_answer(db, bare, workspace, reply)


def admit_answer(db: apsw.Connection, message: Incoming, workspace: str, reply: str) -> bool:
    """Store a message that is not for the agent, with any reply. False if it was stored before."""
    turn = store.add_turn(db, message, workspace, "handled")
    if turn and reply:
        outbox.add_reply(db, message.origin.place, reply, turn.id)
    return turn is not None


def admit_unbound(db: apsw.Connection, message: Incoming, config: Config, prefixes: str) -> None:
    """Take an owner's `bind`. Of anything else that is addressed to Enso, tell the chat once."""
    origin = message.origin
    is_owner = origin.account in config.owners
    name, _ = commands.parse(message.text, prefixes)
    if name == "bind" and is_owner:
        store.add_turn(db, message, "", "pending", command=name)
    elif not message.addressed:
        return
    elif config.is_guest(origin):
        if set_mark(db, f"unbound:{origin.binding}:guests", "told"):
            notice = "This chat is not open to guests, so please write to me in private."
            outbox.add_reply(db, origin.place, notice, None)
    elif set_mark(db, f"unbound:{origin.binding}", "told"):
        how = f"run `enso config set bindings.{origin.binding} default` on Enso's machine"
        if is_owner:
            how = f"send `{prefixes[0]}bind WORKSPACE` here, with any name, or {how}"
        notice = "This conversation is not bound to a workspace, so I will stay silent here."
        outbox.add_reply(db, origin.place, f"{notice} To bind it, {how}.", None)
