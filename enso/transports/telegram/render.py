"""Drawing blocks as text with entities, which need no escaping and so cannot fail to parse."""

import re
from typing import Any
from urllib.parse import quote

from attrs import Factory, define, frozen

from enso.transports.markdown import Block, Span, parse
from enso.transports.splitting import split, utf16

MAX_TEXT = 4096  # UTF-16 units.
MAX_CAPTION = 1024
MAX_ENTITIES = 100  # Telegram silently ignores the rest.
TABLE_WIDTH = 60
_ENTITY = {"bold": "bold", "italic": "italic", "strike": "strikethrough"}
# Telegram refuses the whole message over a link whose host has no dot.
_LINKABLE = re.compile(r"https?://([\w-]+\.)+[\w-]+(:[1-9]\d{0,3})?([/?#]|$)", re.IGNORECASE)


@define
class Text:
    text: str = ""
    entities: list[dict[str, Any]] = Factory(list)
    plain: str = ""  # With its links spelled out, for when the entities are refused.
    _units: int = 0

    def add(self, text: str, aside: str = "") -> None:
        self.text += text
        self.plain += text + aside
        self._units += utf16(text)

    def mark(self, kind: str, start: int, **details: str) -> None:
        if length := self._units - start:
            self.entities.append({"type": kind, "offset": start, "length": length, **details})

    def draw(self, block: Block) -> None:
        start = self._units
        self.add(block.lead)
        if block.language is None:
            for span in block.spans:
                self._draw_span(span, span.styles | {"bold"} if block.heading else span.styles)
        else:
            self.add(block.text)
            self.mark("pre", start, **({"language": block.language} if block.language else {}))
        if block.quoted:
            self.mark("blockquote", start)

    def _draw_span(self, span: Span, styles: frozenset[str]) -> None:
        start, target = self._units, span.target
        linked = _LINKABLE.match(target) and span.text != target
        url = quote(target, safe="%/:=&?~#+!$,;'@()*[]") if linked else ""
        self.add(span.text, f" ({url})" if linked else "")
        if "code" in styles:  # Code takes no other style.
            self.mark("code", start)
        elif span.text.strip():
            for style in sorted(styles):
                self.mark(_ENTITY[style], start)
        if linked:
            self.mark("text_link", start, url=url)
        elif (shown := target.removeprefix("mailto:")) not in ("", span.text):
            self.add(" (")
            self._draw_span(Span(shown), frozenset({"code"} if shown == target else ()))
            self.add(")")


@frozen
class Part:
    text: str
    entities: list[dict[str, Any]]
    plain: str


def render(markdown: str) -> list[Part]:
    return [_drawn(blocks) for blocks in split(parse(markdown, TABLE_WIDTH), _cost)]


def _drawn(blocks: list[Block]) -> Part:
    drawing = Text()
    for index, block in enumerate(blocks):
        drawing.add(block.gap if index else "")
        drawing.draw(block)
    entities = sorted(drawing.entities, key=lambda entity: (entity["offset"], -entity["length"]))
    return Part(drawing.text, entities, drawing.plain)


def _cost(block: Block) -> float:
    # Counting the spelled-out links also keeps the entities under their limit in bytes.
    part = _drawn([block])
    return max((utf16(part.plain) + 2) / (MAX_TEXT + 2), len(part.entities) / MAX_ENTITIES)
