"""Reading a Discord message: its words and files, and what it answers or passes on."""

import re
from collections.abc import Collection, Mapping
from functools import partial

from attrs import frozen

from enso.core.text import well_formed
from enso.transports.content import (
    Content,
    attached,
    combined,
    instant,
    lines,
    link,
    list_item,
    read_part,
)
from enso.transports.discord.api import Json
from enso.transports.discord.directory import Channel
from enso.transports.discord.files import reference

# The types of message that someone has said. The others are notices.
PLAIN_MESSAGE = 0
REPLY = 19

_VOICE_FLAG = 1 << 13
_TOKEN = re.compile(r"<(?P<kind>@!?|#|t:|a?:\w+:)(?P<id>[0-9]{1,20})(:[a-zA-Z])?>")
_LAST_INSTANT = 253_402_300_799  # The end of the year 9999.


def name_of(user: Json) -> str:
    return well_formed(str(user.get("global_name") or user.get("username") or ""))


def author_of(message: Json) -> str:
    return f"{name_of(message['author'])} ({message['author']['id']})"


def read(
    message: Json, channels: Mapping[str, Channel], names_of_bot: Collection[str] = ()
) -> Content:
    """Read a message, without the mentions that only address it to the bot."""
    reader = _Reader(message["channel_id"], message["id"], channels)
    text = str(message.get("content") or "")
    for name in names_of_bot:
        text = text.replace(name, "")
    parts = [
        reader.body(message | {"content": text}),
        read_part("forward", partial(reader.forwarded, message)),
        read_part("reply", partial(reader.answered, message)),
    ]
    return combined(parts)


@frozen
class _Reader:
    """The ids are those of the outermost message, through which a file's address is renewed."""

    channel: str
    message_id: str
    channels: Mapping[str, Channel]

    def body(self, message: Json) -> Content:
        parts = [read_part("text", partial(self._text, message))]
        for kind, read_one in (
            ("attachments", partial(self._file, message)),
            ("sticker_items", _sticker),
            ("embeds", _embed),
            ("components", _component),
        ):
            items = message.get(kind) or []
            if not isinstance(items, list):
                items = [items]
            parts += [read_part(kind, partial(read_one, item)) for item in items]
        if message.get("poll"):
            parts.append(read_part("poll", partial(_poll, message["poll"])))
        return combined(parts)

    def forwarded(self, message: Json) -> Content:
        """Discord does not say who wrote a forwarded message."""
        bodies = [self.body(each["message"]) for each in message.get("message_snapshots") or ()]
        return combined(bodies).as_context("A forwarded message", "a forwarded message")

    def answered(self, message: Json) -> Content:
        earlier = message.get("referenced_message")
        if earlier:
            author = author_of(earlier)
            whole = combined([self.body(earlier), self.forwarded(earlier)])
            return whole.as_context(f"In reply to {author}", author)
        if message.get("type") == REPLY:
            return Content(context="This replies to a message that is no longer available.")
        return Content()

    def _text(self, message: Json) -> Content:
        people = {user["id"]: name_of(user) for user in message.get("mentions") or ()}
        text = _TOKEN.sub(partial(self._spelled_out, people), message.get("content") or "")
        return Content(text.strip())

    def _spelled_out(self, people: dict[str, str], token: re.Match[str]) -> str:
        kind = token["kind"]
        id = token["id"]
        if kind.startswith("@") and id in people:
            return f"@{people[id]} ({id})"
        if kind == "#" and id in self.channels:
            return f"#{self.channels[id].name} ({id})"
        if kind == "t:" and int(id) <= _LAST_INSTANT:
            return instant(int(id))
        if kind.startswith((":", "a:")):  # A server's own emoji.
            return kind.removeprefix("a")
        return token[0]

    def _file(self, message: Json, file: Json) -> Content:
        ref = reference(self.channel, self.message_id, file["url"])
        is_voice = bool((message.get("flags") or 0) & _VOICE_FLAG)
        return attached(ref, file["filename"], file.get("size"), is_voice=is_voice)


def _sticker(sticker: Json) -> Content:
    return Content(f"(Sticker: {sticker['name']})")


def _poll(poll: Json) -> Content:
    answers = [list_item("-", each["poll_media"].get("text", "")) for each in poll["answers"]]
    return Content(lines([f"(Poll) {poll['question']['text']}", *answers]))


def _embed(embed: Json) -> Content:
    """A link's preview or an app's card. Its words are not the sender's own."""
    texts = [
        embed.get("author", {}).get("name"),
        link(embed.get("title", ""), embed.get("url", "")),
        embed.get("description"),
        *(f"{field['name']}: {field['value']}" for field in embed.get("fields", ())),
        embed.get("image", {}).get("url"),
        embed.get("footer", {}).get("text"),
    ]
    return Content(lines(texts)).as_context("A preview or card", "a preview")


def _component(component: Json) -> Content:
    """An app may put all of its text into components, which nest."""
    inner = map(_component, component.get("components", ()))
    return combined([Content(component.get("content", "")), *inner])
