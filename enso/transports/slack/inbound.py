"""Reading Slack's messages, whether they come as events or from history."""

import re
from collections.abc import Callable

from enso.config.model import SlackSettings
from enso.core.place import DIRECT, Origin
from enso.transports.base import Attachment
from enso.transports.remote import well_formed
from enso.transports.slack.api import Json

_FROM_A_PERSON = (None, "file_share", "thread_broadcast", "me_message")
_TOKEN = re.compile(r"<([^<>|]+)(?:\|([^<>]*))?>")


def is_direct(channel: str, message: Json) -> bool:
    return message.get("channel_type") == "im" or channel.startswith("D")


def thread_of(message: Json) -> str:
    """The thread that a message answers in. A root is in none."""
    thread: str = message.get("thread_ts") or ""
    return "" if thread == message["ts"] else thread


def origin_of(channel: str, message: Json, user: str) -> Origin:
    if is_direct(channel, message):
        return Origin("slack", user, "", channel, DIRECT, thread_of(message))
    return Origin("slack", user, "", channel, "", thread_of(message) or message["ts"])


def mentions(message: Json, bot: str) -> bool:
    return message.get("type") == "app_mention" or bool(
        _mention(bot).search(message.get("text") or "")
    )


def allows(settings: SlackSettings, user: str) -> bool:
    return settings.allowed_users is None or user in settings.allowed_users


def is_request(
    channel: str, message: Json, bot: str, settings: SlackSettings, joined: bool
) -> bool:
    """Whether Enso should answer. It has `joined` a thread that it was already answering in."""
    user = message.get("user")
    if message.get("subtype") not in _FROM_A_PERSON or message.get("bot_id"):
        return False
    if not user or user in (bot, "USLACKBOT") or not allows(settings, user):
        return False
    if is_direct(channel, message) or mentions(message, bot):
        return True
    if not thread_of(message):
        return not settings.mention_required
    ours = joined or message.get("parent_user_id") == bot
    return not settings.thread_mention_required and (ours or not settings.mention_required)


def request_text(message: Json, bot: str) -> str:
    """The text without the mention that opens or closes it, so that `@Enso !stop` is a command."""
    mention = _mention(bot).pattern
    text = (message.get("text") or "").strip()
    return re.sub(rf"^{mention}[\s,:]*|{mention}$", "", text).strip() or text


def named_in(text: str) -> list[str]:
    """The users and channels that a text refers to by id alone."""
    return [ref[1:] for ref, label in _TOKEN.findall(text) if ref[0] in "@#" and not label]


def readable(text: str, name_of: Callable[[str], str]) -> str:
    """Slack's tokens as words, then its three escapes undone."""

    def words(token: re.Match[str]) -> str:
        ref, label = token[1], token[2]
        if ref[0] in "@#":
            name = label or name_of(ref[1:])
            return f"{ref[0]}{name} ({ref[1:]})" if name else ref
        if ref[0] == "!":
            return label or f"@{ref[1:]}"
        if not label or label == ref:
            return ref
        # Slack made a link of what was typed, such as example.com or notes.md.
        return label if re.sub(r"^\w+:(//)?", "", ref) == label else f"{label} ({ref})"

    plain = _TOKEN.sub(words, text)
    return well_formed(plain.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&"))


def quoted(message: Json) -> str:
    """Messages shared into this one, and previews of its links."""
    shared = []
    for each in message.get("attachments") or ():
        if text := each.get("text") or each.get("fallback"):
            source = each.get("author_name") or each.get("service_name") or "elsewhere"
            shared.append(f"Quoted from {source}:\n{text}")
    return "\n".join(shared)


def attachments(message: Json) -> list[Attachment]:
    return [
        Attachment(
            file.get("url_private_download") or file.get("url_private") or file.get("id") or "",
            well_formed(file.get("name") or file.get("title") or "file"),
            file.get("size"),
            file.get("subtype") == "slack_audio" or file.get("media_display_type") == "audio",
        )
        for file in message.get("files") or ()
    ]


def _mention(bot: str) -> re.Pattern[str]:
    return re.compile(rf"<@{re.escape(bot)}(?:\|[^>]*)?>")
