"""Reading a Telegram message, whether it was sent, forwarded or answered."""

from collections.abc import Callable
from functools import partial
from typing import Any

from attrs import evolve

from enso.transports import content
from enso.transports.content import Content, combined, lines, read_part
from enso.transports.filetypes import with_declared_suffix
from enso.transports.telegram.api import Json
from enso.transports.telegram.formatting import button_text, entity_text, name_of, rich_text

MAX_COLUMNS = 20  # As many as Telegram allows a table.
# The suffix for a file that has no name. It is checked against the file once that is saved.
_SUFFIXES = {
    "voice": ".ogg",
    "audio": ".mp3",
    "video": ".mp4",
    "video_note": ".mp4",
    "animation": ".mp4",
    "document": "",
}
# What the app reports by itself, such as a pin or a new wallpaper, asks for no answer.
_NOTICES = (
    "chat_background_set",
    "checklist_tasks_",
    "connected_website",
    "delete_chat_photo",
    "forum_topic_",
    "general_forum_topic_",
    "group_chat_created",
    "left_chat_member",
    "message_auto_delete_timer_changed",
    "migrate_",
    "new_chat_",
    "paid_message_price_changed",
    "pinned_message",
    "poll_option_",
    "proximity_alert_triggered",
    "write_access_allowed",
)
# The objects and lists that describe a message, and so are not what it holds.
_ENVELOPE = (
    "caption_entities",
    "chat",
    "entities",
    "external_reply",
    "forward_from",
    "forward_from_chat",
    "forward_origin",
    "from",
    "link_preview_options",
    "origin",
    "quote",
    "reply_markup",
    "reply_to_message",
    "reply_to_story",
    "sender_chat",
    "via_bot",
)


def read(message: Json) -> Content:
    """All that a message holds. A part that cannot be read is named, and nothing is raised."""
    if is_notice(message):
        return Content()
    answered = read_part("the message that this answers", partial(_answered, message))
    whole = combined([answered, _body(message)])
    if not is_forward(message):
        return whole
    author = _author(message["forward_origin"])
    return whole.as_context(f"Forwarded from {author}", author)


def is_forward(message: Json) -> bool:
    return "forward_origin" in message


def is_notice(message: Json) -> bool:
    return any(field.startswith(_NOTICES) for field in message)


def answered_message(message: Json) -> Json:
    """In a forum, a message that answers nothing still points to its topic's first notice."""
    match message:
        case {"reply_to_message": dict(earlier)} if "forum_topic_created" not in earlier:
            return earlier
    return {}


def _body(message: Json) -> Content:
    parts = [
        _held_by(message) or _unknown(message),
        read_part("caption", lambda: Content(_text(message, "caption"))),
        read_part("buttons", partial(_keyboard, message)),
    ]
    body = combined(parts)
    match message:
        # The sender can delete a link from the text and keep its preview.
        case {"link_preview_options": {"url": str(url)}} if url not in body.text:
            return combined([body, read_part("link", lambda: Content(f"(Link: {url})"))])
    return body


def _held_by(holder: Json) -> Content | None:
    """What a message, a block or a poll's option holds, or None if that is of no known kind."""
    kinds = [kind for kind in _KINDS if holder.get(kind)]
    for kind, stand_in in _STAND_INS.items():
        if kind in kinds and stand_in in kinds:
            kinds.remove(stand_in)
    if not kinds:
        return None
    return combined([read_part(kind, partial(_KINDS[kind], holder)) for kind in kinds])


def _unknown(message: Json) -> Content:
    """Name what a message of an unknown kind holds, with any words found directly in it."""
    found = []
    for field, value in message.items():
        if field in _ENVELOPE or not isinstance(value, dict | list):
            continue
        found.append(content.unreadable(field))
        if isinstance(value, dict):
            words = (value.get(key) for key in ("title", "description", "text"))
            found += [each for each in words if isinstance(each, str)]
    if not found and not message.get("caption") and "origin" not in message:
        found.append(content.unreadable("the whole message"))
    return read_part("the whole message", lambda: Content(lines(found)))


def _answered(message: Json) -> Content:
    """The message that this one answers, or the part of it that the sender quoted."""
    if "reply_to_story" in message:
        author = name_of(message["reply_to_story"].get("chat")) or "someone"
        return Content(content.unreadable("story")).as_context(f"In reply to {author}", author)
    earlier = answered_message(message) or message.get("external_reply") or {}
    if not earlier and "quote" not in message:
        return Content()
    said = Content()
    if earlier:
        said = read(earlier)
    if "quote" in message:
        quote = _text(message["quote"], "text")
        if not is_forward(earlier):
            said = evolve(said, text=quote)
        else:
            said = evolve(said, context=lines([said.context, f"The part quoted: {quote!r}"]))
    if said.is_empty and "origin" in earlier:
        said = Content(content.unreadable("a message in another chat"))
    author = name_of(earlier.get("from")) or _author(earlier.get("origin"))
    return said.as_context(f"In reply to {author}", author)


def _author(origin: object) -> str:
    match origin:
        case {"sender_user_name": str(name)}:
            return name
        case {"sender_user": who} | {"sender_chat": who} | {"chat": who}:
            return name_of(who) or "someone"
    return "someone"


def _text(holder: Json, field: str) -> str:
    """A field of text, with the entities that belong to it."""
    text = holder.get(field) or ""
    entities = holder.get(f"{field}_entities")
    if field == "text":
        entities = entities or holder.get("entities")
    # A command copied from one of Enso's messages is still in its code style.
    return entity_text(text, entities, styles=not content.COMMAND.match(text))


def _keyboard(message: Json) -> Content:
    rows = message.get("reply_markup", {}).get("inline_keyboard", ())
    return Content(lines(" ".join(map(button_text, row)) for row in rows))


# Files.


def _file(kind: str, holder: Json) -> Content:
    file = holder[kind]
    name = with_declared_suffix(
        file.get("file_name") or kind + _SUFFIXES[kind], file.get("mime_type") or ""
    )
    return content.attached(file["file_id"], name, file.get("file_size"), is_voice=kind == "voice")


def _photo(holder: Json) -> Content:
    largest = max(reversed(holder["photo"]), key=lambda s: s.get("width", 0) * s.get("height", 0))
    return content.attached(largest["file_id"], "photo.jpg", largest.get("file_size"))


def _live_photo(holder: Json) -> Content:
    live = holder["live_photo"]
    motion = content.attached(live["file_id"], "live_photo.mp4", live.get("file_size"))
    if live.get("photo") and not holder.get("photo"):
        return combined([_photo(live), motion])
    return motion


def _sticker(holder: Json) -> Content:
    sticker = holder["sticker"]
    name = "sticker.webp"
    if sticker.get("is_animated"):
        name = "sticker.tgs"
    elif sticker.get("is_video"):
        name = "sticker.webm"
    file = content.attached(sticker["file_id"], name, sticker.get("file_size"))
    return evolve(file, text=f"(Sticker {sticker.get('emoji', '')})")


def _paid_media(holder: Json) -> Content:
    locked = Content(content.unreadable("paid media"))
    return combined([_held_by(each) or locked for each in holder["paid_media"]["paid_media"]])


# Things that are described in words.


def _location(holder: Json) -> Content:
    venue = holder.get("venue", {})
    point = holder.get("location") or venue["location"]
    where = (venue.get("title"), venue.get("address"), f"{point['latitude']}, {point['longitude']}")
    return Content(f"(Location: {'; '.join(filter(None, where))})")


def _contact(holder: Json) -> Content:
    contact = holder["contact"]
    summary = f"(Contact: {name_of(contact)}, {contact.get('phone_number', '')})"
    return Content(lines([summary, contact.get("vcard")]))


def _dice(holder: Json) -> Content:
    return Content(f"(Rolled {holder['dice']['emoji']} {holder['dice']['value']})")


def _poll(holder: Json) -> Content:
    poll = holder["poll"]
    parts = [Content(f"(Poll: {_text(poll, 'question')})"), Content(_text(poll, "description"))]
    parts.append(_poll_media(poll.get("media")))
    for option in poll.get("options", ()):
        label = _text(option, "text")
        if option.get("voter_count"):
            label += f" (votes: {option['voter_count']})"
        parts += [Content(content.list_item("-", label)), _poll_media(option.get("media"))]
    parts += [Content(_text(poll, "explanation")), _poll_media(poll.get("explanation_media"))]
    return combined(parts)


def _poll_media(media: Json | None) -> Content:
    if not media:
        return Content()
    return _held_by(media) or _unknown(media)


def _checklist(holder: Json) -> Content:
    checklist = holder["checklist"]
    found = [f"(Checklist: {_text(checklist, 'title')})"]
    for task in checklist["tasks"]:
        done = task.get("completion_date") or task.get("completed_by_user")
        found.append(content.list_item(f"- {_checkbox(done)}", _text(task, "text")))
    return Content(lines(found))


def _checkbox(is_checked: object) -> str:
    return "[x]" if is_checked else "[ ]"


# Rich messages.


def _blocks(blocks: list[Any]) -> Content:
    """Blocks in order, with a blank line between them."""
    parts = [read_part(_kind_of(block), partial(_block, block)) for block in blocks]
    text = "\n\n".join(part.text for part in parts if part.text)
    return evolve(combined(parts), text=text)


def _kind_of(block: object) -> object:
    match block:
        case {"type": kind}:
            return kind
    return "block"


def _block(block: Json) -> Content:
    caption = block.get("caption")
    credit = block.get("credit")
    if isinstance(caption, dict) and "type" not in caption:  # A table's is rich text itself.
        credit = caption.get("credit")
        caption = caption.get("text")
    below = rich_text(caption)
    if credit:
        below = lines([below, f"— {rich_text(credit)}"])
    return combined([_block_itself(block), Content(below)])


def _block_itself(block: Json) -> Content:
    match block:
        case {"type": "anchor"}:
            return Content()
        case {"type": "divider"}:
            return Content("---")
        case {"type": "heading"}:
            level = min(block.get("size", 1), 6)
            return Content(f"{'#' * level} {rich_text(block['text'])}")
        case {"type": "pullquote"}:
            return Content(content.quotation(rich_text(block["text"])))
        case {"type": "blockquote", "blocks": blocks}:
            quoted = _blocks(blocks)
            return evolve(quoted, text=content.quotation(quoted.text))
        case {"type": "list"}:
            return combined([_list_item(item) for item in block["items"]])
        case {"type": "table"}:
            return Content(_table(block["cells"]))
        case {"type": "buttons"}:
            return Content(" ".join(map(button_text, block["buttons"])))
        case {"type": "voice_note"}:
            return _file("voice", {"voice": block["voice_note"]})
        case {"blocks": blocks}:  # A collage, a slideshow, or details under a summary.
            return combined([Content(rich_text(block.get("summary"))), _blocks(blocks)])
        case {"text": _} | {"expression": _}:
            return Content(rich_text(block))
    return _held_by(block) or Content(content.unreadable(_kind_of(block)))


def _list_item(item: Json) -> Content:
    marker = item.get("label") or "-"
    if item.get("has_checkbox"):
        marker += f" {_checkbox(item.get('is_checked'))}"
    inside = _blocks(item["blocks"])
    return evolve(inside, text=content.list_item(marker, inside.text))


def _table(cells: list[list[Json]]) -> str:
    """A merged cell is followed by empty ones, so that later cells stay in their columns."""
    rows = []
    covered_until: dict[int, int] = {}  # The first row that is free again, by column.
    for row_number, row_cells in enumerate(cells):
        row: list[str] = []
        for cell in row_cells:
            while covered_until.get(len(row), 0) > row_number:
                row.append("")
            width = min(cell.get("colspan", 1), MAX_COLUMNS)
            for text in [rich_text(cell.get("text")), *[""] * (width - 1)]:
                covered_until[len(row)] = row_number + cell.get("rowspan", 1)
                row.append(text)
        rows.append(row)
    return content.table(rows)


_KINDS: dict[str, Callable[[Json], Content]] = {
    "rich_message": lambda holder: _blocks(holder["rich_message"]["blocks"]),
    "text": lambda holder: Content(_text(holder, "text")),
    "photo": _photo,
    "live_photo": _live_photo,
    "sticker": _sticker,
    "paid_media": _paid_media,
    **{kind: partial(_file, kind) for kind in _SUFFIXES},
    "venue": _location,
    "location": _location,
    "contact": _contact,
    "dice": _dice,
    "poll": _poll,
    "checklist": _checklist,
    "link": lambda holder: Content(f"(Link: {holder['link']['url']})"),
}
# For the sake of older bots, Telegram repeats the first of each pair as the second.
_STAND_INS = {"animation": "document", "venue": "location"}
