"""The parser for replies: CommonMark, without the rules that would change what the agent wrote."""

import re
from collections.abc import Callable
from functools import cache

from markdown_it import MarkdownIt, rules_block
from markdown_it.rules_block import StateBlock

from enso.markdown import inline_rules

MAX_DEPTH = 40
BlockRule = Callable[[StateBlock, int, int, bool], bool]

_QUOTE = re.compile(r">(?![>=<\d.$-])")  # Not >= 5, >10% or Python's >>> prompt.
_HEADING = re.compile(r"#{1,6}\s+[^\s#]")
_DIVIDER = re.compile(r"(-{3,}|\*{3}|_{3}|\* \* \*|- - -)\s*$")
_LIST_ITEM = re.compile(r"\d|[-*+]\s++(?![-*+](\s|$))\S")  # Not the * * * * * of a schedule.
_FENCE = re.compile(r"```|~{3,}+[^~]*$")  # Not a ~~~ title ~~~ between tildes.


@cache
def parser() -> MarkdownIt:
    """The parser leaves each paragraph's text unread; `parser().inline` reads it."""
    made = MarkdownIt("commonmark", {"html": False, "maxNesting": MAX_DEPTH})
    made.enable(["table", "strikethrough"])
    made.disable(
        [
            "reference",  # A link definition would vanish, and a list of sources looks like one.
            "lheading",  # A line that holds only = or - would vanish.
            "entity",  # Someone who writes &amp; in a chat is talking about it.
            "newline",  # The next line would lose its indentation.
            "image",  # The link rule reads images too.
        ]
    )
    made.core.ruler.enableOnly(["normalize", "block"])

    # `alt` names the kinds of block that a rule may end without a blank line.
    blocks = made.block.ruler
    ends_text = ["paragraph", "blockquote"]
    ends_lists = [*ends_text, "list"]
    blocks.at("table", _table, {"alt": ["paragraph"]})
    blocks.at("blockquote", _quote, {"alt": ends_lists})
    blocks.at("fence", _only_at(_FENCE, rules_block.fence), {"alt": ends_lists})
    blocks.at("hr", _only_at(_DIVIDER, rules_block.hr), {"alt": ends_lists})
    blocks.at("list", _only_at(_LIST_ITEM, rules_block.list_block), {"alt": ends_text})
    blocks.at("heading", _only_at(_HEADING, rules_block.heading), {"alt": ends_text})

    inline = made.inline.ruler
    inline.disable("strikethrough")  # The emphasis rule finds tildes too.
    inline.at("text", inline_rules.plain_text)
    inline.at("escape", inline_rules.backslash)
    inline.at("emphasis", inline_rules.emphasis)
    inline.at("link", inline_rules.link)
    inline.at("autolink", inline_rules.angle_brackets)
    inline.push("bare_url", inline_rules.bare_url)

    # Targets stay as written: each renderer has its own rule for them.
    made.normalizeLink = made.normalizeLinkText = str  # type: ignore[method-assign,assignment]
    made.validateLink = lambda url: True  # type: ignore[method-assign]
    return made


def _only_at(opening: re.Pattern[str], rule: BlockRule) -> BlockRule:
    """Narrow one of markdown-it's rules to the lines that begin with `opening`."""

    def narrowed(state: StateBlock, start: int, end: int, silent: bool) -> bool:
        return _begins_with(opening, state, start) and rule(state, start, end, silent)

    return narrowed


def _quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Read a quote, which ends at the first line that has no > of its own.

    markdown-it would look on to the next blank line for each quote, which takes quadratic time.
    """
    if not _begins_with(_QUOTE, state, start):
        return False
    if not rules_block.blockquote(state, start, end, True):
        return False
    if silent:
        return True
    stop = start + 1
    while stop < end and _is_inside(state, stop) and _begins_with(_QUOTE, state, stop):
        stop += 1
    outer_end = state.lineMax
    state.lineMax = stop  # A paragraph reads on to this line, whatever end it is given.
    rules_block.blockquote(state, start, stop, False)
    state.lineMax = outer_end
    return True


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Take a table's lines as one token.

    markdown-it would drop the extra cells of a long row, and make tokens for all the missing
    cells of a short one.
    """
    if not rules_block.table(state, start, end, True):
        return False
    if silent:
        return True
    other_blocks = state.md.block.ruler.getRules("blockquote")
    stop = start + 2
    while stop < end and _is_inside(state, stop) and "|" in _line(state, stop):
        if any(begins(state, stop, end, True) for begins in other_blocks):
            break
        stop += 1
    lines = [_line(state, number).strip() for number in range(start, stop)]
    state.push("table", "", 0).content = "\n".join(lines)
    state.line = stop
    return True


def _is_inside(state: StateBlock, number: int) -> bool:
    """Whether a line is indented far enough to belong to the list item that is being read."""
    return state.sCount[number] >= state.blkIndent


def _begins_with(opening: re.Pattern[str], state: StateBlock, number: int) -> bool:
    start = state.bMarks[number] + state.tShift[number]
    return bool(opening.match(state.src, start, state.eMarks[number]))


def _line(state: StateBlock, number: int) -> str:
    return state.src[state.bMarks[number] + state.tShift[number] : state.eMarks[number]]
