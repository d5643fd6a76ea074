"""Drawing blocks for Slack's native Markdown block, which highlights code and has escapes."""

import re
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from attrs import evolve

from enso.core.text import backticks_for
from enso.markdown.blocks import BULLET, INDENT, Block, Span, merged
from enso.markdown.markup import ZERO_WIDTH_SPACE, quoted
from enso.transports.slack import drawing

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

_MARKS = (("bold", "**"), ("italic", "*"), ("strike", "~~"))
_EDGE = r"[^\s:.,!?()\"\u2018-\u201f\u3000-\u303f\uff01-\uff20]"
_INSIDE_PUNCTUATION = re.compile(rf"{_EDGE}(.*{_EDGE})?")
_SYNTAX = re.compile(r"[\\`*\[\]~|]|(?<![^\W_])_|_(?![^\W_])|!\Z|#\Z")
_LINE_SYNTAX = re.compile(r"^([^\S\n]*+)([#+=:-])|^([^\S\n]*+\d++)([.)])(?!\S)", re.MULTILINE)
_EVERYONE = re.compile(r"(?<![^\W_])@(?=(channel|here|everyone)(?![^\W_]))")


def draw_message(blocks: Sequence[Block]) -> str:
    drawn = []
    lists = _OpenLists()
    was_quoted = False
    for block in blocks:
        if block.quoted != was_quoted:
            lists.close()
        was_in_list = lists.is_open
        lead = lists.lead_for(block)
        if was_in_list and lists.is_open:
            drawn.append(block.gap)
        else:
            drawn.append("\n\n")  # Markdown would carry a paragraph on into the next line.
        drawn.append(_draw(block, lead))
        was_quoted = block.quoted
    return "".join(drawn).lstrip("\n")


def longest_size(block: Block) -> int:
    """An estimate from above of the characters that the block takes in a message."""
    if block.language is not None:
        return len(_draw(block, ""))
    text = drawing.marked(block.spans, _MARKS, _draw_span)
    return len(quoted(block, f"\\{block.lead}{'#' * block.heading} {text}"))


class _OpenLists:
    """The lists that a Markdown reader is inside, which decide how it takes the next line."""

    def __init__(self) -> None:
        self._markers: list[str] = []  # The latest of each list, from the outermost.

    @property
    def is_open(self) -> bool:
        return bool(self._markers)

    def close(self) -> None:
        self._markers.clear()

    def lead_for(self, block: Block) -> str:
        marker = block.lead.strip()
        if not marker:
            self.close()
            return ""
        # After a fence or a cut the list is over, and an indented line would be read as code.
        depth = min(block.lead.index(marker) // len(INDENT), len(self._markers))
        if not block.text.strip() or self._would_change(marker, depth):
            self.close()
            return _literal(marker) + " "
        self._markers[depth:] = [marker]
        return f"{INDENT * depth}{marker.replace(BULLET, '-')} "

    def _would_change(self, marker: str, depth: int) -> bool:
        """Whether a list would show another marker: a bullet for a sign, or its own count."""
        if marker == BULLET:
            return False
        number = marker[:-1]
        if not number.isdigit() or number.startswith("0"):
            return True
        if depth == len(self._markers) or self._markers[depth] == BULLET:
            return False
        return int(number) != int(self._markers[depth][:-1]) + 1


def _draw(block: Block, lead: str) -> str:
    if block.language is not None:
        fence = backticks_for(block.text, 3)
        return quoted(block, f"{fence}{block.language}\n{block.text}\n{fence}")
    spans = block.spans
    if block.heading and lead:  # The lead may be text, after which a # would be text too.
        spans = block.spans_with_bold_heading
    elif block.heading:
        lead = "#" * block.heading + " "
    # The piece after a cut may begin with indentation, which would make it code.
    return quoted(block, lead + _styled(spans).lstrip())


def _styled(spans: Sequence[Span]) -> str:
    """Draw spans with as much of their style as a CommonMark reader will take for style.

    Such a reader shows the asterisks of **提醒：**明天, but not those of **提醒**：明天.
    """
    bare = _without_marks(spans, frozenset())
    if not any(span.styles - {"code"} for span in spans):
        return bare
    expected = _as_read(bare)
    for extent in (drawing.WHOLE_LINE, _INSIDE_PUNCTUATION):
        drawn = drawing.marked(spans, _MARKS, _draw_span, extent)
        if _as_read(drawn) == expected:
            return drawn
    return _without_marks(spans, frozenset({"strike"}))


def _without_marks(spans: Sequence[Span], keep: frozenset[str]) -> str:
    """Draw code and links. If strikes are kept, their tildes are escaped to be shown as text."""
    reduced = merged(evolve(span, styles=span.styles & (keep | {"code"})) for span in spans)
    return drawing.marked(reduced, [("strike", r"\~\~")], _draw_span)


def _as_read(markdown: str) -> str:
    """The characters that a CommonMark reader shows."""
    [paragraph] = _commonmark().parseInline(markdown)
    return "".join(token.content for token in paragraph.children or ())


@cache
def _commonmark() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark", {"html": False}).enable("strikethrough")


def _draw_span(span: Span) -> str:
    if span.target:
        address = drawing.url(span.target).replace("(", "%28").replace(")", "%29")
        return f"[{_literal(span.text)}]({address})"
    if "code" not in span.styles:
        return drawing.around_mentions(span.text, _literal)
    ticks = backticks_for(span.text, 1)
    is_padded = span.text.startswith(" ") and span.text.endswith(" ") and span.text.strip()
    if "`" in span.text or is_padded:  # A reader takes one space off each end.
        return f"{ticks} {span.text} {ticks}"
    return f"{ticks}{span.text}{ticks}"


def _literal(text: str) -> str:
    """Escape text so that none of it is read as Markdown, and none of it pings."""
    text = _SYNTAX.sub(r"\\\g<0>", text)
    text = _LINE_SYNTAX.sub(r"\1\3\\\2\4", text)
    return _EVERYONE.sub(f"@{ZERO_WIDTH_SPACE}", drawing.escape(text))
