"""Markdown as HTML that can do nothing: no raw HTML, no odd schemes, no images from elsewhere."""

import mimetypes
import re
from collections.abc import Callable, Iterator, Sequence
from urllib.parse import quote

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.gfm_autolink import gfm_autolink_plugin
from mdit_py_plugins.tasklists import tasklists_plugin

from enso.core.redact import redact
from enso.knowledge.anchors import anchor, is_among, locate
from enso.knowledge.links import Link, markdown_link, wiki_link
from enso.knowledge.model import File
from enso.web.obsidian import element_id, obsidian_plugin

Resolve = Callable[[Link], list[File]]

_WEB = re.compile(r"(?i)https?://|mailto:")
_SIZE = re.compile(r"(?:^|\|) *([0-9]{1,5})(?:x([0-9]{1,5}))?$")


def render(text: str, resolve: Resolve | None = None, *, is_wrapped: bool = False) -> Markup:
    """With `resolve` the text is a note, whose links may lead to other notes and to images.

    A text that `is_wrapped` has line breaks inside its paragraphs only to suit an editor.
    """
    parser = _WRAPPED if is_wrapped else _MESSAGES
    if resolve:
        parser = _NOTES
    blocks = parser.parse(redact(text))
    for place, block in enumerate(blocks):
        if block.tag == "h1":  # The page has its own.
            block.tag = "h2"
        elif "style" in block.attrs:  # The content policy forbids inline styles.
            style = str(block.attrs.pop("style"))
            block.attrSet("class", style.replace("text-align:", "align-"))
        elif block.type == "footnote_open" and block.meta["label"]:  # A link may name it.
            blocks[place + 1].attrSet("id", element_id(anchor(f"[^{block.meta['label']}]")))
        elif block.children:
            block.children = list(_linked(block.children, resolve))
    return Markup(parser.renderer.render(blocks, parser.options, {}))


def address(root: str, path: str = "") -> str:
    return quote(f"/knowledge/{root}/{path}".rstrip("/"), errors="replace")


def is_image(path: str) -> bool:
    return (mimetypes.guess_type(f"/{path}")[0] or "").startswith("image/")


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
            yield _html(_embed(_target(source), token.content, source, resolve))
        elif token.type == "wiki":
            link = wiki_link(token.content)
            named = " › ".join(filter(None, (link.target, *link.heading.split("#"))))
            if token.markup:
                yield _html(_embed(link, link.label, named, resolve))
            else:
                yield _html(_link(link, link.label or named, resolve))
        elif token.markup == "__" and resolve is None:  # As in __init__.py. Bold is written **.
            yield _html(token.markup)
        else:
            yield token


def _target(href: str) -> Link | str:
    return markdown_link(href) or href


def _tags(target: Link | str, resolve: Resolve | None) -> tuple[str, str]:
    """What goes around a link's label."""
    if isinstance(target, str) and _WEB.match(target):
        return f'<a href="{escape(target)}" rel="noreferrer">', "</a>"
    if isinstance(target, str):
        return "", ""
    if resolve is None:  # There is no page to lead to, so the reader is told the path.
        path = "#".join([target.target, target.heading]).removesuffix("#")
        return "", f" (<code>{escape(path)}</code>)"
    match resolve(target):
        case [file]:
            if target.heading:
                fragment = "#" + quote(element_id(locate(target.heading, file.headings)))
            else:
                fragment = ""
            doubt = ""
            if _lacks(file, target.heading):
                why = f"{file.name} has nothing called {target.heading}."
                doubt = f' class="broken" title="{escape(why)}"'
            return f'<a{doubt} href="{address(file.root.name, file.path)}{fragment}">', "</a>"
        case []:
            why = "Nothing has this name."
        case several:
            why = f"This could be any of: {', '.join(file.ref for file in several[:5])}"
    return f'<span class="broken" title="{escape(why)}">', "</span>"


def _lacks(file: File, place: str) -> bool:
    return bool(place) and file.is_note and not file.problem and not is_among(place, file.anchors)


def _link(target: Link | str, label: str, resolve: Resolve | None) -> str:
    opening, closing = _tags(target, resolve)
    return f"{opening}{escape(label)}{closing}"


def _embed(target: Link | str, label: str, name: str, resolve: Resolve | None) -> str:
    """Show one of the library's images, and link to anything else.

    The label may end with a size, as in `A cat|100` or `100x50`.
    """
    if resolve is None:
        return _link(target, label or name, resolve)
    size = _SIZE.search(label)
    dimensions = ""
    if size:
        label = label[: size.start()]
        dimensions = f' width="{size[1]}"'
        if size[2]:
            dimensions += f' height="{size[2]}"'
    found = resolve(target) if isinstance(target, Link) else []
    if len(found) != 1 or not is_image(found[0].path):
        return _link(target, label or name, resolve)
    source = address(found[0].root.name, found[0].path)
    return f'<img src="{source}" alt="{escape(label or name)}"{dimensions}>'


def _html(content: str) -> Token:
    return Token("html_inline", "", 0, content=content)


def _parser(*, breaks: bool = True) -> MarkdownIt:
    """This preset escapes raw HTML. With `breaks` a line break is kept, as in chat and Obsidian."""
    parser = MarkdownIt("js-default", {"breaks": breaks})
    return parser.use(tasklists_plugin).use(gfm_autolink_plugin)


_MESSAGES = _parser()
_WRAPPED = _parser(breaks=False)
_NOTES = _parser().use(footnote_plugin).use(obsidian_plugin)
