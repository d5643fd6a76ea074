"""A message in the inbox, and what its turn starts from."""

from attrs import frozen

from enso.outbox.model import Outgoing
from enso.providers.model import Session
from enso.transports.base import Incoming


@frozen
class ChatTurn:
    id: int
    conversation: str
    workspace: str
    message: Incoming
    state: str


@frozen
class Claim:
    """A turn marked as running, with what it needs from the database."""

    turn: ChatTurn
    sessions: dict[str, Session]  # By provider; only those made in the turn's workspace.
    background: list[Outgoing]
