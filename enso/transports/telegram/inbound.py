"""Reading Telegram's messages, and telling which of them are pieces of one."""

import mimetypes
import re
from collections.abc import Iterator
from typing import Any

from enso.core.place import DIRECT, Origin
from enso.transports.base import Attachment, Incoming
from enso.transports.remote import well_formed
from enso.transports.splitting import utf16

Message = dict[str, Any]

FULL = 4096
LOOKS_CUT = 3500  # Apps cut a long paste at a line or a word somewhat short of the limit.
PASTE_SECONDS = 2
COMMAND = re.compile(r"[/!]\w+(@\w+)?(\s|$)")
# An animation also fills `document`, so only the first of these that is present counts.
_MEDIA = {
    "photo": ".jpg",
    "voice": ".ogg",
    "audio": ".mp3",
    "video": ".mp4",
    "video_note": ".mp4",
    "animation": ".mp4",
    "sticker": ".webp",
    "document": "",
}


def origin_of(sender: dict[str, Any], chat: dict[str, Any]) -> Origin:
    return Origin("telegram", str(sender["id"]), _name(sender), str(chat["id"]), DIRECT)


def may_continue(message: Message) -> bool:
    return "media_group_id" in message or utf16(well_formed(message.get("text", ""))) >= LOOKS_CUT


def continues(earlier: Message, later: Message) -> bool:
    if "media_group_id" in earlier:
        return bool(earlier["media_group_id"] == later.get("media_group_id"))
    return (
        may_continue(earlier)
        and "text" in later
        and not COMMAND.fullmatch(later["text"])
        and later.get("date", 0) - earlier.get("date", 0) <= PASTE_SECONDS
    )


def incoming(pieces: list[Message], bot: str, message_id: str) -> Incoming | None:
    """One message from its pieces, or None if it is only a service notice."""
    first = pieces[0]
    words, context = _joined([well_formed(_words(piece)) for piece in pieces]), _replied_to(first)
    attachments = [attachment for piece in pieces for attachment in _attachments(piece)]
    if source := first.get("forward_origin"):  # Not the sender's words, and never a command.
        context = f"{context}\nForwarded from {_source(source)}:\n{words}".strip()
        words = "(I forwarded the message shown in the context.)"
    if not words and not attachments:
        return None
    return Incoming(
        origin_of(first["from"], first["chat"]),
        bot,
        message_id,
        words,
        context=well_formed(context),
        attachments=attachments,
        more_ids=[str(piece["message_id"]) for piece in pieces[1:]],
    )


def _joined(texts: list[str]) -> str:
    # A full piece was cut mid-word; a shorter one lost the line end that it was cut at.
    ended = (text if FULL in (len(text), utf16(text)) else f"{text}\n" for text in texts if text)
    return "".join(ended).removesuffix("\n")


def _words(message: Message) -> str:
    match message:
        case {"text": text}:
            return _with_links(text, message.get("entities", []))
        case {"caption": text}:
            return _with_links(text, message.get("caption_entities", []))
        case {"location": {"latitude": latitude, "longitude": longitude}}:
            venue = message.get("venue", {})
            where = (venue.get("title"), venue.get("address"), f"{latitude}, {longitude}")
            return f"(Location: {'; '.join(filter(None, where))})"
        case {"contact": contact}:
            return f"(Contact: {_name(contact)}, {contact.get('phone_number', '')})"
        case {"poll": poll}:
            options = "; ".join(option["text"] for option in poll.get("options", []))
            return f"(Poll: {poll.get('question', '')} {options})"
        case {"sticker": sticker}:
            return f"(Sticker {sticker.get('emoji', '')})"
        case {"dice": dice}:
            return f"(Rolled {dice.get('emoji', '')} {dice.get('value', '')})"
    return ""


def _with_links(text: str, entities: list[dict[str, Any]]) -> str:
    """A link behind a label is only in the entities."""
    units = text.encode("utf-16-le", "surrogatepass")
    ends = ((e["offset"] + e["length"], e["url"]) for e in entities if e["type"] == "text_link")
    for end, url in sorted(ends, reverse=True):
        units = units[: end * 2] + f" ({url})".encode("utf-16-le") + units[end * 2 :]
    return units.decode("utf-16-le", "replace")


def _replied_to(message: Message) -> str:
    replied = message.get("reply_to_message") or message.get("external_reply") or {}
    names = ", ".join(attachment.name for attachment in _attachments(replied))
    text = message.get("quote", {}).get("text") or _words(replied) or names
    author = _name(replied["from"]) if "from" in replied else _source(replied.get("origin", {}))
    return f"In reply to {author}:\n{text}" if text else ""


def _attachments(message: Message) -> Iterator[Attachment]:
    if kind := next((kind for kind in _MEDIA if message.get(kind)), None):
        media = message[kind]
        if kind == "photo":
            media = max(reversed(media), key=lambda s: s.get("width", 0) * s.get("height", 0))
        suffix = _MEDIA[kind] or mimetypes.guess_extension(media.get("mime_type", "")) or ""
        name = well_formed(media.get("file_name") or kind + suffix)
        yield Attachment(media["file_id"], name, media.get("file_size"), kind == "voice")


def _source(origin: dict[str, Any]) -> str:
    chat = origin.get("chat") or origin.get("sender_chat") or {}
    name = _name(origin.get("sender_user", {})) or origin.get("sender_user_name")
    return name or chat.get("title") or "someone"


def _name(person: dict[str, Any]) -> str:
    name = f"{person.get('first_name', '')} {person.get('last_name', '')}".strip()
    return well_formed(name or person.get("username", ""))
