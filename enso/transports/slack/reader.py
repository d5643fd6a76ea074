"""Reading a Slack message, whether it is a request, was shared into one, or is in history."""

import re
from collections.abc import Callable
from functools import partial

from attrs import evolve

from enso.transports import content
from enso.transports.content import Content, combined, lines, read_part
from enso.transports.filetypes import with_declared_suffix
from enso.transports.slack.api import Json
from enso.transports.slack.blocks import BlockReader, labels_in
from enso.transports.slack.directory import Directory

NameOf = Callable[[str], str]

# An attachment with any of these was made from someone else's message or page.
_BORROWED = (
    "app_unfurl_url",
    "author_id",
    "author_name",
    "from_url",
    "is_app_unfurl",
    "is_msg_unfurl",
    "is_share",
    "original_url",
    "service_name",
)
_CANVAS = "application/vnd.slack-docs"
_LIST_NUMBER = re.compile(r"^[> ]*\w{1,5}\. ", re.MULTILINE)
_WORD = re.compile(r"[^\W_]+")


def read(message: Json, name_of: NameOf, *, addressed_to: str = "") -> Content:
    """All that a message holds. A part that cannot be read is named, and nothing is raised.

    A mention of `addressed_to` that opens or closes the text is left out, so that `@Enso !stop` is
    a command.
    """
    blocks = BlockReader(name_of, labels_in(message.get("text")))
    words = _words(message.get("text"), message.get("blocks"), blocks)
    if addressed_to:
        words = evolve(words, text=_without_mention(words.text, addressed_to))
    parts = [words, _each("file", message.get("files"), _file)]
    parts.append(_each("attachment", message.get("attachments"), partial(_attachment, name_of)))
    whole = combined(parts)
    if whole.is_empty and message.get("subtype"):
        return Content(content.unreadable(message["subtype"]))
    return whole


async def read_with_names(
    messages: list[Json], directory: Directory, seconds: float, *, addressed_to: str = ""
) -> list[Content]:
    """Read messages, after up to `seconds` spent on the names that they mention."""
    asked: set[str] = set()

    def name_of(id: str) -> str:
        asked.add(id)
        return directory.name_of(id)

    def read_all() -> list[Content]:
        return [read(message, name_of, addressed_to=addressed_to) for message in messages]

    contents = read_all()
    said = lines(each.in_full() for each in contents)
    mentioned = sorted(id for id in asked if id in said)
    if not mentioned:
        return contents
    await directory.learn(mentioned, seconds)
    return read_all()


def _each(kind: str, items: object, read_one: Callable[[Json], Content]) -> Content:
    if not items:
        return Content()
    if not isinstance(items, list):
        return Content(content.unreadable(kind))
    return combined([read_part(kind, partial(read_one, item)) for item in items])


def _words(mrkdwn: str | None, blocks: object, reader: BlockReader) -> Content:
    """What a text and the blocks beside it say.

    A person's text repeats their blocks with less structure, and an app's may say something else.
    So the text is kept only if it has a word that the blocks lack.
    """
    text = read_part("text", lambda: Content(reader.mrkdwn(mrkdwn).strip()))
    shown = reader.read(blocks)
    words_of_text = set(_WORD.findall(_LIST_NUMBER.sub("", text.text)))
    if shown.text and words_of_text <= set(_WORD.findall(shown.text)):
        return shown
    return combined([text, shown])


def _without_mention(text: str, user: str) -> str:
    id = re.escape(user)
    mention = rf"@(?:{id}\b|[^@\n]{{1,80}}? \({id}\))"
    return re.sub(rf"^{mention}[\s,:]*|{mention}$", "", text.strip()).strip() or text


def _attachment(name_of: NameOf, attachment: Json) -> Content:
    """Pasted cells are the author's own. Any other attachment is context."""
    said = _attachment_itself(name_of, attachment)
    if not any(attachment.get(field) for field in _BORROWED):
        match attachment.get("blocks"):
            case [{"type": "table"}, *_]:
                return said
        return said.as_context("Attached", "an attachment")
    author = attachment.get("author_name") or attachment.get("author_subname")
    author = author or attachment.get("service_name") or attachment.get("author_id") or "elsewhere"
    return said.as_context(f"Quoted from {author}", author)


def _attachment_itself(name_of: NameOf, attachment: Json) -> Content:
    reader = BlockReader(name_of)
    title = content.link(reader.mrkdwn(attachment.get("title")), attachment.get("title_link") or "")
    above = Content(lines([reader.mrkdwn(attachment.get("pretext")), title]))

    # A shared message has the fields of any message, except that its blocks are wrapped.
    blocks = list(attachment.get("blocks") or ())
    for shared in attachment.get("message_blocks") or ():
        blocks += shared.get("message", {}).get("blocks") or ()
    body = read(attachment | {"blocks": blocks}, name_of)

    fields = _each("field", attachment.get("fields"), partial(_field, reader))
    said = combined([above, body, fields, reader.read(attachment.get("actions"))])
    if said.is_empty:
        said = Content(reader.mrkdwn(attachment.get("fallback")))

    below = [reader.mrkdwn(attachment.get("footer"))]
    if attachment.get("image_url"):
        below.append(f"(Image: {attachment['image_url']})")
    source = attachment.get("from_url")
    if source and source not in said.text:
        below.append(f"(Source: {source})")
    said = combined([said, Content(lines(below))])
    if said.is_empty:
        return Content(content.unreadable("attachment"))
    return said


def _field(reader: BlockReader, field: Json) -> Content:
    halves = [field.get("title"), field.get("value")]
    texts = [reader.mrkdwn(str(half)) for half in halves if half not in (None, "")]
    return Content(": ".join(texts))


def _file(file: Json) -> Content:
    name = file.get("name") or file.get("title") or "file"
    if file.get("is_external"):  # Such as a Google document, of which Slack has only the address.
        address = file.get("external_url") or file.get("url_private") or ""
        return Content(f"(File kept outside Slack: {content.link(name, address)})")
    mime_type = file.get("mimetype") or ""
    size = file.get("size")
    if mime_type in (_CANVAS, "text/html") and not name.lower().endswith((".html", ".htm")):
        # A canvas or an email has a title for a name, and is served as a page of another size.
        name += ".html"
        size = None
    ref = file.get("url_private_download") or file.get("url_private") or file.get("id") or ""
    is_voice = file.get("subtype") == "slack_audio" or file.get("media_display_type") == "audio"
    return content.attached(ref, with_declared_suffix(name, mime_type), size, is_voice=is_voice)
