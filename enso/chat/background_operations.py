"""`enso bg`: background work for an agent, which reaches only that of its own chat."""

import apsw
from attrs import evolve, frozen

from enso.chat import background, store
from enso.chat.background import Work
from enso.chat.operations import Say, running_chat, typed
from enso.core.errors import EnsoError, check_size
from enso.history.keeping import doer_of
from enso.memory import answering
from enso.operations import ROUTINE, Env, Nothing, operation
from enso.sandbox import exposure


@frozen
class Start:
    request: str


@frozen
class Started:
    ok: bool
    number: int


@frozen
class Stop:
    number: int


@operation("chat.background.start", effect=ROUTINE, for_guests=True)
async def start(request: Start, env: Env) -> Started:
    check_size("The request", len(request.request.encode(errors="replace")))
    if not request.request.strip():
        raise EnsoError("The request is empty.")
    running_chat(env, env.caller.workspace)
    if _chat_of_caller(env) is None:
        say = Say(env.caller.workspace, request.request)
        return Started(True, await env.db.write(_start_from_terminal, say))
    doer = await doer_of(env)
    store_requests = answering.of_caller(env)

    def start_from_turn(db: apsw.Connection) -> int:
        turn = store.get_turn(db, int(doer.key.removeprefix("turn:"))) if doer else None
        if turn is None or turn.state != "running":
            raise EnsoError("The turn has ended, so it cannot start background work.")
        if store_requests:  # Or memory would take the agent's words for the person's.
            store_requests(db)
        message = evolve(turn.message, text=request.request, attachments=[])
        return background.start(db, turn, message)

    return Started(True, await env.db.write(start_from_turn))


def _start_from_terminal(db: apsw.Connection, say: Say) -> int:
    turn = store.add_turn(db, typed(say), say.workspace, "handled")
    assert turn is not None
    return background.start(db, turn, turn.message)


@operation("chat.background.list", effect=ROUTINE, for_guests=True)
async def list_work(request: Nothing, env: Env) -> list[Work]:
    found = await env.db.read(background.under_way, _chat_of_caller(env))
    await exposure.expose_to(env, [background.subject_of(each.number) for each in found])
    return found


@operation("chat.background.stop", effect=ROUTINE, for_guests=True)
async def stop(request: Stop, env: Env) -> str:
    stopped = await env.db.write(background.stop, _chat_of_caller(env), request.number)
    if not stopped:
        raise EnsoError(background.say_stopped(stopped))
    return background.say_stopped(stopped)


def _chat_of_caller(env: Env) -> str | None:
    """The conversation of the calling turn, or None for the owner."""
    caller = env.caller
    if caller.is_operator:
        return None
    if caller.origin is None or caller.turn_id is None or caller.get("RUN_ID"):
        raise EnsoError("Background work belongs to a chat, and this is not a turn of one.")
    return caller.origin.conversation
