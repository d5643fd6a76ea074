"""What a transport does, and what passes between it and the rest of Enso."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, ClassVar, Protocol

from attrs import Factory, define, frozen

from enso.core.errors import EnsoError
from enso.core.place import Origin, Place
from enso.core.times import from_ms


@frozen
class Attachment:
    """A file that came with a message. `ref` is what its transport needs to fetch it."""

    ref: str
    name: str
    size: int | None = None
    is_voice: bool = False
    source: str = ""  # Whose it is, if it came with a forwarded, quoted or earlier message.


@frozen
class Incoming:
    """A person's message, normalized. It is stored whole before the platform hears it arrived."""

    origin: Origin
    bot: str
    message_id: str
    text: str
    addressed: bool = True  # A direct message or a mention, so an unbound place is told so.
    context: str = ""  # Other people's words that came with it, such as a quote.
    attachments: list[Attachment] = Factory(list)
    more_ids: list[str] = Factory(list)  # The other messages that it was put together from.
    sent_at: datetime | None = None  # By the platform's clock, which may differ from ours.
    reply_to: str = ""  # The id of the message that its writer chose to answer.
    language: str = ""  # Its writer's, such as "pt-br", if the platform says.
    overheard_ids: list[str] = Factory(list)  # The group's earlier messages that `context` quotes.

    @property
    def identity(self) -> str:
        return f"{self.origin.transport}:{self.bot}:{self.origin.channel}:{self.message_id}"


def platform_time(ms: int) -> datetime | None:
    """The instant that a platform gave in Unix milliseconds. None if no calendar has it."""
    try:
        return from_ms(ms)
    except OverflowError:
        return None


@frozen
class Prepared:
    """What a turn needs beyond the stored message, fetched when the turn starts."""

    origin: Origin  # With display names filled in.
    context: str = ""
    files: list[Path] = Factory(list)
    voice: list[Path] = Factory(list)  # Those of `files` that are the sender's voice notes.
    failures: list[str] = Factory(list)  # One line for each attachment that could not be fetched.
    quoted_voice: list[Path] = Factory(list)  # Voice notes whose words belong in `context`.


@frozen
class Button:
    label: str
    data: str  # At most 64 bytes; comes back in the Press.


@frozen
class Press:
    origin: Origin
    data: str


@frozen
class Options:
    """How a part is sent. A transport passes over what its platform cannot do."""

    buttons: Sequence[Button] = ()
    silent: bool = False


PLAIN = Options()


@frozen
class Upload:
    """A part that is a file. Its caption is a part too, as `render` makes them."""

    path: Path
    caption: Any = None


@frozen
class Menu:
    """The chat commands: those for a platform to list, with their descriptions, and all names."""

    listed: dict[str, str] = Factory(dict)
    names: frozenset[str] = frozenset()


class Inbox(Protocol):
    @property
    def menu(self) -> Menu: ...

    async def accept(self, message: Incoming) -> None:
        """Return once the message is on disk, or known. If this raises, do not acknowledge it."""

    async def knock(self, message: Incoming) -> None:
        """Hear a stranger, who may have an invitation's code or find that nobody is allowed."""

    async def overhear(self, message: Incoming) -> None:
        """Hear what an allowed person says in a group, though not to Enso."""

    async def edit(self, message: Incoming) -> None:
        """Take an allowed person's message as they have edited it. It is stored as by `accept`."""

    async def preview(self, message: Incoming) -> None:
        """Hear of a message that waits behind another, in case it is a `stop`. Store nothing."""

    async def press(self, press: Press) -> str:
        """Handle a button, and return a few words for whoever pressed it."""


class TryLater(EnsoError):
    """A call failed for now. `after` is the wait the platform asked for, if it named one."""

    def __init__(self, reason: str, after: float | None = None) -> None:
        super().__init__(reason)
        self.after = after


class BadToken(TryLater):
    """The platform refused the token. That is no fault of a message, which waits for a new one."""


class Rejected(EnsoError):
    """The platform will never take this."""


class NobodyThere(EnsoError):
    """There is no one to deliver to. The message waits, and whoever arrives wakes its courier."""


@define
class Health:
    receiving: bool = False
    detail: str = "not started"
    last_heard: datetime | None = None
    warnings: dict[str, str] = Factory(dict)  # What is wrong with a bound chat, by binding.


class Transport(ABC):
    name: ClassVar[str]
    command_prefixes: ClassVar[str] = "!"
    contract: ClassVar[str] = ""  # Closes each prompt: how to write for this platform.
    max_upload: ClassVar[int | None] = None  # Bytes. None where a file is only pointed at.
    has_buttons: ClassVar[bool] = False  # Whether a part can carry buttons, and be replaced.
    can_be_silent: ClassVar[bool] = True  # Whether a part can arrive without a sound.

    def __init__(self) -> None:
        self.health = Health()

    @abstractmethod
    async def receive(self, inbox: Inbox) -> None:
        """Hand messages to the inbox until cancelled. An outage is retried, never raised."""

    def precedes(self, earlier: str, later: str) -> bool:
        """Whether the ids of two messages in one chat prove that they were sent in this order."""
        return False

    async def resolve(self, place: Place) -> Place:
        """The place with an id in place of a name, where the platform has names."""
        return place

    async def prepare(self, message: Incoming, uploads: Path, *, fresh: bool) -> Prepared:
        """Fetch attachments into `uploads`, and any context that a `fresh` session lacks."""
        return Prepared(message.origin, message.context)

    @abstractmethod
    def render(self, markdown: str) -> list[Any]:
        """The parts to send, each within the platform's limits. Same text, same parts."""

    def render_file(self, path: Path, caption: str) -> list[Any]:
        """The parts that carry a file and its Markdown caption."""
        return self.render(f"{caption}\n\nFile: `{path}`".strip())

    def reserve(self, place: Place) -> float:
        """Book a send within the platform's rates, and return the seconds to wait before it."""
        return 0.0

    @abstractmethod
    async def send(self, place: Place, part: Any, key: str = "", options: Options = PLAIN) -> str:
        """Send one part and return its id, or raise TryLater, Rejected or NobodyThere.

        `key` is unique to the part, so that `find` can recognize it.
        """

    async def replace(self, place: Place, receipt: str, part: Any) -> None:  # noqa: B027
        """Show this part, without buttons, in place of one that was sent with them."""

    async def find(self, place: Place, part: Any, key: str, since: datetime) -> list[str]:
        """The ids of what may be this part, sent by a call whose answer was lost."""
        return []

    async def aclose(self) -> None:  # noqa: B027
        """Let go of open connections."""

    # Notes are plain-text messages that can carry buttons and be edited, such as a turn's status or
    # a question. Each of these calls may raise any EnsoError; while replies are waiting, TryLater.

    @abstractmethod
    async def post_note(self, place: Place, text: str, buttons: Sequence[Button] = ()) -> str: ...

    @abstractmethod
    async def edit_note(
        self, place: Place, note: str, text: str, buttons: Sequence[Button] = ()
    ) -> None: ...

    @abstractmethod
    async def delete_note(self, place: Place, note: str) -> None: ...
