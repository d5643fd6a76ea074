"""Where messages come from and go to."""

from attrs import frozen

from enso.core.errors import EnsoError

TRANSPORTS = ("slack", "telegram", "terminal")
DIRECT = "dm"


@frozen
class Place:
    """A destination, written `transport:channel` or `transport:channel:thread`.

    The terminal's channel is the name of a workspace.
    """

    transport: str
    channel: str
    thread: str = ""

    @classmethod
    def parse(cls, text: str) -> "Place":
        transport, _, rest = text.strip().partition(":")
        channel, _, thread = rest.removeprefix("dm:").partition(":")
        if transport.lower() not in TRANSPORTS or not channel:
            raise EnsoError(
                f"{text!r} is not a destination.",
                hint="Write slack:C0123456789, telegram:123456 or terminal:default.",
            )
        return cls(transport.lower(), channel, thread)

    @property
    def chat(self) -> str:
        """The channel without its thread: the unit of delivery order and of rate limits."""
        return f"{self.transport}:{self.channel}"

    def __str__(self) -> str:
        return f"{self.chat}:{self.thread}" if self.thread else self.chat


@frozen
class Origin:
    """Who said something, and where. `channel_name` is "dm" in a direct message."""

    transport: str
    user_id: str
    user_name: str
    channel: str
    channel_name: str
    thread_ts: str = ""

    @property
    def is_direct(self) -> bool:
        return self.channel_name == DIRECT

    @property
    def place(self) -> Place:
        return Place(self.transport, self.channel, self.thread_ts)

    @property
    def binding(self) -> str:
        if self.transport == "slack" and self.is_direct:
            return f"slack:dm:{self.user_id}"
        return self.place.chat

    @property
    def conversation(self) -> str:
        return self.place.chat if self.is_direct else str(self.place)

    def variables(self) -> dict[str, str]:
        return {f"ENSO_ORIGIN_{name.upper()}": getattr(self, name) for name in _FIELDS}

    @classmethod
    def from_variables(cls, variables: dict[str, str]) -> "Origin | None":
        origin = cls(*(variables.get(f"ENSO_ORIGIN_{name.upper()}", "") for name in _FIELDS))
        return origin if origin.transport and origin.channel else None


_FIELDS = ("transport", "user_id", "user_name", "channel", "channel_name", "thread_ts")
