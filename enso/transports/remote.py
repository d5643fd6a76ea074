"""What the chat platforms share: rates, notes that yield to replies, and staying connected."""

import logging
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from decimal import Decimal, InvalidOperation
from typing import Any

import trio
from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.times import now
from enso.transports.base import PLAIN, Button, Health, Options, Rejected, Transport, TryLater
from enso.transports.http import Http
from enso.transports.pace import Pace

CHAT_RATE = 1.0  # Messages a second in one chat.
CHAT_BURST = 5
NOT_ALLOWED = "You are not allowed to use this."
log = logging.getLogger(__name__)


@frozen
class Bot:
    """Whom a token belongs to."""

    id: str
    name: str
    invite_url: str = ""  # Where the platform has a page for letting the bot in.
    first_steps: str = ""  # What the owner must do before the bot can be written to.


class _Paces(dict[str, Pace]):
    """A pace for each channel, made when it is first needed."""

    def __init__(self, rate_of: Callable[[str], float]) -> None:
        self._rate_of = rate_of

    def __missing__(self, channel: str) -> Pace:
        self[channel] = Pace(self._rate_of(channel), CHAT_BURST)
        return self[channel]


class Remote(Transport):
    """A chat platform that is reached over the network and limits how fast Enso may write."""

    has_buttons = True

    def __init__(self, note_pace: Pace) -> None:
        super().__init__()
        self.http = Http(self.name.title())
        self.paces = _Paces(self.chat_rate)
        self._note_pace = note_pace
        self._undeleted_notes: defaultdict[Place, list[str]] = defaultdict(list)

    @abstractmethod
    async def verify(self) -> Bot:
        """Check the tokens. Raises EnsoError, saying which one is at fault."""

    def chat_rate(self, channel: str) -> float:
        """How many messages a second the platform takes in this chat."""
        return CHAT_RATE

    def precedes(self, earlier: str, later: str) -> bool:
        """This suits a platform whose ids are numbers that rise."""
        try:
            return Decimal(earlier) < Decimal(later)
        except InvalidOperation:
            return False

    def link_to_chat(self, bot: Bot, code: str) -> str:
        """An address at which someone can send the bot an invitation's code, if there is one."""
        return ""

    async def aclose(self) -> None:
        await self.http.aclose()

    def heard(self, detail: str) -> None:
        """Record that the receiver has just heard from the platform."""
        if not self.health.receiving:
            log.info("%s is receiving", self.name.title())
        self.health = Health(True, detail, now(), self.health.warnings)

    def lost(self, error: Exception) -> None:
        """Record why the receiver is cut off. The same reason is logged only once."""
        if str(error) != self.health.detail:
            log.warning("%s is not receiving: %s", self.name.title(), error)
        self.health = Health(False, str(error), self.health.last_heard, self.health.warnings)

    def reserve(self, place: Place) -> float:
        return self.paces[place.channel].reserve()

    async def send(self, place: Place, part: Any, key: str = "", options: Options = PLAIN) -> str:
        for note in self._undeleted_notes.pop(place, ()):
            with trio.move_on_after(3), suppress(EnsoError):
                await self._delete(place, note)
        with self._heeding(place):
            try:
                return await self._send(place, part, key, options)
            except OSError as error:
                raise Rejected(f"The file cannot be read: {error.strerror}.") from None

    async def replace(self, place: Place, receipt: str, part: Any) -> None:
        self._give_way_to_replies(place)
        await self._replace(place, receipt, part)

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
        self._give_way_to_replies(place)
        await self._edit(place, note, text, buttons)

    def _give_way_to_replies(self, place: Place) -> None:
        """Book an edit, or raise TryLater if the chat's rate is needed for messages."""
        self.paces[place.channel].give_way()
        self._note_pace.give_way()

    async def delete_note(self, place: Place, note: str) -> None:
        """A note that cannot be deleted now goes just before the next message there."""
        if not self.paces[place.channel].held:
            with suppress(TryLater):
                await self._delete(place, note)
                return
        self._undeleted_notes[place].append(note)

    @contextmanager
    def _heeding(self, place: Place) -> Iterator[None]:
        """If the platform answers a call in the block by asking for a pause, hold the chat."""
        try:
            yield
        except TryLater as error:
            self.paces[place.channel].hold(error.after or 0)
            raise

    @abstractmethod
    async def _send(self, place: Place, part: Any, key: str, options: Options) -> str: ...

    @abstractmethod
    async def _replace(self, place: Place, receipt: str, part: Any) -> None: ...

    @abstractmethod
    async def _post(self, place: Place, text: str, buttons: Sequence[Button]) -> str: ...

    @abstractmethod
    async def _edit(
        self, place: Place, note: str, text: str, buttons: Sequence[Button]
    ) -> None: ...

    @abstractmethod
    async def _delete(self, place: Place, note: str) -> None: ...


def is_question(buttons: Sequence[Button]) -> bool:
    """Whether a note offers a choice. One button alone is only a status note's Stop."""
    return len(buttons) > 1


async def courtesy(call: Callable[[], Awaitable[object]]) -> None:
    """Make a call whose failure changes nothing."""
    try:
        await call()
    except EnsoError as error:
        log.debug("Skipped: %s", error)
