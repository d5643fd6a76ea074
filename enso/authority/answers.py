"""Which open question a typed message answers: one that its writer had seen, and meant.

What had been seen is told by the platform's own order of messages, and never by a clock.
"""

import re
from collections.abc import Collection
from datetime import timedelta

import apsw
from attrs import frozen

from enso.authority.forms import Form, Permission, is_bare
from enso.outbox import store as outbox
from enso.outbox.model import Outgoing
from enso.transports.base import Incoming, Transport

STILL_ON_THE_MIND = timedelta(hours=1)
_NO_AND_WHY = re.compile(r"no[,.:;!]", re.IGNORECASE)  # Unlike "No rush" or "Don't forget".
UNCLEAR = (
    "That could answer more than one message here, so I have not acted on it. Use the buttons of "
    "the question that you mean."
)


@frozen
class Posted:
    """An open question that has been delivered."""

    form: Form
    row: Outgoing
    is_own: bool  # Whether the writer's own turn asks it, and not work in the background.


@frozen
class TypedAnswer:
    """A message that is meant for a question. With an `objection`, it does not answer it."""

    question: Posted
    text: str
    objection: str

    @property
    def steers(self) -> bool:
        """Whether it denies a call with words that the writer's own turn should be given."""
        is_reasoned = isinstance(self.question.form, Permission) and not is_bare(self.text)
        return is_reasoned and self.question.is_own and not self.objection


def answer_in(
    db: apsw.Connection,
    message: Incoming,
    posted: list[Posted],
    transport: Transport,
    answered: Collection[int],
) -> TypedAnswer | None:
    """None if it is an ordinary message. `answered` has the ids of questions that got an answer."""
    seen = [each for each in posted if _was_seen(each.row, message, transport)]
    for question in reversed(seen):
        if _points_at(db, message, question):
            return _meant_for(question, message)
    if message.reply_to or message.context:
        return None  # It is about whatever it answers, quotes or forwards.
    beside = [each for each in seen if each.row.place.thread == _thread_of(message)]
    if not is_bare(message.text):  # Such words allow nothing, and one's own turn waits for them.
        own = [each for each in beside if each.is_own]
        if own or not _NO_AND_WHY.match(message.text):
            beside = own
    if not beside:
        return None
    question = max(beside, key=lambda each: each.row.id)
    if len(beside) > 1:
        return TypedAnswer(question, message.text, UNCLEAR)
    if question.is_own and not is_bare(message.text):
        return _meant_for(question, message)

    rivals = _rivals(db, message, question, transport, answered)
    may_answer_a_person = not question.is_own and not message.origin.is_direct
    if not rivals and not may_answer_a_person:
        return _meant_for(question, message)
    is_overtaken = any(_is_below(each, question.row, transport) for each in rivals)
    if not question.is_own and (is_overtaken or not is_bare(message.text)):
        return None
    return TypedAnswer(question, message.text, UNCLEAR)


def _meant_for(question: Posted, message: Incoming) -> TypedAnswer:
    return TypedAnswer(question, message.text, question.form.objection_to(message.text))


def _was_seen(question: Outgoing, message: Incoming, transport: Transport) -> bool:
    last_part = question.receipts[-1]
    return message.reply_to == last_part or transport.precedes(last_part, message.message_id)


def _thread_of(message: Incoming) -> str:
    """The thread that it was written in, which is not one that began with it."""
    thread = message.origin.place.thread
    if thread == message.message_id:
        return ""
    return thread


def _points_at(db: apsw.Connection, message: Incoming, question: Posted) -> bool:
    """Whether it is a reply to the question, or in a thread that hangs on it."""
    ids = list(question.row.receipts)
    if not isinstance(question.form, Permission):  # Such as the plan, which has its own message.
        ids += outbox.receipts_of_replies(db, question.row.turn_id)
    return (message.reply_to or message.origin.thread_ts) in ids


def _rivals(
    db: apsw.Connection,
    message: Incoming,
    question: Posted,
    transport: Transport,
    answered: Collection[int],
) -> list[Outgoing]:
    """Enso's other messages that these words could answer just as well.

    Those are the ones below the question, and the recent ones above it that the writer has not
    followed with a message. A question that closed without an answer is one of them.
    """
    asked = question.row
    since = asked.created_at - STILL_ON_THE_MIND
    since = max(since, outbox.last_request_at(db, message.origin) or since)
    rivals = []
    for row in outbox.said_lately(db, message.origin):
        if row.id == asked.id or row.place.thread != asked.place.thread:
            continue
        is_same_turn = question.is_own and row.turn_id == asked.turn_id
        if row.id in answered:
            if is_same_turn:
                since = max(since, row.created_at)
            continue
        if is_same_turn and row.kind == "reply" and not isinstance(question.form, Permission):
            continue
        is_unseen = row.receipts and transport.precedes(message.message_id, row.receipts[0])
        if not is_unseen and (row.created_at > since or _is_below(row, asked, transport)):
            rivals.append(row)
    return rivals


def _is_below(row: Outgoing, question: Outgoing, transport: Transport) -> bool:
    """An older message may have been held back. A file's receipt may have no place in the order."""
    if row.id > question.id or not row.receipts:
        return True
    return transport.precedes(question.receipts[-1], row.receipts[0])
