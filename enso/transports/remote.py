"""What Slack and Telegram share: rates, notes that yield to replies, and staying connected."""

import logging
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import trio
from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.times import now
from enso.transports.base import Button, Health, Rejected, Transport, TryLater
from enso.transports.http import Http
from enso.transports.pace import Pace

CHAT_RATE = 1.0  # Messages a second in one chat, on both platforms.
CHAT_BURST = 5
NOT_ALLOWED = "You are not allowed to use this."
log = logging.getLogger(__name__)


@frozen
class Bot:
    """Whom a token belongs to. `team` is the name of a Slack workspace."""

    id: str
    name: str
    team: str = ""


class Remote(Transport):
    def __init__(self, note_pace: Pace) -> None:
        super().__init__()
        self.http = Http(self.name.title())
        self.paces: defaultdict[str, Pace] = defaultdict(lambda: Pace(CHAT_RATE, CHAT_BURST))
        self._note_pace = note_pace
        self._litter: defaultdict[Place, list[str]] = defaultdict(list)

    @abstractmethod
    async def verify(self) -> Bot:
        """Check the tokens. Raises EnsoError, saying which one is at fault."""

    async def aclose(self) -> None:
        await self.http.aclose()

    def heard(self, detail: str) -> None:
        if not self.health.receiving:
            log.info("%s is receiving", self.name.title())
        self.health = Health(True, detail, now())

    def lost(self, error: Exception) -> None:
        if str(error) != self.health.detail:
            log.warning("%s is not receiving: %s", self.name.title(), error)
        self.health = Health(False, str(error), self.health.last_heard)

    def reserve(self, place: Place) -> float:
        return self.paces[place.channel].reserve()

    async def send(self, place: Place, part: Any, key: str = "") -> str:
        for note in self._litter.pop(place, ()):
            with trio.move_on_after(3), suppress(EnsoError):
                await self._delete(place, note)
        with self._heeding(place):
            try:
                return await self._send(place, part, key)
            except OSError as error:
                raise Rejected(f"The file cannot be read: {error.strerror}.") from None

    async def post_note(self, place: Place, text: str, buttons: Sequence[Button] = ()) -> str:
        pace = self.paces[place.channel]
        if not is_question(buttons):
            pace.give_way()
        elif pace.held:
            raise TryLater(f"{self.name.title()} asked for a pause.", pace.held)
        else:  # A question stands in line, rather than starve behind replies.
            await trio.sleep(pace.reserve(spend_owed=False))
        with self._heeding(place):
            return await self._post(place, text, buttons)

    async def edit_note(
        self, place: Place, note: str, text: str, buttons: Sequence[Button] = ()
    ) -> None:
        self.paces[place.channel].give_way()
        self._note_pace.give_way()
        await self._edit(place, note, text, buttons)

    async def delete_note(self, place: Place, note: str) -> None:
        """A note that cannot be deleted now goes just before the next message there."""
        if not self.paces[place.channel].held:
            with suppress(TryLater):
                return await self._delete(place, note)
        self._litter[place].append(note)
        return None

    @contextmanager
    def _heeding(self, place: Place) -> Iterator[None]:
        try:
            yield
        except TryLater as error:
            self.paces[place.channel].hold(error.after or 0)
            raise

    @abstractmethod
    async def _send(self, place: Place, part: Any, key: str) -> str: ...

    @abstractmethod
    async def _post(self, place: Place, text: str, buttons: Sequence[Button]) -> str: ...

    @abstractmethod
    async def _edit(
        self, place: Place, note: str, text: str, buttons: Sequence[Button]
    ) -> None: ...

    @abstractmethod
    async def _delete(self, place: Place, note: str) -> None: ...


def is_question(buttons: Sequence[Button]) -> bool:
    """A note that offers a choice. One button alone is only a status note's Stop."""
    return len(buttons) > 1


async def courtesy(call: Callable[[], Awaitable[object]]) -> None:
    """Make a call whose failure changes nothing."""
    try:
        await call()
    except EnsoError as error:
        log.debug("Skipped: %s", error)


def well_formed(text: str) -> str:
    """JSON can carry half a surrogate pair, which UTF-8 and so the inbox cannot."""
    return text.encode(errors="replace").decode()
