"""Storing an incoming message. One that needs no agent is answered in the same transaction."""

from datetime import datetime

import apsw
from attrs import evolve

from enso.chat import store, voice
from enso.chat.commands import catalog, ending, planning
from enso.chat.commands.base import Command
from enso.chat.model import ChatTurn, SteerQueued, workspace_of
from enso.config.model import Config
from enso.core.errors import EnsoError, check_size
from enso.core.place import Origin
from enso.core.text import one_line
from enso.core.times import now
from enso.core.wording import as_text
from enso.engine import Env
from enso.outbox import store as outbox
from enso.servers.addresses import returned_address
from enso.store import after_commit
from enso.store.marks import get_mark, set_mark
from enso.transports.base import Incoming

RESTORED = "restored"  # The mark that says when this home was last restored from a backup.
MAX_NAMED = 10  # Of the messages in one chat that a restore keeps from running.


def admit(
    db: apsw.Connection,
    message: Incoming,
    workspace: str,
    config: Config,
    prefixes: str,
    for_agent: Incoming | None = None,
    has_background: bool = False,
) -> bool:
    """Store a message. Returns whether it was queued for the agent.

    In that case `for_agent`, if given, is stored in its place. `has_background` says whether the
    agent has left a command running. A message that was stored before changes nothing. If this
    raises, use `refuse`.
    """
    check_size("That message", len(message.text.encode()))
    command, words = catalog.command_in(message, prefixes)
    suggestion = "" if message.attachments else catalog.suggestion(message.text, prefixes)
    if _hold_if_from_before_restore(db, message, workspace, command):
        return False
    if suggestion:
        admit_answer(db, message, workspace, suggestion)
    elif command is None:
        return _admit_request(db, for_agent or message, workspace, config, prefixes)
    elif config.is_guest(message.origin) and not command.for_guests:
        admit_answer(db, message, workspace, "That command is only for this Enso's owner.")
    elif command.name == "steer" and words:
        admit_steer(db, evolve(message, text=words), workspace)
    elif command.name == "bg":
        _admit_command(db, for_agent or message, workspace, config, command, may_ask=False)
    else:
        may_ask = has_background and ending.ends_process(command.name, message)
        _admit_command(db, message, workspace, config, command, may_ask=may_ask)
    return False


def _admit_request(
    db: apsw.Connection, message: Incoming, workspace: str, config: Config, prefixes: str
) -> bool:
    if store.find_turn(db, message.identity) is not None:
        return False
    turn = store.add_turn(db, planning.if_announced(db, message, prefixes), workspace, "queued")
    if turn:
        voice.offer_if_missing(db, message, config)
    return turn is not None


def admit_steer(db: apsw.Connection, message: Incoming, workspace: str) -> bool:
    """Store words for the running turn, or else for the next. False if they were stored before."""
    turn = store.add_turn(db, message, workspace, "queued")
    if turn:
        after_commit(SteerQueued(turn))
    return turn is not None


def _admit_command(
    db: apsw.Connection,
    message: Incoming,
    workspace: str,
    config: Config,
    command: Command,
    *,
    may_ask: bool,
) -> None:
    """One that `may_ask` before it acts is left to the runner, which puts the question."""
    if command.in_order or (not command.is_urgent and _has_commands_ahead(db, message)):
        store.add_turn(db, message, workspace, "queued", command=command.name)
    elif command.quick is None or may_ask:
        store.add_turn(db, message, workspace, "pending", command=command.name)
    else:
        turn = store.add_turn(db, message, workspace, "handled")
        if turn:
            outbox.add_reply(db, message.origin.place, command.quick(db, turn, config), turn.id)


def _has_commands_ahead(db: apsw.Connection, message: Incoming) -> bool:
    """Whether only commands wait in the queue. Another may overtake a turn, but not those.

    After an outage `repo` and `clear` arrive together, and the second is meant for the new folder.
    """
    ahead = store.open_turns(db, message.origin.conversation)
    # A compaction takes as long as a turn.
    return bool(ahead) and all(turn.command not in ("", "compact") for turn in ahead)


def restored_at(db: apsw.Connection) -> datetime | None:
    """When this home was last restored. A time to come, from a wrong clock, does not count."""
    mark = get_mark(db, RESTORED)
    if mark is None or datetime.fromisoformat(mark) > now():
        return None
    return datetime.fromisoformat(mark)


def _hold_if_from_before_restore(
    db: apsw.Connection, message: Incoming, workspace: str, command: Command | None
) -> bool:
    """Report a message that the original of a restored home may have carried out, and say so."""
    restored = restored_at(db)
    if not (restored and message.sent_at and message.sent_at < restored):
        return False
    turn = store.add_turn(db, message, workspace, "queued", command=command.name if command else "")
    if turn:
        store.abandon(db, turn, "dropped")
        _report_not_run(db, turn)
    return True


def pass_over_waiting(db: apsw.Connection) -> None:
    """Report the turns and commands that were waiting in a backup, in place of running them."""
    for command in store.pending_commands(db):
        store.close_command(db, command.id, "dropped")
        _report_not_run(db, command)
    for conversation in store.backlog(db):
        for turn in store.open_turns(db, conversation):
            if turn.state == "queued":  # One that was running is reported as interrupted.
                store.abandon(db, turn, "dropped")
                _report_not_run(db, turn)


def _report_not_run(db: apsw.Connection, turn: ChatTurn) -> None:
    """Name the message in its chat, unless that has heard of enough: a backup may be old."""
    place = turn.message.origin.place
    counter = f"{RESTORED}:{get_mark(db, RESTORED)}:{place.chat}"
    number = int(get_mark(db, counter) or 0) + 1
    if number > MAX_NAMED:
        return
    set_mark(db, counter, str(number))
    words = as_text(one_line(turn.message.text, 80)) or "A file"
    notice = (
        f"“{words}” came before Enso was restored from a backup. It may have been dealt with "
        "already, so I have not run it. Send it again if you still want it."
    )
    if number == MAX_NAMED:
        notice += " The same goes for any later message from before the restore."
    outbox.add_reply(db, place, notice, turn.id)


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


async def take_sign_in(env: Env, message: Incoming) -> bool:
    """Whether the message had the address that ends a sign-in. Its text is then stored nowhere."""
    workspace = workspace_of(message.origin, env.config)
    if workspace is None or returned_address(message.text) is None:
        return False
    from enso.servers.sign_in import answer_paste

    if env.config.is_guest(message.origin):
        reply = "Only this Enso's owner can sign in to a server."
    else:
        reply = await answer_paste(message.text, env)
    bare = Incoming(message.origin, message.bot, message.message_id, "")
    await env.db.write(admit_answer, bare, workspace, reply)
    return True


def admit_unbound(db: apsw.Connection, message: Incoming, config: Config, prefixes: str) -> None:
    """Take an owner's `bind`. Of anything else that is addressed to Enso, tell the chat once."""
    origin = message.origin
    is_owner = origin.account in config.owners
    command, _ = catalog.parse(message.text, prefixes)
    if command and command.name == "bind" and is_owner:
        if not _hold_if_from_before_restore(db, message, "", command):
            store.add_turn(db, message, "", "pending", command=command.name)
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


def tell_that_nobody_is_allowed(db: apsw.Connection, origin: Origin) -> None:
    """Say once in a bound chat why it gets no answers."""
    if set_mark(db, f"nobody:{origin.binding}", "told"):
        key = f"transports.{origin.transport}.allowed_users"
        notice = (
            "Nobody is allowed to use me here yet, so I will stay silent. To allow the person who "
            f"just wrote, run this on Enso's machine: `enso config set {key} "
            f"""'["{origin.user_id}"]'`"""
        )
        outbox.add_reply(db, origin.place, notice, None)
