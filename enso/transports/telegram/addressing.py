"""Who sent a Telegram message and where, and whether one in a group is meant for Enso."""

import re

from enso.core.place import DIRECT, Origin
from enso.core.text import well_formed
from enso.transports.base import Menu
from enso.transports.remote import Bot
from enso.transports.telegram.api import Json
from enso.transports.telegram.formatting import name_of
from enso.transports.telegram.reader import answered_message, is_forward

_COMMAND = re.compile(r"[/!]([A-Za-z]\w*)(?:@(\w+))?(?=\s|$)")


def sender_of(message: object) -> str | None:
    """The id of the person who sent a message, if one did."""
    match message:
        case {"sender_chat": _}:  # Its `from` is a stand-in that all of Telegram shares.
            return None
        case {
            "message_id": int(),
            "chat": {"type": "private" | "group" | "supergroup", "id": int()},
            "from": {"id": int(user)},
        }:
            return str(user)
    return None


def is_private(message: Json) -> bool:
    return message["chat"].get("type") not in ("group", "supergroup", "channel")


def topic_of(message: Json) -> str:
    """Outside a forum, `message_thread_id` marks a chain of replies, which is no topic."""
    match message:
        case {"is_topic_message": True, "message_thread_id": int(topic)}:
            return str(topic)
    return ""


def name_given_to_topic(message: Json) -> str:
    """The name in a notice that a topic was created or renamed."""
    match message:
        case {"forum_topic_created": {"name": str(name)}}:
            return name
        case {"forum_topic_edited": {"name": str(name)}}:
            return name
    return ""


def origin_of(sender: Json, message: Json) -> Origin:
    """The topic has the name that it was created with, if the message tells that."""
    chat = message["chat"]
    if is_private(message):
        where = DIRECT
    else:
        where = well_formed(str(chat.get("title", "")))
        if where == DIRECT:  # Or the group would pass for a private chat.
            where = "dm (a group)"
    return Origin(
        "telegram",
        str(sender["id"]),
        well_formed(name_of(sender)),
        str(chat["id"]),
        where,
        topic=topic_of(message),
        topic_name=well_formed(name_given_to_topic(message.get("reply_to_message", {}))),
    )


def addresses(message: Json, bot: Bot, menu: Menu) -> bool:
    """Whether a message mentions the bot, replies to it or gives it a command."""
    if is_forward(message):  # Its words are someone else's.
        return False
    command = _COMMAND.match(str(message.get("text", "")))
    if command and command[2]:
        return _is_name_of(bot, command[2])
    if command and command[1].lower() in menu.names:  # Any other is meant for another bot.
        return True
    return _is_bot(answered_message(message).get("from"), bot) or _mentions(message, bot)


def welcomes(message: Json, bot: Bot) -> bool:
    """Whether this is the notice that the bot has joined a group."""
    newcomers = message.get("new_chat_members", ())
    return "group_chat_created" in message or any(_is_bot(each, bot) for each in newcomers)


def without_address(text: str, bot: Bot) -> str | None:
    """The text without an opening `@bot`, or a command's. None if it is another bot's command."""
    text = re.sub(rf"(?i)\A@{re.escape(bot.name)}\b[,:]?\s+(?=\S)", "", text)
    command = _COMMAND.match(text)
    if command is None or not command[2]:
        return text
    if not _is_name_of(bot, command[2]):
        return None
    return text[: command.end(1)] + text[command.end() :]


def _mentions(message: Json, bot: Bot) -> bool:
    text = str(message.get("text") or message.get("caption") or "")
    units = text.encode("utf-16-le", "replace")  # Offsets count these, and not characters.
    for entity in message.get("entities") or message.get("caption_entities") or ():
        match entity:
            case {"type": "mention", "offset": int(offset), "length": int(length)}:
                name = units[2 * offset : 2 * (offset + length)].decode("utf-16-le", "replace")
                if _is_name_of(bot, name.removeprefix("@")):
                    return True
            case {"type": "text_mention", "user": user} if _is_bot(user, bot):
                return True
    return False


def _is_name_of(bot: Bot, name: str) -> bool:
    return name.lower() == bot.name.lower()


def _is_bot(user: object, bot: Bot) -> bool:
    return isinstance(user, dict) and str(user.get("id")) == bot.id
