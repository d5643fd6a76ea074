"""The SQL of the inbox and its turns."""

import logging
from datetime import datetime

import apsw
from attrs import evolve

from enso.chat import pictures, session_store
from enso.chat.model import ChatTurn, Choice, ClaimedTurn, CommandPending, TurnQueued
from enso.config.agents import Agent
from enso.core.place import Place, main_of
from enso.core.text import one_line
from enso.core.times import from_ms, now
from enso.memory.capture import capture
from enso.outbox import button_store
from enso.outbox import store as outbox
from enso.outbox.model import Outgoing
from enso.providers.model import Outcome
from enso.runs import continuations
from enso.sandbox import exposure
from enso.store import after_commit, fetch, fetch_one, scalar
from enso.store.marks import get_mark, set_mark
from enso.store.rows import without_defaults
from enso.transports.base import Incoming
from enso.usage.store import record_usage

HOME_MARK = "sessions:home"
# A conversation with its background work, whose names go on with `#`.
IN_OR_BESIDE = "conversation BETWEEN :conversation AND :conversation || '$'"
log = logging.getLogger(__name__)


def add_turn(
    db: apsw.Connection,
    message: Incoming,
    workspace: str,
    state: str,
    identity: str = "",
    command: str = "",
    conversation: str = "",
) -> ChatTurn | None:
    """Store a message as `queued`, `pending` or `handled`. None if it was stored before.

    Memory still knows a message whose turn has expired, should a platform deliver it again.
    """
    at = now()
    conversation = conversation or message.origin.conversation
    stored = without_defaults(message)
    id = scalar(
        db,
        """
        INSERT INTO _enso_turns (identity, conversation, workspace, message, state,
                                 received_at, ended_at, command)
        SELECT ?1, ?2, ?3, ?4, ?5, ?6, iif(?5 = 'queued', NULL, ?6), ?7
        WHERE NOT EXISTS (SELECT 1 FROM _enso_turns WHERE identity = ?1)
          AND NOT EXISTS (SELECT 1 FROM _enso_messages WHERE conversation = ?2 AND external_id = ?1)
        RETURNING id
        """,
        (identity or message.identity, conversation, workspace, stored, state, at, command),
    )
    if id is None:
        return None
    if state == "queued":
        after_commit(TurnQueued(conversation))
    elif state == "pending":
        after_commit(CommandPending(conversation))
    return _placed(db, ChatTurn(id, conversation, workspace, message, state, command))


def _placed(db: apsw.Connection, turn: ChatTurn) -> ChatTurn:
    """The turn with the repository that its conversation has chosen as of now."""
    if turn.is_placed:
        return turn
    return evolve(turn, repository=session_store.repository(db, turn.conversation))


def queue_again(db: apsw.Connection, turn: ChatTurn, identity: str) -> ChatTurn:
    """Queue an ended turn's message once more, to run where that turn did."""
    db.execute("UPDATE _enso_turns SET state = 'retried' WHERE id = ?", (turn.id,))
    return queue_like(db, turn, identity)


def queue_like(db: apsw.Connection, turn: ChatTurn, identity: str) -> ChatTurn:
    """Queue a new turn with this one's message, conversation and folder."""
    again = add_turn(
        db, turn.message, turn.workspace, "queued", identity, turn.command, turn.conversation
    )
    assert again is not None
    sql = "UPDATE _enso_turns SET repository = ?, is_placed = 1 WHERE id = ?"
    db.execute(sql, (turn.repository, again.id))
    return again


def get_turn(db: apsw.Connection, id: int) -> ChatTurn | None:
    return fetch_one(db, ChatTurn, "SELECT * FROM _enso_turns WHERE id = ?", (id,))


def received_at(db: apsw.Connection, turn: ChatTurn) -> datetime:
    return from_ms(scalar(db, "SELECT received_at FROM _enso_turns WHERE id = ?", (turn.id,)))


def find_turn(db: apsw.Connection, identity: str) -> ChatTurn | None:
    return fetch_one(db, ChatTurn, "SELECT * FROM _enso_turns WHERE identity = ?", (identity,))


def find_retry(db: apsw.Connection, command: ChatTurn) -> ChatTurn | None:
    """The turn that a `retry` command queued."""
    return find_turn(db, f"retry:{command.id}")


def open_turns(db: apsw.Connection, conversation: str, limit: int = -1) -> list[ChatTurn]:
    """The running turn, if any, and then the queue."""
    return fetch(
        db,
        ChatTurn,
        """
        SELECT * FROM _enso_turns INDEXED BY _enso_turns_open
        WHERE conversation = ? AND ended_at IS NULL ORDER BY id LIMIT ?
        """,
        (conversation, limit),
    )


def has_turn_in(db: apsw.Connection, conversation: str, state: str) -> bool:
    """Whether the conversation has a turn that is `queued`, or one that is `running`."""
    sql = """
        SELECT 1 FROM _enso_turns INDEXED BY _enso_turns_open
        WHERE conversation = ? AND ended_at IS NULL AND state = ? LIMIT 1
    """
    return bool(scalar(db, sql, (conversation, state)))


def backlog(db: apsw.Connection) -> dict[str, int]:
    """How many turns are running or queued in each conversation that has any."""
    sql = "SELECT conversation, count(*) FROM _enso_turns WHERE ended_at IS NULL GROUP BY 1"
    return dict(db.execute(sql))


def close_turn(db: apsw.Connection, id: int, state: str) -> bool:
    """End an open turn. False if something else, such as `stop`, already has."""
    sql = "UPDATE _enso_turns SET state = ?, ended_at = ? WHERE id = ? AND ended_at IS NULL"
    db.execute(sql, (state, now(), id))
    return db.changes() > 0


def pending_commands(db: apsw.Connection, conversation: str | None = None) -> list[ChatTurn]:
    """The stored commands that wait for no turn, in one conversation or in all."""
    sql = """
        SELECT * FROM _enso_turns INDEXED BY _enso_turns_pending
        WHERE state = 'pending' AND conversation = coalesce(?, conversation) ORDER BY id
    """
    return [_placed(db, turn) for turn in fetch(db, ChatTurn, sql, (conversation,))]


def close_command(db: apsw.Connection, id: int, state: str) -> bool:
    """End a command that was stored for later. False if something else already has."""
    sql = """
        UPDATE _enso_turns SET state = ?, ended_at = ?
        WHERE id = ? AND state IN ('pending', 'running')
    """
    db.execute(sql, (state, now(), id))
    return db.changes() > 0


def abandon(db: apsw.Connection, turn: ChatTurn, state: str) -> None:
    """End a turn that gets no answer. Memory takes its request, or it could not be forgotten."""
    close_turn(db, turn.id, state)
    remember(db, turn, "")


def remember(db: apsw.Connection, turn: ChatTurn, reply: str, *, is_late: bool = False) -> None:
    """Hand an exchange to memory. A fault there must not cost the person their reply."""
    if turn.command:
        return
    received = received_at(db, turn)
    try:
        with db:  # A savepoint.
            capture(db, turn.id, turn.workspace, turn.message, received, reply, is_late=is_late)
    except apsw.Error:
        raise
    except Exception:
        log.exception("Turn %d could not be remembered", turn.id)


def bug_notice(error: Exception) -> str:
    return (
        f"Enso hit a bug on that message ({type(error).__name__}). The details are in `enso logs`."
    )


def _next_turns(db: apsw.Connection, conversation: str) -> list[ChatTurn]:
    """The first two open turns. A row that cannot be read is failed, or it would block the rest."""
    sql = """
        SELECT id FROM _enso_turns INDEXED BY _enso_turns_open
        WHERE conversation = ? AND ended_at IS NULL ORDER BY id LIMIT 2
    """
    turns = []
    ids = [id for (id,) in db.execute(sql, (conversation,))]
    for id in ids:
        try:
            turns += fetch(db, ChatTurn, "SELECT * FROM _enso_turns WHERE id = ?", (id,))
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            log.exception("Turn %d cannot be read", id)
            close_turn(db, id, "failed")
            outbox.add_reply(db, Place.parse(main_of(conversation)), bug_notice(error), id)
            after_commit(TurnQueued(conversation))
    return turns


def interrupt(db: apsw.Connection, conversation: str) -> None:
    """Close a turn that lost its runner. It may have acted, so it is reported and never rerun."""
    for turn in _next_turns(db, conversation):
        if turn.state == "running":
            abandon(db, turn, "interrupted")
            who = turn.title or "I"
            notice = (
                f"{who} was interrupted while working on “{one_line(turn.message.text, 80)}”, and "
                "may have done part of it. Send `!retry` to run it again."
            )
            outbox.add_reply(db, turn.message.origin.place, notice, turn.id)
            _report_to_chat(db, turn)


def _report_to_chat(db: apsw.Connection, turn: ChatTurn) -> None:
    """If the turn is background work, have its replies shown to the chat's next turn."""
    if not turn.number:
        return
    sql = "UPDATE _enso_outbox SET unread = 1 WHERE turn_id = ? AND kind = 'reply' RETURNING id"
    replies = [f"message:{id}" for (id,) in db.execute(sql, (turn.id,))]
    if exposure.has_any(db, [f"turn:{turn.id}"]):
        exposure.mark(db, *replies)
    button_store.withdraw(db, turn.conversation)


def claim(db: apsw.Connection, conversation: str) -> ClaimedTurn | None:
    """Mark the oldest queued turn as running."""
    waiting = _next_turns(db, conversation)
    if not waiting:
        return None
    turn = _placed(db, waiting[0])
    sql = "UPDATE _enso_turns SET state = 'running', started_at = ?, repository = ? WHERE id = ?"
    db.execute(sql, (now(), turn.repository, turn.id))
    if len(waiting) > 1:
        after_commit(TurnQueued(conversation))
    return ClaimedTurn(
        turn,
        session_store.sessions(db, turn),
        [_without_mail(db, row) for row in outbox.unread(db, turn.message.origin)],
        choice(db, turn.chat),
    )


def _without_mail(db: apsw.Connection, row: Outgoing) -> Outgoing:
    """To quote what was written after reading mail would narrow each morning's first session."""
    if not exposure.has_any(db, [f"message:{row.id}"]):
        return row
    pointer = f"Message {row.id} may quote mail. If you need its words: `enso message list`"
    return evolve(row, text=pointer, file=None)


def fail(db: apsw.Connection, turn: ChatTurn, reply: str) -> None:
    if close_turn(db, turn.id, "failed"):
        outbox.add_reply(db, turn.message.origin.place, reply, turn.id)
        _report_to_chat(db, turn)
    remember(db, turn, "")


def finish(
    db: apsw.Connection,
    turn: ChatTurn,
    outcome: Outcome,
    reply: pictures.Reply,
    shown: list[Outgoing],
) -> bool:
    """Store everything a turn leaves behind. A stopped one keeps its session but has no reply.

    The background messages that it was `shown` are used up only if it succeeded, so that a retry
    sees them too. Returns whether the reply was queued.
    """
    origin = turn.message.origin
    is_ok = outcome.status == "ok"
    state = "done" if is_ok else "failed"
    is_answered = outcome.status != "stopped" and close_turn(db, turn.id, state)
    if is_answered:
        pictures.send(db, origin.place, reply, turn.id)
        _report_to_chat(db, turn)
    if is_ok:
        sql = "UPDATE _enso_turns SET provider = ? WHERE id = ?"
        db.execute(sql, (outcome.agent.provider, turn.id))
    if is_ok and turn.message.attachments:  # A voice note's text is known only now.
        db.execute("UPDATE _enso_turns SET message = ? WHERE id = ?", (turn.message, turn.id))
    if not turn.number:  # What background work has seen or sent is still news to the chat.
        outbox.mark_read(db, shown if is_ok else [])
        # A warm process signs its messages with the id of its first turn.
        for id in {turn.id, outcome.started_as or turn.id}:
            outbox.retire(db, origin, id)
    remember(db, turn, outcome.text if is_ok else "")
    record_attempt(db, turn, outcome)
    return is_answered


def add_late(db: apsw.Connection, turn: ChatTurn, outcome: Outcome, reply: str) -> None:
    """Store what the agent said after its turn had ended, when a background command finished."""
    if reply:
        outbox.add_reply(db, turn.message.origin.place, reply, turn.id)
        remember(db, turn, outcome.text, is_late=True)
    record_attempt(db, turn, outcome)


def record_attempt(db: apsw.Connection, turn: ChatTurn, outcome: Outcome) -> None:
    """Keep what one agent spent on a turn, and its session."""
    record_usage(db, "chat", turn.chat, turn.workspace, outcome)
    provider = outcome.agent.provider
    if outcome.session:
        session_store.note_use(db, turn, outcome, outcome.session)
        sql = "SELECT keep_session FROM _enso_turns WHERE id = ?"
        if not turn.number and scalar(db, sql, (turn.id,)):
            session_store.keep(db, turn, provider, outcome.session)
    elif outcome.session_lost:
        session_store.drop(db, turn, provider)


def settle_steer(db: apsw.Connection, turn: ChatTurn, refusal: str | None) -> None:
    """Say what became of a `steer`, unless a `stop` has dropped it meanwhile."""
    place = turn.message.origin.place
    if refusal and turn.id in (each.id for each in open_turns(db, turn.conversation)):
        outbox.add_reply(db, place, f"{refusal}, so this is queued as the next one.", turn.id)
    elif not refusal and close_turn(db, turn.id, "steered"):
        outbox.add_reply(db, place, "Added to the running turn.", turn.id)
        remember(db, turn, "")


def private_chats_of(db: apsw.Connection, account: str) -> list[Place]:
    """Where this person has spoken to Enso alone."""
    sql = """
        SELECT DISTINCT conversation FROM _enso_turns
        WHERE message ->> '$.origin.channel_name' = 'dm'
          AND (message ->> '$.origin.transport') || ':' || (message ->> '$.origin.user_id') = ?
    """
    conversations = {main_of(conversation) for (conversation,) in db.execute(sql, (account,))}
    return [Place.parse(each) for each in sorted(conversations)]


def choice(db: apsw.Connection, conversation: str) -> Choice | None:
    sql = "SELECT agent FROM _enso_choices WHERE conversation = ?"
    return fetch_one(db, Choice, sql, (conversation,))


def choose(db: apsw.Connection, conversation: str, agent: Agent | None) -> None:
    db.execute("INSERT OR REPLACE INTO _enso_choices VALUES (?, ?)", (conversation, agent))


def requeue_last(db: apsw.Connection, command: ChatTurn) -> ChatTurn | None:
    """Queue again the last turn if it failed or was stopped, else the newest interrupted one."""
    recent = fetch(
        db,
        ChatTurn,
        f"""
        SELECT * FROM _enso_turns
        WHERE {IN_OR_BESIDE} AND started_at IS NOT NULL AND ended_at IS NOT NULL
          AND state <> 'handled' AND workspace = :workspace
        ORDER BY ended_at DESC, id DESC LIMIT 50
        """,
        {"conversation": command.conversation, "workspace": command.workspace},
    )
    for position, turn in enumerate(recent):
        if turn.state == "interrupted" or (position == 0 and turn.state in ("failed", "stopped")):
            continuations.end(db, "chat", turn.conversation, stopped_id=turn.id)
            return queue_again(db, turn, f"retry:{command.id}")
    return None


def move_home(db: apsw.Connection, root: str, travelling: list[str]) -> None:
    """Note where the home is. If it has moved, its workspaces keep only `travelling` sessions."""
    if get_mark(db, HOME_MARK) not in (None, root):
        sql = """
            DELETE FROM _enso_sessions
            WHERE repository = '' AND provider NOT IN (SELECT value FROM json_each(?))
        """
        db.execute(sql, (travelling,))
    set_mark(db, HOME_MARK, root)


def let_session_go(db: apsw.Connection, command: ChatTurn) -> None:
    """Keep a running turn, a late reply or a plan from bringing back the session in this folder."""
    db.execute(
        """
        UPDATE _enso_turns SET keep_session = 0
        WHERE id IN (SELECT id FROM _enso_turns
                     WHERE conversation = ? AND repository = ? AND state IN ('running', 'done')
                     ORDER BY id DESC LIMIT 2)
        """,
        (command.conversation, command.repository),
    )
    for turn in open_turns(db, command.conversation):
        goes_on_here = turn.repository == command.repository and continuations.of_turn(db, turn.id)
        if goes_on_here and turn.state == "queued":
            abandon(db, turn, "dropped")
    continuations.end(db, "chat", command.conversation, "Cancelled.", repository=command.repository)
