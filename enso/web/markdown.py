"""Markdown as HTML that can do nothing: no raw HTML, no odd schemes, no images from elsewhere."""

import mimetypes
import re
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import Markup, escape

from enso.core.redact import redact
from enso.knowledge.anchors import anchor, slug
from enso.knowledge.links import WIKI, Link, markdown_link, wiki_link
from enso.knowledge.model import File

Resolve = Callable[[Link], list[File]]

_BLOCK_ID = re.compile(r"(?:^|\s)(\^[A-Za-z0-9-]+)$")
_WEB = re.compile(r"(?i)https?://|mailto:")
_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}


def render(text: str, resolve: Resolve | None = None) -> Markup:
    """With `resolve` the text is a note, whose links may lead to other notes and to images."""
    parser = _NOTES if resolve else _MESSAGES
    blocks = parser.parse(redact(text))
    for place, block in enumerate(blocks):
        if block.type.startswith("heading"):
            block.tag = "h2" if block.tag == "h1" else block.tag  # The page has its own h1.
            if resolve and block.nesting == 1:
                block.attrSet("id", f"h-{slug(blocks[place + 1].content)}")
        elif style := block.attrs.pop("style", None):  # The content policy forbids inline styles.
            block.attrSet("class", str(style).replace("text-align:", "align-"))
        elif block.children:
            if place > 1 and blocks[place - 2].type == "list_item_open":
                _draw_box(blocks[place - 2], block.children[0])
            if resolve:
                block.children = _with_block_id(block.children)
            block.children = list(_linked(block.children, resolve))
    return Markup(parser.renderer.render(blocks, parser.options, {}))


def address(root: str, path: str = "") -> str:
    return quote(f"/knowledge/{root}/{path}".rstrip("/"), errors="replace")


def is_image(path: str) -> bool:
    return (mimetypes.guess_type(f"/{path}")[0] or "").startswith("image/")


def _with_block_id(tokens: list[Token]) -> list[Token]:
    """Hide the `^id` that ends a block, and make its place something that a link can lead to."""
    last = tokens[-1]
    found = _BLOCK_ID.search(last.content) if last.type == "text" else None
    if found is None:
        return tokens
    last.content = last.content[: found.start()]
    return [_html(f'<span id="h-{escape(anchor(found[1]))}"></span>'), *tokens]


def _draw_box(item: Token, first: Token) -> None:
    if first.type == "text" and (box := _BOXES.get(first.content[:4])):
        item.attrSet("class", "box")
        first.content = box + first.content[4:]


def _linked(tokens: Sequence[Token], resolve: Resolve | None) -> Iterator[Token]:
    """Replace every link and image with HTML of our own making."""
    closing = ""
    for token in tokens:
        if token.type == "link_open":
            opening, closing = _tags(_target(str(token.attrs["href"])), resolve)
            yield _html(opening)
        elif token.type == "link_close":
            yield _html(closing)
        elif token.type == "image":
            source = str(token.attrs["src"])
            yield _html(_whole(_target(source), token.content or source, resolve, embed=True))
        elif token.type == "wiki":
            link = wiki_link(token.content)
            named = " › ".join(filter(None, (link.target, link.heading)))
            is_size = token.markup and re.fullmatch(r"[\dx]+", link.label)
            label = named if is_size else link.label or named
            yield _html(_whole(link, label, resolve, embed=bool(token.markup)))
        else:
            yield token


def _target(href: str) -> Link | str:
    return markdown_link(href) or href


def _tags(target: Link | str, resolve: Resolve | None) -> tuple[str, str]:
    """What goes around a link's label."""
    if isinstance(target, str) and _WEB.match(target):
        return f'<a href="{escape(target)}" rel="noreferrer">', "</a>"
    if isinstance(target, str) or resolve is None:
        return "", ""
    match resolve(target):
        case [file]:
            if target.heading:
                fragment = f"#h-{quote(anchor(target.heading))}"
            else:
                fragment = ""
            return f'<a href="{address(file.root.name, file.path)}{fragment}">', "</a>"
        case []:
            why = "Nothing has this name."
        case several:
            why = f"This could be any of: {', '.join(file.ref for file in several[:5])}"
    return f'<span class="broken" title="{escape(why)}">', "</span>"


def _whole(target: Link | str, label: str, resolve: Resolve | None, *, embed: bool) -> str:
    found = resolve(target) if embed and resolve and isinstance(target, Link) else []
    if len(found) == 1 and is_image((file := found[0]).path):
        return f'<img src="{address(file.root.name, file.path)}" alt="{escape(label)}">'
    opening, closing = _tags(target, resolve)
    return f"{opening}{escape(label)}{closing}"


def _html(content: str) -> Token:
    return Token("html_inline", "", 0, content=content)


def _wiki_rule(state: StateInline, silent: bool) -> bool:
    mark = "!" if state.src[state.pos] == "!" else ""
    match = WIKI.match(state.src, state.pos + len(mark), state.posMax)
    if not match:
        return False
    if not silent:
        token = state.push("wiki", "", 0)
        token.markup = mark
        token.content = match[1]
    state.pos = match.end()
    return True


# This preset escapes raw HTML. In a message, as in chat, a line break is kept.
_MESSAGES = MarkdownIt("js-default", {"breaks": True})
_NOTES = MarkdownIt("js-default")
_NOTES.inline.ruler.before("link", "wiki", _wiki_rule)
