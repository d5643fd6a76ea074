"""Background work: a request that runs beside its chat.

Each piece is a conversation of its own, whose turns are ordinary rows with the chat's origin. So
rights, questions, undo, usage limits and the report after a restart are those of any turn.
"""

from datetime import datetime

import apsw
from attrs import evolve, frozen

from enso.chat import session_store, store
from enso.chat.model import ChatTurn, TurnStopped
from enso.core.errors import EnsoError
from enso.core.place import beside
from enso.outbox import button_store
from enso.outbox import store as outbox
from enso.runs import continuations
from enso.sandbox import exposure
from enso.store import after_commit, fetch
from enso.store.marks import get_mark, set_mark
from enso.transports.base import Incoming

MAX_OPEN = 3  # In one chat.
LAST_NUMBER = "background:last"
CONTRACT = """\
[From Enso]
This is background work, and the chat goes on without you. Wait for your commands, since they end \
with this turn. Your final reply is the report, so begin it with what it is about."""


@frozen
class Work:
    """`state` is running, queued, or waiting for a usage limit."""

    number: int
    conversation: str  # That of its chat.
    request: str
    state: str
    since: datetime


def under_way(db: apsw.Connection, chat: str | None = None) -> list[Work]:
    """List the work that has not ended, beside one conversation or all, oldest first."""
    sql = """
        SELECT * FROM _enso_turns INDEXED BY _enso_turns_open
        WHERE ended_at IS NULL AND instr(conversation, '#')
        UNION ALL SELECT turn.* FROM _enso_continuations JOIN _enso_turns AS turn ON id = stopped_id
        WHERE kind = 'chat' AND turn_id IS NULL AND instr(conversation, '#')
        ORDER BY id
    """
    found = []
    for turn in fetch(db, ChatTurn, sql):
        if turn.number and chat in (None, turn.chat):
            state = "waiting for a usage limit" if turn.state == "failed" else turn.state
            since = store.received_at(db, turn)
            found.append(Work(turn.number, turn.chat, turn.message.text, state, since))
    return found


def start(db: apsw.Connection, asked: ChatTurn, request: Incoming) -> int:
    """Queue a request beside the turn that `asked`, in that one's folder. Returns its number.

    The request has the id of that turn's message, so that forgetting the message reaches it.
    Memory takes it now unless it has that message, and so it can be forgotten meanwhile.
    """
    if asked.number:
        raise EnsoError("Background work cannot start more of it.", hint="Do this yourself.")
    if len(under_way(db, asked.conversation)) >= MAX_OPEN:
        raise EnsoError(
            f"This chat has {MAX_OPEN} pieces of background work already, which is the most.",
            hint="Wait for one to end, or stop one.",
        )
    number = int(get_mark(db, LAST_NUMBER) or 0) + 1
    set_mark(db, LAST_NUMBER, str(number))
    sessions = [f"session:{each.id}" for each in session_store.sessions(db, asked).values()]
    if exposure.has_any(db, [f"turn:{asked.id}", *sessions]):
        exposure.mark(db, subject_of(number))
    conversation = beside(asked.conversation, number)
    turn = evolve(asked, conversation=conversation, message=request, command="")
    store.remember(db, turn, "")
    store.queue_like(db, turn, subject_of(number))
    return number


def has_reported(db: apsw.Connection, asked: ChatTurn) -> bool:
    """Whether all the work that this turn started has ended, with its replies delivered."""
    sql = f"""
        SELECT id, ended_at FROM _enso_turns
        WHERE {store.IN_OR_BESIDE} AND id > :id AND message ->> 'message_id' = :message
    """
    given = {"conversation": asked.chat, "id": asked.id, "message": asked.message.message_id}
    return all(ended and outbox.is_delivered(db, id) for id, ended in list(db.execute(sql, given)))


def subject_of(number: int) -> str:
    """What exposure calls it, and the identity of its first turn."""
    return f"background:{number}"


def stop(db: apsw.Connection, chat: str | None, number: int | None) -> list[Work]:
    """Stop the work with this number, or else all of it. Returns what was stopped."""
    stopped = [each for each in under_way(db, chat) if number in (None, each.number)]
    for work in stopped:
        turn = end(db, work)
        outbox.add_aside(db, turn.message.origin.place, f"{turn.title} was stopped.")
    return stopped


def end(db: apsw.Connection, work: Work) -> ChatTurn:
    """End it wherever it is, and return its first turn."""
    conversation = beside(work.conversation, work.number)
    for turn in store.open_turns(db, conversation):
        store.abandon(db, turn, "stopped")
        after_commit(TurnStopped(conversation, turn.id))
    continuations.end(db, "chat", conversation, "Cancelled.")
    button_store.withdraw(db, conversation, "Stopped.")
    sql = "SELECT * FROM _enso_turns WHERE conversation = ? ORDER BY id LIMIT 1"
    return fetch(db, ChatTurn, sql, (conversation,))[0]


def blank_listings(db: apsw.Connection, turn_ids: list[int], blank: str) -> None:
    """Blank the answers to commands that list the background work of these turns."""
    for turn in filter(None, (store.get_turn(db, id) for id in turn_ids)):
        if turn.number:
            sql = """
                UPDATE _enso_outbox SET text = ? WHERE kind = 'reply' AND instr(text, ?)
                AND turn_id IN (SELECT id FROM _enso_turns
                                WHERE conversation = ? AND state = 'handled')
            """
            db.execute(sql, (blank, f"{turn.title}, ", turn.chat))


def say_stopped(stopped: list[Work]) -> str:
    if not stopped:
        return "No such background work is under way."
    return f"Stopped background work {', '.join(str(each.number) for each in stopped)}."
