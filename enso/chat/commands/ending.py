"""Asking before a chat command ends what the agent has left running.

Such a command belongs to the agent's process, which another folder, session or agent replaces.
"""

import apsw
from attrs import frozen

from enso.chat import store
from enso.chat.commands.base import Result, prefix_of
from enso.chat.model import ChatTurn
from enso.core.errors import EnsoError
from enso.operations import Env, needs_consent, operation
from enso.outbox.model import Action, Offer
from enso.store import scalar
from enso.transports.base import Incoming

_ALWAYS = ("clear", "compact", "desk")
_WITH_WORDS = ("bind", "model", "repo", "resume", "think")  # Bare, they only show something.


@frozen
class GoAhead:
    command: int  # Its turn.


def ends_process(name: str, message: Incoming) -> bool:
    """Whether this command ends the conversation's process, at once or at the next turn."""
    has_words = len(message.text.split(maxsplit=1)) > 1
    return name in _ALWAYS or (name in _WITH_WORDS and has_words)


def question(env: Env, turn: ChatTurn) -> Result | None:
    """What to ask in place of carrying out a command, if anything."""
    if not ends_process(turn.command, turn.message):
        return None
    if not env.parts.pool.has_background(turn.conversation):
        return None
    prefix = prefix_of(turn)
    text = (
        f"The agent has left a command running, which `{prefix}{turn.command}` would end, so "
        f"nothing has changed. Send it again once that has reported, or after `{prefix}stop`."
    )
    button = Action("End it and go ahead", "chat.go_ahead", {"command": turn.id})
    return Result(Offer(text, [button], f"ending:{turn.conversation}", turn.message.origin.user_id))


@operation("chat.go_ahead", effect=needs_consent("End an agent's command"), for_guests=True)
async def go_ahead(request: GoAhead, env: Env) -> str:
    """The question's button. The command is stored again, and answered like any other."""
    turn = await env.db.read(_unless_overtaken, request.command)
    if turn is None:
        raise EnsoError("The conversation has moved on.", hint="Send the command again.")
    await env.parts.pool.release(turn.conversation)
    asked = turn.message
    await env.parts.chat.accept(Incoming(asked.origin, asked.bot, f"again-{turn.id}", asked.text))
    return "Going ahead."


def _unless_overtaken(db: apsw.Connection, id: int) -> ChatTurn | None:
    turn = store.get_turn(db, id)
    if turn is None or not ends_process(turn.command, turn.message):
        return None
    sql = "SELECT 1 FROM _enso_turns WHERE conversation = ? AND id > ? AND state <> 'handled'"
    return None if scalar(db, sql, (turn.conversation, id)) else turn
