"""A markdown-it plugin for the syntax that is Obsidian's own, and that no other plugin reads."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markupsafe import escape

from enso.knowledge.anchors import anchor, heading_slug, numbered
from enso.knowledge.links import WIKI

_BLOCK_ID = re.compile(r"(?:^|\s|(?<=\]\]))(\^[A-Za-z0-9-]+)$")
_CALLOUT = re.compile(r"\[!([\w -]{1,50})(?:\|[^\]\n]{0,100})?\]([+-]?)(.*)\n?")
_OTHER_STATUS = re.compile(r"\A\[[^ \]\n]\](?= )")
_COMMENT = re.compile(r"%%.*?%%", re.DOTALL)
_HIGHLIGHT = re.compile(r"==(?![\s=])((?>(?:[^=]|=(?!=)){1,2000}))(?<!\s)==")
_TONES = {
    "good": ("tip", "hint", "important", "success", "check", "done"),
    "warn": ("question", "help", "faq", "warning", "caution", "attention"),
    "bad": ("failure", "fail", "missing", "danger", "error", "bug"),
    "plain": ("quote", "cite", "example"),
}


def obsidian_plugin(md: MarkdownIt) -> None:
    """Read wiki links, callouts, block ids, comments and highlights, and give headings ids."""
    md.block.ruler.before("paragraph", "comment", _comment_block, {"alt": ["paragraph"]})
    md.inline.ruler.before("link", "wiki", _wiki)
    md.inline.ruler.push("comment", _comment)
    md.inline.ruler.push("highlight", _highlight)
    for rule in (_callouts, _task_statuses, _heading_ids, _block_ids):
        md.core.ruler.before("inline", rule.__name__, rule)


def element_id(place: str) -> str:
    """The prefix keeps a note's places apart from the ids of the page around it."""
    return f"h-{place}"


def _wiki(state: StateInline, silent: bool) -> bool:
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


def _comment(state: StateInline, silent: bool) -> bool:
    match = _COMMENT.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    state.pos = match.end()
    return True


def _comment_block(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Skip a comment that opens one line and closes a later one. It may hold blank lines."""

    def text_of(line: int) -> str:
        return state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].rstrip()

    if not text_of(start).startswith("%%") or text_of(start).count("%%") > 1:
        return False
    last = next((line for line in range(start + 1, end) if "%%" in text_of(line)), None)
    if last is None or text_of(last).partition("%%")[2]:
        return False
    if not silent:
        state.line = last + 1
    return True


def _highlight(state: StateInline, silent: bool) -> bool:
    match = _HIGHLIGHT.match(state.src, state.pos, state.posMax)
    if not match or silent:
        return False
    limit = state.posMax
    state.pos, state.posMax = match.span(1)
    state.push("mark_open", "mark", 1)
    state.md.inline.tokenize(state)
    state.push("mark_close", "mark", -1)
    state.pos = match.end()
    state.posMax = limit
    return True


def _callouts(state: StateCore) -> None:
    """Turn each quote that starts with `[!kind] Title` into a box with that title."""
    tokens = []
    quotes = []
    for place, token in enumerate(state.tokens):
        tokens.append(token)
        if token.type == "blockquote_open":
            quotes.append(token)
            if state.tokens[place + 1].type == "paragraph_open":
                tokens += _as_callout(token, *state.tokens[place + 1 : place + 4])
        elif token.type == "blockquote_close":
            token.tag = quotes.pop().tag
    state.tokens[:] = tokens


def _as_callout(quote: Token, opening: Token, text: Token, closing: Token) -> list[Token]:
    """Take the title out of a callout's first paragraph, and return its tokens."""
    match = _CALLOUT.match(text.content)
    if not match:
        return []
    kind = match[1].strip().lower()
    fold = match[2]
    title = match[3].strip() or kind.capitalize()
    tone = next((tone for tone, kinds in _TONES.items() if kind in kinds), "busy")
    quote.tag = "details" if fold else "div"
    quote.attrSet("class", f"callout callout-{tone}")
    if fold == "+":
        quote.attrSet("open", "")
    text.content = text.content[match.end() :]
    opening.hidden = closing.hidden = not text.content
    tag = "summary" if fold else "p"
    return [
        Token("title_open", tag, 1, attrs={"class": "callout-title"}, level=opening.level),
        Token("inline", "", 0, content=title, children=[], level=text.level),
        Token("title_close", tag, -1, level=opening.level),
    ]


def _task_statuses(state: StateCore) -> None:
    """Obsidian ticks a box that holds any character, as in `[/]` or `[-]`."""
    for item, text in zip(state.tokens, state.tokens[2:], strict=False):
        if item.type == "list_item_open" and text.type == "inline":
            text.content = _OTHER_STATUS.sub("[x]", text.content)


def _heading_ids(state: StateCore) -> None:
    places = [place for place, token in enumerate(state.tokens) if token.type == "heading_open"]
    slugs = [heading_slug(state.tokens[place + 1].content) for place in places]
    for place, id in zip(places, numbered(slugs), strict=True):
        state.tokens[place].attrSet("id", element_id(id))


def _block_ids(state: StateCore) -> None:
    """Hide the `^id` that ends a block, and make the block something that a link can lead to."""
    opened: dict[int, Token] = {}  # The latest block at each level of nesting.
    before = None  # The block before that one, at the same level.
    for token in state.tokens:
        if token.type != "inline":
            if token.nesting >= 0:
                before = opened.get(token.level)
                opened[token.level] = token
                opened.pop(token.level + 1, None)
            continue
        found = _BLOCK_ID.search(token.content)
        if not found:
            continue
        id = element_id(anchor(found[1]))
        token.content = token.content[: found.start()].rstrip()
        block = opened[token.level - 1]
        if block.hidden:  # The paragraph of a tight list is not drawn, so its item takes the id.
            block = opened[token.level - 2]
        elif before and not token.content:  # An id on its own names the block above it.
            block = before
        if "id" in block.attrs:
            token.children = [Token("html_inline", "", 0, content=f'<a id="{escape(id)}"></a>')]
        else:
            block.attrSet("id", id)
