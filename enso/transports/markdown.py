"""The one Markdown parse: a reply becomes blocks of styled spans, for any renderer to draw."""

import re
import unicodedata
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from attrs import evolve, frozen

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline
    from markdown_it.tree import SyntaxTreeNode as Node

MAX_LINK = 600  # Label and target together. A longer one is spelled out, so any part can hold one.
MAX_DEPTH = 40
INDENT = "    "
_STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
_URL = re.compile(r"https?://[^\s<>`\"\u3000-\u303f\uff00-\uff20]+")
_LANGUAGE = re.compile(r"[\w+#.-]{1,32}", re.ASCII)


@frozen
class Span:
    """A run of text in one style. A link is always a single span, so that none is ever cut."""

    text: str
    styles: frozenset[str] = frozenset()  # Of bold, italic, strike and code.
    target: str = ""


@frozen
class Block:
    """A paragraph, heading or list item; or, if it has a `language`, even an empty one, code."""

    spans: tuple[Span, ...]
    language: str | None = None
    heading: int = 0
    lead: str = ""  # A list item's indentation and marker.
    quoted: bool = False
    tight: bool = False  # No blank line before it.

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)

    @property
    def gap(self) -> str:
        return "\n" if self.tight else "\n\n"


def parse(markdown: str, table_width: int) -> list[Block]:
    """Tables up to `table_width` columns are aligned as code; wider ones become records."""
    from markdown_it.tree import SyntaxTreeNode

    tokens = _parser().parse(markdown)
    inline = (child for token in tokens for child in token.children or ())
    blocks: list[Block] = []
    # The parser drops whatever is nested deeper than it will go.
    if all(token.level < MAX_DEPTH - 2 for token in (*tokens, *inline)):
        reader = _Reader(re.split(r"\r\n?|\n", markdown), table_width)
        blocks = [b for b in reader.blocks(SyntaxTreeNode(tokens), 0) if (b.lead + b.text).strip()]
    return blocks or ([Block((Span(markdown.strip()),))] if markdown.strip() else [])


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": MAX_DEPTH})
    # A link definition would vanish, and a list of sources often looks like one.
    parser.enable(["table", "strikethrough"]).disable("reference")
    parser.inline.ruler.after("text", "bare_url", _bare_url)
    # Targets stay as written: each renderer has its own rule for them.
    parser.normalizeLink = parser.normalizeLinkText = str  # type: ignore[method-assign,assignment]
    parser.validateLink = lambda url: True  # type: ignore[method-assign]
    return parser


def _bare_url(state: "StateInline", silent: bool) -> bool:
    """Take a URL whole, or the underscores in it would be read as emphasis."""
    if silent or state.linkLevel or not state.src.startswith("://", state.pos):
        return False
    scheme = "https" if state.pending.endswith("https") else "http"
    start = state.pos - len(scheme)
    if not state.pending.endswith(scheme) or not (
        found := _URL.match(state.src, start, state.posMax)
    ):
        return False
    url = found[0].rstrip(".,;:!?*_~'")
    for opening, closing in ("()", "[]"):
        if url.count(closing) > url.count(opening):
            url = url[: url.rindex(closing)].rstrip(".,;:!?*_~'")
    state.pending = state.pending.removesuffix(scheme)
    state.push("url", "", 0).content = url
    state.pos = start + len(url)
    return True


@frozen
class _Reader:
    lines: list[str]
    table_width: int

    def blocks(self, parent: "Node", depth: int) -> Iterator[Block]:
        for node in parent.children:
            match node.type:
                case "paragraph":
                    yield Block(tuple(_spans(node)), lead=INDENT * depth)
                case "heading":
                    yield Block(tuple(_spans(node)), heading=int(node.tag[1]))
                case "fence" | "code_block":
                    yield from _fence(node.info.strip(), node.content.removesuffix("\n"))
                case "blockquote":
                    yield from (evolve(b, quoted=True) for b in self.blocks(node, depth))
                case "bullet_list" | "ordered_list":
                    yield from self._items(node, depth)
                case "table":
                    yield from self._table(node)
                case "hr":
                    yield Block((Span("———"),))

    def _items(self, node: "Node", depth: int) -> Iterator[Block]:
        for index, item in enumerate(node.children):
            marker = "•"
            if item.info:  # Numbers stay as typed, unless the author left the counting to us.
                lazy = index and item.info == node.children[0].info
                marker = f"{int(item.info) + index if lazy else item.info}{item.markup}"
            blocks = list(self.blocks(item, depth + 1))
            opens_with_text = blocks and item.children[0].type in ("paragraph", "heading")
            first = blocks.pop(0) if opens_with_text else Block(())
            yield evolve(first, lead=f"{INDENT * depth}{marker} ", tight=bool(index or depth))
            yield from blocks

    def _table(self, node: "Node") -> Iterator[Block]:
        cells = [row.children for section in node.children for row in section.children]
        source = "\n".join(self.lines[slice(*node.map or (0, 0))])
        kept = "".join(cell.children[0].content for row in cells for cell in row)
        if sum(map(str.isalnum, kept)) < sum(map(str.isalnum, source)):
            yield _code("", source)  # A row has more cells than the header, and would lose them.
            return
        rows = [[tuple(_spans(cell)) for cell in row] for row in cells]
        right = [cell.attrs.get("style") == "text-align:right" for cell in cells[0]]
        lines = _aligned([["".join(map(_spelled, cell)) for cell in row] for row in rows], right)
        if len(lines[1]) <= self.table_width or len(rows) == 1:
            yield _code("", "\n".join(lines))
        else:
            yield from (_record(rows[0], row) for row in rows[1:])


def _fence(info: str, content: str) -> Iterator[Block]:
    label = _LANGUAGE.match(info)
    language = label[0] if label else ""
    if rest := (info[len(language) :].strip() if content.strip() else info):
        yield Block((Span(rest),))  # Often a file name.
    yield _code(language, content)


def _code(language: str, content: str) -> Block:
    return Block((Span(content),), language)


def _spans(parent: "Node", styles: frozenset[str] = frozenset()) -> Iterator[Span]:
    for node in parent.children:
        match node.type:
            case "softbreak" | "hardbreak":
                yield Span("\n", styles)
            case "code_inline":
                yield Span(node.content, styles | {"code"})
            case "url":
                yield _link(node.content, node.content, styles)
            case "link" | "image":
                label = "".join(map(_spelled, _spans(node)))
                if title := node.attrs.get("title"):
                    label = f"{label} ({title})".strip()
                target = str(node.attrs.get("href") or node.attrs.get("src") or "")
                yield _link(" ".join(label.split()), target, styles)
            case "inline":
                yield from _spans(node, styles)
            case kind if kind in _STYLES:
                yield from _spans(node, styles | {_STYLES[kind]})
            case _ if node.content:
                yield Span(node.content, styles)


def _link(label: str, target: str, styles: frozenset[str]) -> Span:
    span = Span(label or target, styles, target)
    spelled = _spelled(span)
    return span if len(spelled.encode()) <= MAX_LINK else Span(spelled, styles)


def _spelled(span: Span) -> str:
    """A span where nothing can be clicked."""
    same = span.target.removeprefix("mailto:") in ("", span.text)
    return span.text if same else f"{span.text} ({span.target})"


def _aligned(rows: list[list[str]], right: list[bool]) -> list[str]:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]

    def line(row: list[str]) -> str:
        pads = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        cells = (p + c if r else c + p for c, p, r in zip(row, pads, right, strict=True))
        return "  ".join(cells).rstrip()

    return [line(rows[0]), "  ".join("-" * width for width in widths), *map(line, rows[1:])]


def _width(text: str) -> int:
    visible = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in visible)


def _record(header: list[tuple[Span, ...]], row: list[tuple[Span, ...]]) -> Block:
    spans: list[Span] = []
    for name, cell in zip(header, row, strict=True):
        spans += (evolve(span, styles=span.styles | {"bold"}) for span in name)
        spans += (Span(": " if name else ""), *cell, Span("\n"))
    return Block(tuple(spans[:-1]))
