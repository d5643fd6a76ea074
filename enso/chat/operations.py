"""The terminal's side of a conversation."""

import getpass
import os
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import apsw
import trio
from attrs import frozen

from enso.chat import background, store
from enso.chat.commands.base import prefix_of
from enso.chat.model import agent_for
from enso.chat.router import Chat
from enso.core.errors import EnsoError, check_size
from enso.core.place import DIRECT, TERMINAL, Origin, Place
from enso.operations import ROUTINE, Change, Env, needs_consent, operation
from enso.outbox import store as outbox
from enso.outbox.model import MessageQueued
from enso.transports.base import Incoming, NobodyThere, Press

SHORTEST_PAUSE = 0.002
LONGEST_PAUSE = 0.1


@frozen
class Listen:
    workspace: str


@frozen
class Say:
    workspace: str
    text: str
    attended: bool = False  # Whether a person is there to answer an approval.
    question: str = ""  # The id of the note at whose prompt it was typed, which it may answer.


@frozen
class PressButton:
    workspace: str
    data: str


@frozen
class Resume:
    listing: int  # The turn of the `sessions` command that offered it.
    session: str


@frozen
class Answered:
    ok: bool
    state: str


async def _as_the_owner(request: Say, env: Env) -> list[Change]:
    """The message would count as the owner's own, and could be a command or a typed yes."""
    return [Change(f"Say this as you, in the terminal of {request.workspace}:\n{request.text}")]


@operation("chat.listen", effect=needs_consent("Take what is said in your terminal"), watches=True)
async def listen(request: Listen, env: Env) -> None:
    """Emit what Enso says in a workspace's terminal until the caller hangs up."""
    running_chat(env, request.workspace)
    choice = await env.db.read(store.choice, _origin(request.workspace).conversation)
    agent = agent_for(env.config, request.workspace, choice)
    with (
        env.parts.transports.terminal.listening(request.workspace, env.emit),
        env.parts.questions.attending(request.workspace),
    ):
        await env.emit({"kind": "ready", "agent": agent.label})
        env.wakeups.send(MessageQueued(Place(TERMINAL, request.workspace).chat))
        await trio.sleep_forever()


@operation("chat.say", effect=_as_the_owner, watches=True)
async def say(request: Say, env: Env) -> str:
    """Put a message in the inbox, and return its identity once it is stored."""
    chat = running_chat(env, request.workspace)
    await chat.accept(message := typed(request))
    return message.identity


@operation("chat.ask", effect=_as_the_owner, watches=True)
async def ask(request: Say, env: Env) -> Answered:
    """Say something, and emit what Enso says until the reply to it has been delivered."""
    chat = running_chat(env, request.workspace)
    person: AbstractContextManager[object] = nullcontext()
    if request.attended:
        person = env.parts.questions.attending(request.workspace)
    message = typed(request)
    identity = message.identity
    place = message.origin.place

    async def show(event: dict[str, object]) -> None:
        if event["kind"] == "message":
            others = chat.awaited - {identity}
        else:
            others = set()
        if len(others) > 0 and await env.db.read(_answers_one_of, place, others):
            raise NobodyThere("Another terminal is waiting for this reply.")
        await env.emit(event)
        looking.cancel()

    is_last = env.mode == "reply"  # The service then ends with this call.
    looking = trio.CancelScope()
    with (
        env.parts.transports.terminal.listening(request.workspace, show),
        chat.awaiting(identity),
        person,
    ):
        env.wakeups.send(MessageQueued(place.chat))
        await chat.accept(message)
        pause = SHORTEST_PAUSE if looking.cancel_called else LONGEST_PAUSE
        while not (state := await env.db.glance(_settled, identity, is_last)):
            with trio.CancelScope() as looking:
                await trio.sleep(pause)
            # What has just been shown is usually the reply, whose receipt is stored in a moment.
            pause = SHORTEST_PAUSE if looking.cancel_called else min(pause * 1.5, LONGEST_PAUSE)
    return Answered(state in ("done", "handled", "steered"), state)


@operation("chat.press", effect=ROUTINE, watches=True)
async def press(request: PressButton, env: Env) -> str:
    if not env.caller.is_operator:
        raise EnsoError("Only a person at a terminal can answer an approval.")
    chat = running_chat(env, request.workspace)
    return await chat.press(Press(_origin(request.workspace), request.data))


@operation("chat.resume", effect=needs_consent("Carry on another session in a conversation"))
async def resume(request: Resume, env: Env) -> str:
    """A button of `sessions`. It is the `resume` command, stored and answered like any other."""
    listing = await env.db.read(store.get_turn, request.listing)
    if listing is None or listing.command != "sessions":
        raise EnsoError("That list of sessions is gone.", hint="Ask for it again.")
    chat = running_chat(env, listing.workspace)
    asked = listing.message
    text = f"{prefix_of(listing)}resume {request.session}"
    await chat.accept(Incoming(asked.origin, asked.bot, f"resume-{listing.id}", text))
    return "Resuming."


def typed(request: Say) -> Incoming:
    """The request as a message from the terminal."""
    check_size("The message", len(request.text.encode()))
    if not request.text.strip():
        raise EnsoError("The message is empty.")
    id = os.urandom(8).hex()
    return Incoming(_origin(request.workspace), "", id, request.text, reply_to=request.question)


def _answers_one_of(db: apsw.Connection, place: Place, identities: set[str]) -> bool:
    """Whether the row now being delivered, which is the first in line, replies to one of these."""
    turns = filter(None, (store.find_turn(db, identity) for identity in identities))
    row = outbox.next_queued(db, place.chat)
    return row is not None and row.turn_id in {turn.id for turn in turns}


def _origin(workspace: str) -> Origin:
    return Origin(TERMINAL, str(os.getuid()), _login(), workspace, DIRECT)


def _settled(db: apsw.Connection, identity: str, with_background: bool) -> str | None:
    """A turn's final state. A command's is that of the turn it queued, if it did."""
    turn = store.find_turn(db, identity)
    if turn and turn.state == "handled":
        turn = store.find_retry(db, turn) or turn
    if turn is None or turn.state in ("queued", "pending", "running"):
        return None
    if with_background and not background.has_reported(db, turn):
        return None
    if outbox.is_delivered(db, turn.id):
        return turn.state
    return None


def running_chat(env: Env, workspace: str) -> Chat:
    env.home.workspace(workspace)
    if env.parts.tree is None:
        raise EnsoError("Enso is not running.", hint="Start it: enso chat")
    return env.parts.chat


@cache
def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return ""
