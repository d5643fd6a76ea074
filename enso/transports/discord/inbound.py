"""Where a Discord message was said, and whether it asks Enso for an answer."""

from collections.abc import Callable, Collection

from attrs import frozen

from enso.core.place import DIRECT, Origin
from enso.transports.discord.api import Json, has_id
from enso.transports.discord.directory import Channel
from enso.transports.discord.reader import PLAIN_MESSAGE, REPLY, name_of
from enso.transports.discord.settings import DiscordSettings


@frozen
class Audience:
    """Whom Enso answers, and where. While it is pairing it hears everyone."""

    settings: Callable[[], DiscordSettings]
    bindings: Callable[[], Collection[str]]
    is_pairing: bool

    def allows(self, user: str) -> bool:
        return self.is_pairing or user in self.settings().allowed_users

    def chat_of(self, channel: Channel) -> tuple[str, str]:
        """The channel and the thread. A thread that is bound by its own id counts as a channel."""
        if channel.parent and f"discord:{channel.id}" not in self.bindings():
            return channel.parent, channel.id
        return channel.id, ""

    def origin_of(self, channel: Channel, user: Json) -> Origin:
        if channel.is_direct:
            return Origin("discord", user["id"], name_of(user), channel.id, DIRECT)
        chat, thread = self.chat_of(channel)
        return Origin("discord", user["id"], name_of(user), chat, "", thread)

    def is_request(self, message: Json, *, addressed: bool, joined: bool) -> bool:
        """Whether Enso should answer. It has `joined` a thread that it already answers in."""
        if not is_from_a_person(message) or not self.allows(message["author"]["id"]):
            return False
        return addressed or joined or not self.settings().mention_required


def is_said(message: Json) -> bool:
    return message.get("type") in (PLAIN_MESSAGE, REPLY) and has_id(message.get("author"))


def is_from_a_person(message: Json) -> bool:
    return is_said(message) and not message["author"].get("bot") and not message.get("webhook_id")


def reply_to(message: Json) -> str:
    """The id of the message that this one replies to, even if that has been deleted."""
    match message:
        case {"message_reference": {"message_id": str(id)}} if message["type"] == REPLY:
            return id
    return ""


def addresses(message: Json, bot: str, names: list[str]) -> bool:
    """Whether a message mentions the bot by one of its names, or replies to it."""
    if any(name in str(message.get("content")) for name in names):
        return True
    match message:
        case {"referenced_message": {"author": {"id": str(author)}}}:
            return author == bot
    return False
