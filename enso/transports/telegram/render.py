"""Drawing blocks as text with entities, which need no escaping and so cannot fail to parse."""

import re
from typing import Any
from urllib.parse import quote

from attrs import Factory, define, frozen

from enso.markdown.blocks import Block, Span
from enso.markdown.parse import parse
from enso.markdown.splitting import split, utf16

MAX_TEXT = 4096  # UTF-16 units.
MAX_CAPTION = 1024
MAX_ENTITIES = 100  # Telegram silently ignores the rest.
TABLE_WIDTH = 60
_GAP = len("\n\n")
_ENTITY = {"bold": "bold", "italic": "italic", "strike": "strikethrough"}
# Telegram refuses the whole message over a link whose host has no dot.
_LINKABLE = re.compile(r"https?://([\w-]+\.)+[\w-]+(:[1-9]\d{0,3})?([/?#]|$)", re.IGNORECASE)


@frozen
class Part:
    """One message. `plain` has its links spelled out, for when the entities are refused."""

    text: str
    entities: list[dict[str, Any]]
    plain: str


def render(markdown: str) -> list[Part]:
    blocks = parse(markdown, TABLE_WIDTH)
    return [_drawn(message) for message in split(blocks, _cost)]


def _drawn(blocks: list[Block]) -> Part:
    drawing = _Drawing()
    for index, block in enumerate(blocks):
        if index:
            drawing.add(block.gap)
        drawing.draw(block)
    return drawing.finish()


def _cost(block: Block) -> float:
    part = _drawn([block])
    # Counting the spelled-out links also keeps the entities under their limit in bytes.
    share_of_text = (utf16(part.plain) + _GAP) / (MAX_TEXT + _GAP)
    return max(share_of_text, len(part.entities) / MAX_ENTITIES)


@define
class _Drawing:
    """A part while it is being drawn."""

    _text: list[str] = Factory(list)
    _plain: list[str] = Factory(list)
    _entities: list[dict[str, Any]] = Factory(list)
    _units: int = 0

    def add(self, text: str) -> None:
        self._text.append(text)
        self._plain.append(text)
        self._units += utf16(text)

    def draw(self, block: Block) -> None:
        start = self._units
        if block.language is None:
            self.add(block.lead)
            for span in block.spans_with_bold_heading:
                self._draw_span(span)
        elif block.language:
            self.add(block.text)
            self._mark("pre", start, language=block.language)
        else:
            self.add(block.text)
            self._mark("pre", start)
        if block.quoted:
            self._mark("blockquote", start)

    def finish(self) -> Part:
        outermost_first = sorted(self._entities, key=lambda each: (each["offset"], -each["length"]))
        return Part("".join(self._text), outermost_first, "".join(self._plain))

    def _draw_span(self, span: Span) -> None:
        start = self._units
        self.add(span.text)
        if "code" in span.styles:  # Code takes no other style.
            self._mark("code", start)
        elif span.text.strip():
            for style in sorted(span.styles):
                self._mark(_ENTITY[style], start)
        if span.spelled_out != span.text:
            self._draw_target(span.target, start)

    def _draw_target(self, target: str, label_start: int) -> None:
        """Make the label a link if Telegram would take it, and otherwise show the target."""
        if _LINKABLE.match(target):
            url = quote(target, safe="%/:=&?~#+!$,;'@()*[]")
            self._mark("text_link", label_start, url=url)
            self._plain.append(f" ({url})")
        elif target.startswith("mailto:"):  # Telegram links a bare address by itself.
            self.add(f" ({target.removeprefix('mailto:')})")
        else:
            self.add(" (")
            self._draw_span(Span(target).with_style("code"))
            self.add(")")

    def _mark(self, kind: str, start: int, **details: str) -> None:
        """Cover what has been added since `start` with an entity."""
        length = self._units - start
        if length:
            self._entities.append({"type": kind, "offset": start, "length": length, **details})
