"""Drawing blocks in Discord's Markdown, which has no tables, and in which `__x__` underlines."""

import re
from urllib.parse import quote

from enso.core.text import opening
from enso.markdown.blocks import Block, Span
from enso.markdown.markup import ZERO_WIDTH_SPACE, quoted, unfenced
from enso.markdown.parse import parse
from enso.markdown.splitting import split
from enso.transports.content import styled
from enso.transports.discord.api import Json

MAX_TEXT = 2000  # Code points, markup included.
MAX_EMBED = 4096
TABLE_WIDTH = 60
NO_PINGS: Json = {"allowed_mentions": {"parse": []}}  # Without this, @everyone would ping.
_GAP = len("\n\n")
_DEEPEST_HEADING = 3
_MARKS = {"strike": "~~", "italic": "*", "bold": "**"}  # From the innermost.
_SYNTAX = re.compile(
    r"""
    [\\`*~|\[<]
    | (?<![A-Za-z0-9])_ | _(?![A-Za-z0-9])  # Not the one in snake_case.
    | :(?=//) | :(?=[\w+-]{1,40}:)          # An address would swallow escapes; :x: is an emoji.
    """,
    re.VERBOSE,
)
_LINE_SYNTAX = re.compile(r"^( *+)([#>+-])|^( *+[0-9]++)(\.)(?!\S)", re.MULTILINE)
_MENTION = re.compile(r"(<[@#][0-9]{1,20}>)")
_CLICKABLE = re.compile(r"https?://\S", re.IGNORECASE)
_UNFIT_FOR_A_LABEL = re.compile(r"[\\`*_~|\[\]<@]|://")


def render(markdown: str) -> list[str]:
    messages = split(parse(markdown, TABLE_WIDTH), _cost)
    return ["".join(block.gap + _draw(block) for block in each).strip() for each in messages]


def as_note(text: str) -> Json:
    """The fields of a message that shows plain text exactly, such as a command to approve."""
    escaped = _with_plain_lines(_escaped(text))
    if len(escaped) <= MAX_TEXT:
        return {"content": escaped, "embeds": [], **NO_PINGS}
    # An embed holds twice as much, and code needs no escapes.
    code = unfenced(text)
    room = MAX_EMBED - len("```\n…\n```")
    code = opening(code, room)
    embed = {"description": f"```\n{code}\n```"}
    return {"content": "This is shown in full below.", "embeds": [embed], **NO_PINGS}


def _cost(block: Block) -> float:
    return (len(_draw(block)) + _GAP) / (MAX_TEXT + _GAP)


def _draw(block: Block) -> str:
    if block.language is not None:
        text = f"```{block.language}\n{unfenced(block.text)}\n```"
    elif 0 < block.heading <= _DEEPEST_HEADING and not block.lead:
        text = f"{'#' * block.heading} {_spans(block.spans)}"
    else:
        text = _with_plain_lines(_escaped(block.lead) + _spans(block.spans_with_bold_heading))
    return quoted(block, text)


def _spans(spans: tuple[Span, ...]) -> str:
    drawn: list[str] = []
    for span in spans:
        text = "\n".join(_marked(line, span) for line in _span(span).split("\n"))
        # Marks that touch would be read as one longer mark.
        if drawn and text.startswith(("*", "~", "`")) and drawn[-1].endswith(text[0]):
            drawn.append(ZERO_WIDTH_SPACE)
        drawn.append(text)
    return "".join(drawn)


def _marked(line: str, span: Span) -> str:
    for style, mark in _MARKS.items():
        if style in span.styles:
            line = styled(line, mark)
    return line


def _span(span: Span) -> str:
    if span.target:
        return _link(span)
    if "code" in span.styles:
        return _code(span.text)
    pieces = _MENTION.split(span.text)
    pieces[::2] = map(_escaped, pieces[::2])
    return "".join(pieces)


def _link(span: Span) -> str:
    """Angle brackets mark where an address ends, and keep Discord from fetching it."""
    if _CLICKABLE.match(span.target):
        url = re.sub(r"[\s<>]", lambda found: quote(found[0]), span.target)
        address = f"<{url}>"
        if not _UNFIT_FOR_A_LABEL.search(span.text):
            return f"[{span.text}]({address})"
    else:
        address = _code(span.target.removeprefix("mailto:"))
    if span.spelled_out == span.text:
        return address
    return f"{_escaped(span.text)} ({address})"


def _code(text: str) -> str:
    if "`" not in text:
        return f"`{text}`"
    return f"`` {re.sub('`(?=`)', f'`{ZERO_WIDTH_SPACE}', text)} ``"


def _escaped(text: str) -> str:
    return _SYNTAX.sub(r"\\\g<0>", text)


def _with_plain_lines(text: str) -> str:
    """Keep lines from becoming headings, quotes or lists, whose numbers Discord would change."""
    return _LINE_SYNTAX.sub(r"\1\3\\\2\4", text)
