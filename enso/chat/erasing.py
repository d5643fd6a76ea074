"""Forgetting a message or a note, with chat's copies of it and the sessions that have seen it."""

from typing import Any

import apsw

from enso.chat import background, briefing_store, overheard, refusals, store
from enso.core.place import main_of
from enso.memory.model import Message, Summary
from enso.memory.store import erasing, messages
from enso.outbox import store as outbox
from enso.runs import continuations
from enso.store import scalar

FORGOTTEN = "(forgotten)"


def forget(db: apsw.Connection, item: Message | Summary) -> list[Summary]:
    """Erase an item for good. Returns the episodes and notes that went with it."""
    along = []
    if isinstance(item, Message):
        said = [item]
        along = erasing.remove_message(db, item, erase_copies)
        refs = [str(item.id), *(each.ref for each in along)]
    else:
        said = messages.get(db, item.source_messages)  # Their session may have written it.
        erasing.remove_summary(db, item, erase_copies)
        refs = [item.ref]
    briefed = briefing_store.conversations_given(db, refs)
    for conversation in {*briefed, *(each.conversation for each in said)}:
        end_sessions(db, conversation)
    return along


def end_sessions(db: apsw.Connection, conversation: str) -> None:
    """Have the next turn start anew, since a CLI's session would send the text to its model."""
    db.execute("DELETE FROM _enso_sessions WHERE conversation = ?", (conversation,))
    sql = "UPDATE _enso_turns SET keep_session = 0 WHERE conversation = ? AND keep_session"
    db.execute(f"{sql} AND state IN ('running', 'done')", (conversation,))
    continuations.end(db, "chat", conversation, "Cancelled.")
    for work in background.under_way(db, main_of(conversation)):
        turn = background.end(db, work)
        notice = f"{turn.title} was stopped, since it may have been given what is now forgotten."
        outbox.add_background(db, turn.message.origin.place, notice, "enso", turn.id)


def forget_questions(db: apsw.Connection, *turn_ids: int) -> None:
    """A question shows a call, which may hold any of the words of its turn."""
    outbox.blank_questions(db, list(turn_ids), FORGOTTEN)
    refusals.erase(db, list(turn_ids))


def erase_copies(db: apsw.Connection, turn_id: int, role: str, text: str) -> None:
    """`role` says whether the text was the turn's request or its reply."""
    conversation = scalar(db, "SELECT conversation FROM _enso_turns WHERE id = ?", (turn_id,))
    if conversation is None:  # The turn has expired, but later ones may still quote it.
        sql = "SELECT conversation FROM _enso_messages WHERE turn_id = ? LIMIT 1"
        conversation = scalar(db, sql, (turn_id,))
    conversation = main_of(conversation)
    involved = replied = [turn_id]
    if role != "assistant":
        involved, replied = _blank_request(db, conversation, turn_id)
    outbox.blank_replies(db, replied, FORGOTTEN)
    background.blank_listings(db, involved, FORGOTTEN)
    forget_questions(db, *involved)

    sql = f"SELECT id FROM _enso_turns WHERE {store.IN_OR_BESIDE}"
    senders = [id for (id,) in db.execute(sql, {"conversation": conversation})]
    sql = """
        SELECT id, started_at, ended_at FROM _enso_turns
        WHERE id IN (SELECT value FROM json_each(?))
    """
    outbox.blank_quotes(db, text, FORGOTTEN, senders, list(db.execute(sql, (involved,))))
    ids = _platform_ids(db, involved, role)
    for quoting in overheard.erase(db, conversation, ids):
        end_sessions(db, quoting)
    _blank_contexts(db, conversation, turn_id, ids)


def _platform_ids(db: apsw.Connection, turn_ids: list[int], role: str) -> list[str]:
    """The ids of all that these turns put into the chat, with their request if that is meant."""
    sql = """
        SELECT receipt.value FROM _enso_outbox, json_each(receipts) AS receipt
        WHERE turn_id IN (SELECT value FROM json_each(?1))
        UNION SELECT id.value FROM _enso_turns AS turn, json_each(json_insert(
            coalesce(message -> 'more_ids', '[]'), '$[#]', message ->> 'message_id')) AS id
        WHERE ?2 <> 'assistant' AND turn.id IN (SELECT value FROM json_each(?1))
    """
    return [str(id) for (id,) in db.execute(sql, (turn_ids, role))]


def _blank_contexts(db: apsw.Connection, conversation: str, turn_id: int, ids: list[str]) -> None:
    """Drop each later quote in the chat, unless it is on record as coming from another message."""
    chat = ":".join(conversation.split(":")[:2])
    db.execute(
        """
        UPDATE _enso_turns SET message = json_set(message, '$.context', '')
        WHERE conversation BETWEEN :chat AND :chat || ';' AND id > :turn
          AND (conversation = :chat OR substr(conversation, length(:chat) + 1, 1) IN (':', '#'))
          AND message ->> 'context' <> ''
          AND (:ids = '[]' OR coalesce(message ->> 'reply_to', '') = ''
               OR message ->> 'reply_to' IN (SELECT value FROM json_each(:ids)))
        """,
        {"chat": chat, "turn": turn_id, "ids": ids},
    )


def _blank_request(
    db: apsw.Connection, conversation: str, turn_id: int
) -> tuple[list[int], list[int]]:
    """Blank each try at a request. Returns the turns involved, and those that got a notice."""
    tries: list[Any] = db.execute(
        f"""
        UPDATE _enso_turns
        SET message = json_set(message, '$.text', :blank, '$.context', '',
                               '$.attachments', json('[]')),
            state = iif(state IN ('done', 'running', 'retried'), state, 'dropped'),
            ended_at = iif(state = 'queued', received_at, ended_at)
        WHERE {store.IN_OR_BESIDE} AND message ->> 'message_id' = (
            SELECT message ->> 'message_id' FROM _enso_turns WHERE id = :turn)
        RETURNING id, identity, state
        """,
        {"blank": FORGOTTEN, "conversation": conversation, "turn": turn_id},
    ).fetchall()
    commands = [
        int(identity.removeprefix("retry:"))
        for _, identity, _ in tries
        if identity.startswith("retry:")
    ]
    unanswered = [id for id, _, state in tries if state != "done"]
    return [id for id, _, _ in tries] + commands, unanswered + commands
