"""The one Markdown parse: a reply becomes blocks of styled spans, for any renderer to draw."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING

from attrs import evolve

from enso.markdown import table_layout
from enso.markdown.blocks import BULLET, INDENT, Block, Span, merged, unstyled

if TYPE_CHECKING:
    from markdown_it.token import Token
    from markdown_it.tree import SyntaxTreeNode as Node

MAX_LINK = 600  # Label and target together. A longer one is spelled out, so any part can hold one.
_STYLES = {"strong": "bold", "em": "italic", "s": "strike"}  # By HTML tag.
_LANGUAGE = re.compile(r"[\w+#-]{1,32}(?=\s|$)", re.ASCII)
_TRAILING_SPACES = re.compile(r"(?<! ) ++\n")


def parse(markdown: str, table_width: int) -> list[Block]:
    """Read a reply. Tables up to `table_width` columns wide are aligned as code."""
    # Imported here, so that a command which formats nothing starts sooner.
    from markdown_it.tree import SyntaxTreeNode

    from enso.markdown.dialect import MAX_DEPTH, parser

    markdown = markdown.removeprefix("\ufeff")
    if not markdown.strip():
        return []
    as_written = [Block.plain(markdown.strip())]
    tokens = parser().parse(markdown)
    if any(token.level >= MAX_DEPTH - 2 for token in tokens):
        return as_written  # The parser drops whatever is nested deeper than it will go.
    blocks = _blocks(SyntaxTreeNode(tokens), 0, table_width)
    return [block for block in blocks if (block.lead + block.text).strip()] or as_written


def _blocks(parent: "Node", depth: int, table_width: int) -> Iterator[Block]:
    # Beside lines that begin with +, those that begin with - are removals or drawbacks.
    keep_signs = any(node.type == "bullet_list" and node.markup == "+" for node in parent.children)
    follows_bullets = False
    for node in parent.children:
        match node.type:
            case "paragraph":
                yield Block(_spans(node.children[0].content), lead=INDENT * depth)
            case "heading":
                yield Block(_spans(node.children[0].content), heading=int(node.tag[1]))
            case "fence" | "code_block":
                yield from _fence(node.info.strip(), node.content.removesuffix("\n"))
            case "blockquote":
                for block in _blocks(node, depth, table_width):
                    yield evolve(block, quoted=True)
            case "bullet_list" | "ordered_list":
                tight = depth > 0 or (keep_signs and follows_bullets)
                for item, marker in zip(node.children, _markers(node, keep_signs), strict=True):
                    first, *rest = _item(item, depth, table_width)
                    yield evolve(first, lead=f"{INDENT * depth}{marker} ", tight=tight)
                    yield from rest
                    tight = True
            case "table":
                yield from table_layout.lay_out(node.content, table_width, _spans)
            case "hr":
                yield Block.plain("———")
        follows_bullets = node.type == "bullet_list"


def _markers(list_node: "Node", keep_signs: bool) -> list[str]:
    items = list_node.children
    if list_node.type == "bullet_list":
        if keep_signs:
            return [item.markup for item in items]
        return [BULLET] * len(items)
    # Numbers stay as typed, unless the author left the counting to us by writing 1 throughout.
    if all(item.info == "1" for item in items):
        return [f"{number}{item.markup}" for number, item in enumerate(items, start=1)]
    return [item.info + item.markup for item in items]


def _item(item: "Node", depth: int, table_width: int) -> list[Block]:
    """A list item's blocks. The first is always text, so that it can carry the marker."""
    blocks = list(_blocks(item, depth + 1, table_width))
    if blocks and item.children[0].type in ("paragraph", "heading"):
        return blocks
    return [Block(()), *blocks]


def _fence(info: str, content: str) -> Iterator[Block]:
    if not content.strip():
        yield Block.plain(info)
        return
    language = ""
    label = _LANGUAGE.match(info)
    if label:
        language = label[0]
    yield Block.plain(info.removeprefix(language).strip())  # This is often a file's name.
    yield Block.code(content, language)


def _spans(source: str) -> tuple[Span, ...]:
    """Read the text of one paragraph, heading or table cell."""
    if not source or source.isalnum():  # A large table is mostly such cells.
        return merged([Span(source)])
    from enso.markdown.dialect import parser

    source = _TRAILING_SPACES.sub("\n", source)
    tokens = parser().inline.parse(source, parser(), {}, [])
    return merged(_styled(iter(tokens)))


def _styled(tokens: "Iterator[Token]") -> Iterator[Span]:
    """Turn tokens into spans, up to their end or the end of the link that they are in."""
    times_opened: Counter[str] = Counter()
    styles: frozenset[str] = frozenset()
    for token in tokens:
        if token.tag in _STYLES:
            times_opened[_STYLES[token.tag]] += token.nesting
            styles = frozenset(style for style, times in times_opened.items() if times)
        elif token.type == "code_inline":
            yield Span(token.content, styles | {"code"})
        elif token.type == "url":
            yield _link(token.content, token.content, styles)
        elif token.type == "link_open":
            label = unstyled(_styled(tokens))
            title = token.attrs.get("title")
            if title:
                label = f"{label} ({title})"
            yield _link(" ".join(label.split()), str(token.attrs["href"]), styles)
        elif token.type == "link_close":
            return
        else:
            yield Span(token.content, styles)


def _link(label: str, target: str, styles: frozenset[str]) -> Span:
    span = Span(label or target, styles, target)
    if len(span.spelled_out.encode()) > MAX_LINK:
        return Span(span.spelled_out, styles)
    return span
