"""Where messages come from and go to."""

from attrs import frozen

from enso.core.errors import EnsoError

TERMINAL = "terminal"
DIRECT = "dm"


@frozen
class Place:
    """A destination, written `transport:channel` or `transport:channel:thread`.

    The terminal's channel is the name of a workspace. A topic stands in the place of a thread.
    """

    transport: str
    channel: str
    thread: str = ""

    @classmethod
    def parse(cls, text: str) -> "Place":
        transport, _, rest = text.strip().partition(":")
        channel, _, thread = rest.removeprefix("dm:").partition(":")
        if not (transport.isascii() and transport.isalpha() and channel):
            raise EnsoError(
                f"{text!r} is not a destination.",
                hint="Write the platform and the chat's id, as PLATFORM:ID, or terminal:default.",
            )
        return cls(transport.lower(), channel, thread)

    @property
    def chat(self) -> str:
        """The channel without its thread: the unit of delivery order and of rate limits."""
        return f"{self.transport}:{self.channel}"

    def __str__(self) -> str:
        if self.thread:
            return f"{self.chat}:{self.thread}"
        return self.chat


@frozen
class Origin:
    """Who said something, and where. `channel_name` is "dm" in a direct message.

    A thread belongs to its chat, but a topic counts as a chat of its own. On a platform that has
    topics, `topic` is never None: it is empty for the chat's main one.
    """

    transport: str
    user_id: str
    user_name: str
    channel: str
    channel_name: str
    thread_ts: str = ""
    topic: str | None = None
    topic_name: str = ""

    @property
    def is_direct(self) -> bool:
        return self.channel_name == DIRECT

    @property
    def place(self) -> Place:
        return Place(self.transport, self.channel, self.topic or self.thread_ts)

    @property
    def person(self) -> Place | None:
        """The other address of a direct chat whose id is not its person's own."""
        if self.is_direct and self.transport != TERMINAL and self.user_id != self.channel:
            return Place(self.transport, self.user_id)
        return None

    @property
    def account(self) -> str:
        """The sender, written `transport:user`."""
        return f"{self.transport}:{self.user_id}"

    @property
    def binding(self) -> str:
        if self.person:
            return f"{self.transport}:dm:{self.user_id}"
        return self.place.chat

    @property
    def conversation(self) -> str:
        if self.is_direct and not self.topic:
            return self.place.chat
        return str(self.place)

    def is_in_chat_of(self, place: Place) -> bool:
        return place.chat == self.place.chat or Place(place.transport, place.channel) == self.person

    @property
    def threads_in_view(self) -> tuple[str, ...] | None:
        """The threads whose messages are part of this conversation, or None if all of them are."""
        if self.topic is not None:
            return (self.topic,)
        if self.is_direct:
            return None
        return ("", self.thread_ts)

    def has_in_view(self, place: Place) -> bool:
        threads = self.threads_in_view
        return self.is_in_chat_of(place) and (threads is None or place.thread in threads)

    def variables(self) -> dict[str, str]:
        names = _FIELDS + _TOPIC_FIELDS if self.topic else _FIELDS
        return {_variable(name): getattr(self, name) for name in names}

    @classmethod
    def from_variables(cls, variables: dict[str, str]) -> "Origin | None":
        given = {name: variables.get(_variable(name), "") for name in _FIELDS}
        if variables.get(_variable("topic")):
            given |= {name: variables.get(_variable(name), "") for name in _TOPIC_FIELDS}
        if given["transport"] and given["channel"]:
            return cls(**given)
        return None


def beside(conversation: str, number: int | str) -> str:
    """The conversation of a chat's background work with this number."""
    return f"{conversation}#{number}"


def main_of(conversation: str) -> str:
    """The conversation itself or, for background work, the one that it runs beside."""
    return conversation.partition("#")[0]


_FIELDS = ("transport", "user_id", "user_name", "channel", "channel_name", "thread_ts")
_TOPIC_FIELDS = ("topic", "topic_name")


def _variable(field: str) -> str:
    return f"ENSO_ORIGIN_{field.upper()}"
