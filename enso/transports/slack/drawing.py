"""What Slack's two text formats, mrkdwn and Markdown, have in common."""

import re
from collections.abc import Callable, Sequence
from itertools import groupby
from urllib.parse import quote

from enso.markdown.blocks import Span

WHOLE_LINE = re.compile(r"\S(.*\S)?")  # A mark must touch its words and cannot span lines.
_MENTION = re.compile(r"(<@[UW][A-Z0-9]+>|<#[CG][A-Z0-9]+>)")


def escape(text: str) -> str:
    """Without its angle brackets, nothing can ping."""
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def around_mentions(text: str, protect: Callable[[str], str]) -> str:
    """Apply `protect` to all the text but the mentions of one person and the links to a channel."""
    pieces = _MENTION.split(text)
    pieces[::2] = map(protect, pieces[::2])
    return "".join(pieces)


def marked(
    spans: Sequence[Span],
    marks: Sequence[tuple[str, str]],
    draw_span: Callable[[Span], str],
    extent: re.Pattern[str] = WHOLE_LINE,
) -> str:
    """Draw spans, and put each style's mark around what `extent` finds in each run of that style.

    `marks` pairs styles with their marks, from the outermost to the innermost.
    """
    if not marks or not any(span.styles for span in spans):
        return "".join(map(draw_span, spans))
    style, mark = marks[0]
    drawn = []
    for has_style, run in groupby(spans, lambda span: style in span.styles):
        text = marked(list(run), marks[1:], draw_span, extent)
        if has_style:
            text = extent.sub(lambda found: mark + found[0] + mark, text)
        drawn.append(text)
    return "".join(drawn)


def url(target: str) -> str:
    """Percent-encode what would end a link early."""
    return re.sub(r"[\s|<>`\\]", lambda found: quote(found[0]), target)
