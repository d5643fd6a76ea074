"""Where a Slack message was said, and whether it asks Enso for an answer."""

import re

from enso.core.place import DIRECT, Origin
from enso.transports.slack.api import Json, is_message
from enso.transports.slack.directory import Directory
from enso.transports.slack.settings import SlackSettings

_FROM_A_PERSON = (None, "file_share", "thread_broadcast", "me_message")


def is_direct(channel: str, message: Json) -> bool:
    return message.get("channel_type") == "im" or channel.startswith("D")


def thread_of(message: Json) -> str:
    """The thread that a message answers in. A root is in none."""
    thread: str = message.get("thread_ts") or ""
    if thread == message["ts"]:
        return ""
    return thread


def origin_of(channel: str, message: Json, user: str) -> Origin:
    if is_direct(channel, message):
        return Origin("slack", user, "", channel, DIRECT, thread_of(message))
    return Origin("slack", user, "", channel, "", thread_of(message) or message["ts"])


def mentions(message: Json, bot: str) -> bool:
    if message.get("type") == "app_mention":
        return True
    return bool(re.search(rf"<@{re.escape(bot)}[|>]", str(message.get("text"))))


def allows(settings: SlackSettings, user: str) -> bool:
    return settings.is_open or user in (settings.allowed_users or ())


async def is_request(
    channel: str,
    message: Json,
    bot: str,
    settings: SlackSettings,
    directory: Directory,
    *,
    joined: bool,
) -> bool:
    """Whether Enso should answer. It has `joined` a thread that it was already answering in.

    Raises TryLater if that depends on who the author is, and Slack cannot say for now.
    """
    if not _is_for_enso(channel, message, bot, settings, joined):
        return False
    return await is_from_allowed_person(message, bot, settings, directory)


async def is_from_allowed_person(
    message: Json, bot: str, settings: SlackSettings, directory: Directory
) -> bool:
    """Raises TryLater if that depends on who the author is, and Slack cannot say for now."""
    user = message.get("user")
    if message.get("subtype") not in _FROM_A_PERSON or not isinstance(user, str):
        return False
    if user in ("", bot, "USLACKBOT") or not allows(settings, user):
        return False
    # What a person posts with their own user token has a `bot_id`, just as an app's post has.
    return not message.get("bot_id") or await directory.is_human(user)


def edited_in(event: Json) -> Json | None:
    """The message as it now is, if the event tells that someone has changed its words."""
    match event:
        case {"subtype": "message_changed", "message": {"edited": _} as message}:
            earlier = event.get("previous_message") or {}
            if is_message(message) and message.get("text") != earlier.get("text"):
                return dict(message, channel_type=event.get("channel_type"))
    return None


def is_knock(channel: str, message: Json, bot: str, settings: SlackSettings) -> bool:
    """Whether a stranger has said something that would otherwise have been a request."""
    user = message.get("user")
    if not isinstance(user, str) or message.get("subtype") or message.get("bot_id"):
        return False
    if user in ("", bot, "USLACKBOT") or allows(settings, user):
        return False
    return _is_for_enso(channel, message, bot, settings, joined=False)


def _is_for_enso(
    channel: str, message: Json, bot: str, settings: SlackSettings, joined: bool
) -> bool:
    if is_direct(channel, message) or mentions(message, bot):
        return True
    if not thread_of(message):
        return not settings.mention_required
    ours = joined or message.get("parent_user_id") == bot
    return not settings.thread_mention_required and (ours or not settings.mention_required)
