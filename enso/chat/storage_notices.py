"""Telling people that their messages wait because the database cannot be written.

Everything else that Enso says is first written to the outbox. These notices go straight to the
transport, and what has been told is kept in memory alone.
"""

import logging
import math
from contextlib import suppress
from typing import assert_never

import apsw
import trio
from attrs import Factory, define, frozen

from actors import Actor, Child, Context, Node, Ref
from enso.chat import store
from enso.core.errors import EnsoError
from enso.core.place import TERMINAL, Place
from enso.core.times import now
from enso.engine import Env
from enso.outbox.places import owners_place
from enso.store.database import StorageError, WriteFailed
from enso.transports.base import Incoming

QUIET_SECONDS = 600.0  # After a notice, the same place gets no other for this long.
log = logging.getLogger(__name__)


@frozen
class MessageNotStored:
    """A message could not be written. Its platform was not told that it arrived, and keeps it."""

    place: Place
    identity: str
    problem: str


def not_stored(message: Incoming, error: StorageError) -> MessageNotStored:
    return MessageNotStored(_place_of(message), message.identity, error.message)


def _place_of(message: Incoming) -> Place:
    """A direct chat goes by its person, as the owner's place may, so that it is told only once."""
    return message.origin.person or Place.parse(message.origin.conversation)


def _waiting_places(db: apsw.Connection) -> list[Place]:
    turns = (turn for each in store.backlog(db) for turn in store.open_turns(db, each, 1))
    return [_place_of(turn.message) for turn in turns]


Message = MessageNotStored | WriteFailed


@define
class StorageNotices(Actor[Message]):
    """Tells each chat that is waiting for an answer, and the owner once a day."""

    env: Env
    _told: set[tuple[Place, str]] = Factory(set)
    _told_at: dict[Place, float] = Factory(dict)

    async def receive(self, message: Message, ctx: Context[Message]) -> None:
        match message:
            case MessageNotStored(place, identity, problem):
                # A terminal gets the error itself, and its message does not wait.
                if place.transport != TERMINAL:
                    await self._tell(place, identity, problem)
            case WriteFailed(problem):
                for place in await self._concerned():
                    await self._tell(place, now().date().isoformat(), problem)
            case _:
                assert_never(message)

    async def _concerned(self) -> list[Place]:
        """The conversations that have a turn open, and the place where the owner is told things."""
        places: list[Place] = []
        owner = owners_place(self.env)
        with suppress(StorageError):  # Reading may fail too.
            places += await self.env.db.read(_waiting_places)
        if owner.transport != TERMINAL:
            places.append(owner)
        return places

    async def _tell(self, place: Place, occasion: str, problem: str) -> None:
        """Tell a place once per occasion. If that fails, the next failed write tries again."""
        if (place, occasion) in self._told:
            return
        try:
            await self._send_unless_just_told(place, problem)
        except EnsoError as error:
            log.debug("%s was not told that its messages wait: %s", place, error)
            return
        self._told.add((place, occasion))

    async def _send_unless_just_told(self, place: Place, problem: str) -> None:
        transport = self.env.parts.transports.get(place.transport)
        place = await transport.resolve(place)
        if trio.current_time() - self._told_at.get(place, -math.inf) < QUIET_SECONDS:
            return
        text = (
            f"{problem} Your messages wait, and I will answer them once that is put right. "
            "On Enso's machine, `enso doctor` says how."
        )
        for part in transport.render(text):
            await trio.sleep(transport.reserve(place))
            await transport.send(place, part)
        self._told_at[place] = trio.current_time()


def node(env: Env) -> Node:
    notices: Ref[Message] = Ref("storage")
    env.wakeups.on(MessageNotStored, notices.wake)
    env.wakeups.on(WriteFailed, notices.wake)
    return Child(notices, lambda: StorageNotices(env))
