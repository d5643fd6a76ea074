"""Reading Telegram's two kinds of formatted text: entities, and the rich text inside blocks.

Formatting that changes the meaning is kept, and so is whatever hides behind a label. Emphasis is
left out.
"""

from collections import deque
from typing import Any

from attrs import frozen

from enso.transports import content
from enso.transports.telegram.api import Json

_BLOCKS = ("pre", "blockquote", "expandable_blockquote")
_STYLES = (*_BLOCKS, "code", "strikethrough")
_LABELS = ("text_link", "text_mention", "date_time")


@frozen
class _Span:
    """An entity, with its ends as positions in the text's UTF-16 bytes."""

    start: int
    end: int
    entity: Json


def entity_text(text: str, entities: object, *, styles: bool = True) -> str:
    """A text with its entities written out. Without `styles`, only what labels hide is added."""
    kinds: tuple[str, ...] = _LABELS
    if styles:
        kinds += _STYLES
    spans = deque(_spans(entities, kinds))
    units = text.encode("utf-16-le", "surrogatepass")
    return _written_out(units, 0, len(units), spans)


def rich_text(node: Any) -> str:
    match node:
        case None:
            return ""
        case str():
            return node
        case list():
            return "".join(map(rich_text, node))
        case {"type": "anchor"}:
            return ""
        case {"alternative_text": str(text)} | {"expression": str(text)}:
            return text
        case {"button": button}:
            return button_text(button)
        case {"text": inner}:
            return _marked(node, rich_text(inner))
        case {"type": kind}:
            return content.unreadable(kind)
    return content.unreadable("text")


def button_text(button: Json) -> str:
    match button:
        case (
            {"url": str(target)}
            | {"web_app": {"url": str(target)}}
            | {"login_url": {"url": str(target)}}
            | {"copy_text": {"text": str(target)}}
        ):
            label = content.link(rich_text(button["text"]), target)
        case _:
            label = rich_text(button["text"])
    return f"(Button: {label})"


def name_of(who: object) -> str:
    """What a person or a chat is called, or nothing if Telegram does not say."""
    match who:
        case {"first_name": str(first), "last_name": str(last)}:
            return f"{first} {last}".strip()
        case {"first_name": str(name)} | {"title": str(name)} | {"username": str(name)}:
            return name
    return ""


def _spans(entities: object, kinds: tuple[str, ...]) -> list[_Span]:
    """The entities of these kinds in reading order, each before those that it contains."""
    if not isinstance(entities, list):
        return []
    spans = []
    for entity in entities:
        match entity:
            case {"type": kind, "offset": int(offset), "length": int(length)} if kind in kinds:
                spans.append(_Span(offset * 2, (offset + length) * 2, entity))
    return sorted(spans, key=lambda s: (s.start, -s.end, s.entity["type"] not in _BLOCKS))


def _written_out(units: bytes, start: int, end: int, spans: deque[_Span]) -> str:
    """The text from `start` to `end`. The spans that begin there are taken from `spans`."""
    text = ""
    at = start
    while spans and spans[0].start < end:
        span = spans.popleft()
        span_start = max(span.start, at)
        span_end = min(max(span.end, span_start), end)
        text += _decoded(units[at:span_start])
        inner = _written_out(units, span_start, span_end, spans)
        marked = _marked(span.entity, inner)
        at = span_end
        if span.entity["type"] in _BLOCKS:  # The app shows these on lines of their own.
            if text and not text.endswith("\n"):
                text += "\n"
            if at < end and (inner.endswith("\n") or _decoded(units[at : at + 2]) != "\n"):
                marked += "\n"
        text += marked
    return text + _decoded(units[at:end])


def _decoded(units: bytes) -> str:
    return units.decode("utf-16-le", "replace")


def _marked(node: Json, text: str) -> str:
    """The text of an entity or a piece of rich text, which name their parts alike."""
    match node:
        case {"type": "code"}:
            return content.styled(text, "`")
        case {"type": "strikethrough"}:
            return content.styled(text, "~~")
        case {"type": "pre"}:
            return content.code_block(text, str(node.get("language") or ""))
        case {"type": "blockquote" | "expandable_blockquote"}:
            return content.quotation(text)
        case {"type": "superscript"}:
            return f"^({text})"
        case {"type": "subscript"}:
            return f"_({text})"
        case (
            {"url": str(target)}
            | {"email_address": str(target)}
            | {"phone_number": str(target)}
            | {"bank_card_number": str(target)}
        ):
            return content.link(text, target)
        case {"username": str(username)}:
            return content.link(text, f"@{username.removeprefix('@')}")
        case {"user": {"id": int(user)}}:
            return f"{text} (user {user})"
        case {"unix_time": int(unix_time)} if 0 <= unix_time < 2**33:
            return f"{text} ({content.instant(unix_time)})"
    return text
