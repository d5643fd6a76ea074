"""Drawing blocks as mrkdwn, the format of a Slack message's `text`.

mrkdwn has no escapes and no styles inside a word, so there is text that it cannot show exactly.
"""

import re
from collections.abc import Sequence
from itertools import groupby

from enso.markdown.blocks import Block, Span
from enso.markdown.markup import quoted, unfenced
from enso.transports.slack import drawing
from enso.transports.slack.drawing import escape

_MARKS = (("bold", "*"), ("italic", "_"), ("strike", "~"))
_STYLE_OF_MARK = {"*": "bold", "_": "italic", "~": "strike", "`": "code"}
# Beside anything else, such as a letter or Chinese punctuation, Slack shows a mark as it is.
_MAY_TOUCH_A_MARK = re.compile(r"[\s!-/:-?\[\]{}‘’“”–—…]")
_UNDERSCORE_IN_A_NAME = re.compile(r"(?<=[A-Za-z0-9])_(?=[A-Za-z0-9])")
_LOOKS_QUOTED = re.compile(r"^>", re.MULTILINE)


def draw(block: Block) -> str:
    if block.language is not None:
        return f"```\n{unfenced(escape(block.text))}\n```"
    spans = _without_unusable_styles(block.spans_with_bold_heading)
    text = drawing.marked(spans, _MARKS, _draw_span)
    return quoted(block, block.lead + text)


def is_exact(block: Block) -> bool:
    """Whether Slack is sure to show the drawn block with all its characters and styles."""
    if block.language is not None:
        return "```" not in block.text
    spans = block.spans_with_bold_heading
    if _without_unusable_styles(spans) != spans or _cannot_be_marked(spans, "strike"):
        return False
    if any("code" in span.styles and "`" in span.text for span in spans):
        return False
    text = "".join(map(_exposed_text, spans))
    if _LOOKS_QUOTED.search(text):
        return False
    text = _UNDERSCORE_IN_A_NAME.sub("", text)
    for mark, style in _STYLE_OF_MARK.items():
        if mark in text and any(style in span.styles for span in spans):
            return False  # It could pair with one of the marks that are drawn.
        if any(_could_pair(mark, line) for line in text.split("\n") if mark in line):
            return False
    return True


def _exposed_text(span: Span) -> str:
    """The text in which Slack looks for marks. A letter stands for code or for a bare address."""
    if "code" in span.styles or span.text == span.target:
        return "x"
    return span.text


def _could_pair(mark: str, line: str) -> bool:
    """Whether Slack might take two of these characters for the start and end of a style."""
    _, _, rest = line.partition(mark)
    # One that begins a word, as in "~5 or ~10", ends nothing.
    ending = rf"(?<!\s){re.escape(mark)}|{re.escape(mark)}(?!\w)"
    return bool(re.search(ending, rest))


def _without_unusable_styles(spans: tuple[Span, ...]) -> tuple[Span, ...]:
    """Take a style off wherever its marks would be shown. Struck text has to keep its own."""
    if not any(span.styles for span in spans):
        return spans
    kept = list(spans)
    for style in ("bold", "italic", "code"):
        for index in _cannot_be_marked(spans, style):
            kept[index] = kept[index].without_style(style)
    return tuple(kept)


def _cannot_be_marked(spans: Sequence[Span], style: str) -> list[int]:
    """The indexes of the spans in each run of `style` that begins or ends inside a word."""
    found = []
    for has_style, group in groupby(range(len(spans)), lambda index: style in spans[index].styles):
        if not has_style:
            continue
        run = list(group)
        first = run[0]
        last = run[-1]
        opens = first == 0 or _is_gap(spans[first].text[0], spans[first - 1].text[-1])
        closes = last == len(spans) - 1 or _is_gap(spans[last].text[-1], spans[last + 1].text[0])
        if not opens or not closes:
            found += run
    return found


def _is_gap(inside: str, outside: str) -> bool:
    """Whether a mark works between a styled character and its unstyled neighbour."""
    return inside.isspace() or bool(_MAY_TOUCH_A_MARK.match(outside))


def _draw_span(span: Span) -> str:
    if span.target:
        address = escape(drawing.url(span.target))
        if span.text == span.target:
            return f"<{address}>"
        return f"<{address}|{unfenced(escape(span.text))}>"
    if "code" not in span.styles:
        return unfenced(drawing.around_mentions(span.text, escape))
    if "`" in span.text:  # mrkdwn cannot quote a backtick.
        return unfenced(escape(span.text))
    return f"`{escape(span.text)}`"
