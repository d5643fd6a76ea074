"""The parser's rules for what is inside a paragraph.

Each is a markdown-it rule: if its syntax is at `state.pos`, it adds tokens, moves past it and
returns True. Only markdown-it's own link rule asks for a `silent` look ahead, and that rule is
replaced here. No pattern may scan the same text again from each position, or time would be
quadratic.
"""

import re

from markdown_it import rules_inline
from markdown_it.rules_inline.state_inline import Delimiter, StateInline

from enso.markdown.emphasis import Delimiters

_END_OF_PLAIN = re.compile(r"[\\`*_~\[<]|!\[|https?://|\Z")
_MARKS = re.compile(r"\*+|_+|~+")
_DUNDER = re.compile(r"(?<!\w)__\w++(?<=__)")
_URL = re.compile(r"https?://.*?(?=\*\*|~~|[\s<>`\"\u3000-\u303f\uff00-\uff20]|\Z)")
_URL_TRAILERS = ".,;:!?*_~'"
_LINK = re.compile(
    r"""
    !?\[ (?P<label> (?> (?: [^\[\]]++ | \[ [^\[\]]*+ \] )* ) ) \]
    \( \s*+
        (?: < (?P<bracketed> [^<>\n]++ ) >
        | (?P<target> (?> (?: [^\s()]++ | \( [^\s()]*+ \) )+ ) ) )
        (?: \s++ (?P<title> "[^"]*+" | '[^']*+' ) )?
    \s*+ \)
    """,
    re.VERBOSE,
)
_ADDRESS = re.compile(r"[A-Za-z][\w+.-]{0,31}://|mailto:")
_ENDS_AN_EXPRESSION = re.compile(r"[\w\])]", re.ASCII)
_EMAIL = re.compile(r"<([\w.+-]++@[\w-]++(?:\.[\w-]++)+)>", re.ASCII)
_PATH_OR_PATTERN = re.compile(r"\\[^\W_]|[A-Za-z]:\\|\\\\|¯\\")
_ESCAPE = re.compile(r"\\[*_`~|]|\\\$(?=\d)|^\\[#>+-]", re.MULTILINE)
_ESCAPED_LIST_NUMBER = re.compile(r"^ {0,3}\d{1,9}\\[.)]\s\Z", re.MULTILINE)


def plain_text(state: StateInline, silent: bool) -> bool:
    """Take everything up to the next character that another rule might want."""
    end = _END_OF_PLAIN.search(state.src, state.pos, state.posMax)
    if not end or end.start() == state.pos:
        return False
    _take(state, state.src[state.pos : end.start()])
    return True


def backslash(state: StateInline, silent: bool) -> bool:
    """Keep a backslash, unless all that it can be is an escape of Markdown's own syntax."""
    if state.src[state.pos] != "\\":
        return False
    following = state.src[state.pos + 1 : min(state.pos + 3, state.posMax)]
    if following and _is_escape(state):
        state.pos += 1
        _take(state, following[0])
    elif following.startswith("*") and following != "**":
        _take(state, "\\*")  # The asterisk of C:\logs\* is no emphasis.
    else:
        _take(state, "\\")
    return True


def _is_escape(state: StateInline) -> bool:
    # One backslash that is plainly not an escape shows that the paragraph's others are not.
    has_path = state.env.setdefault("has_path", {})
    if state.src not in has_path:
        has_path[state.src] = bool(_PATH_OR_PATTERN.search(state.src))
    if has_path[state.src]:
        return False
    if _ESCAPE.match(state.src, state.pos):
        return True
    return bool(_ESCAPED_LIST_NUMBER.search(state.src, max(state.pos - 12, 0), state.pos + 3))


def emphasis(state: StateInline, silent: bool) -> bool:
    """Note where emphasis may open and close. markdown-it pairs the marks afterwards."""
    dunder = _DUNDER.match(state.src, state.pos, state.posMax)
    if dunder:
        _take(state, dunder[0])
        return True
    found = _MARKS.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    marks = Delimiters(state.src, found.start(), found.end())
    can_open = marks.can_open()
    can_close = marks.can_close()
    if not can_open and not can_close:
        _take(state, marks.text)
        return True
    # markdown-it expects one token for two tildes, but one for each asterisk or underscore.
    pieces = list(marks.text)
    if marks.text == "~~":
        pieces = [marks.text]
    for piece in pieces:
        _take(state, piece)
        delimiter = Delimiter(
            marker=ord(piece[0]),
            length=len(pieces),
            token=len(state.tokens) - 1,
            end=-1,
            open=can_open,
            close=can_close,
        )
        state.delimiters.append(delimiter)
    return True


def bare_url(state: StateInline, silent: bool) -> bool:
    """Take a URL whole, or the underscores in it would be read as emphasis."""
    found = _URL.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    url = found[0].rstrip(_URL_TRAILERS)
    for opening, closing in ("()", "[]"):
        if url.count(closing) > url.count(opening):
            url = url[: url.rindex(closing)].rstrip(_URL_TRAILERS)
    if url.endswith("://"):
        _take(state, url)
    else:
        state.push("url", "", 0).content = url
        state.pos += len(url)
    return True


def link(state: StateInline, silent: bool) -> bool:
    """Read a link or an image, and keep its target exactly as it was written."""
    found = _LINK.match(state.src, state.pos, state.posMax)
    if not found:
        return False
    target = found["bracketed"] or found["target"]
    if state.pos and _ENDS_AN_EXPRESSION.match(state.src, state.pos - 1):
        is_exclamation = found[0].startswith("!")  # Done![Report](https://...)
        is_call = not _ADDRESS.match(target) and "/" not in target  # handlers[name](event)
        if is_exclamation or is_call:
            return False
    title = (found["title"] or "")[1:-1]
    state.push("link_open", "a", 1).attrs = {"href": target, "title": title}
    outer_end = state.posMax
    state.pos, state.posMax = found.span("label")
    state.md.inline.tokenize(state)
    state.push("link_close", "a", -1)
    state.pos = found.end()
    state.posMax = outer_end
    return True


def angle_brackets(state: StateInline, silent: bool) -> bool:
    """Read <https://...> as a link. <std::vector> and Ann <ann@example.org> keep their brackets."""
    if state.src[state.pos] != "<":
        return False
    if _ADDRESS.match(state.src, state.pos + 1):
        return rules_inline.autolink(state, silent)
    email = _EMAIL.match(state.src, state.pos, state.posMax)
    if not email:
        return False
    _take(state, "<")
    state.push("link_open", "a", 1).attrs = {"href": f"mailto:{email[1]}"}
    _take(state, email[1])
    state.push("link_close", "a", -1)
    _take(state, ">")
    return True


def _take(state: StateInline, text: str) -> None:
    """Add `text`, which stands at the current position, as it is."""
    state.push("text", "", 0).content = text
    state.pos += len(text)
