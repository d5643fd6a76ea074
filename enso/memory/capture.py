"""Remembering chat as it happens."""

from datetime import datetime

import apsw
from attrs import evolve

from enso.core.redact import hide_secrets
from enso.core.times import now, to_ms
from enso.memory.model import ASSISTANT, NewMessage
from enso.memory.store import messages
from enso.transports.base import Incoming


def capture(
    db: apsw.Connection,
    turn_id: int,
    workspace: str,
    message: Incoming,
    received_at: datetime,
    reply: str,
    *,
    is_late: bool = False,
) -> None:
    """Remember an exchange, in the transaction that ends its turn. `reply` is empty on failure.

    A request is known by its platform's id, so however often it is retried it is stored once.
    """
    request = _request(workspace, message, received_at)
    reply_id = f"{message.identity}:reply:{turn_id}"
    if is_late:  # It follows the turn's own reply.
        reply_id += f":{to_ms(now())}"
    answer = evolve(
        request,
        external_id=reply_id,
        sender=ASSISTANT,
        role="assistant",
        at=now(),
        text=hide_secrets(reply),
    )
    exchange = [
        messages.TokenizedMessage.of(said) for said in (request, answer) if said.text.strip()
    ]
    messages.add(db, exchange, pending=True, turn_id=turn_id)


def capture_request(
    db: apsw.Connection, turn_id: int, workspace: str, message: Incoming, received_at: datetime
) -> int:
    """Remember a request before its turn ends, so that a note can cite it. Returns its id."""
    request = _request(workspace, message, received_at)
    if not request.text.strip():
        request = evolve(request, text="(an attachment)")
    messages.add(db, [messages.TokenizedMessage.of(request)], pending=True, turn_id=turn_id)
    return messages.id_of(db, request)


def _request(workspace: str, message: Incoming, received_at: datetime) -> NewMessage:
    origin = message.origin
    return NewMessage(
        workspace,
        origin.conversation,
        message.identity,
        origin.transport,
        origin.channel,
        origin.user_name or origin.user_id,
        "user",
        received_at,
        message.text,
    )
