"""Drawing a reply in a terminal, from the same parse that Slack and Telegram get."""

from rich.cells import cell_len
from rich.console import Console
from rich.segment import Segment, Segments
from rich.syntax import Syntax
from rich.text import Text

from enso.markdown.blocks import Block
from enso.markdown.parse import parse

MAX_FORMATTED = 300_000  # Characters. Formatting a megabyte can take 20 seconds.
MAX_HIGHLIGHTED = 10_000  # Characters of code. Some lexers take quadratic time on odd input.
QUOTE_BAR = "▌ "
_STYLES = {"bold": "bold", "italic": "italic", "strike": "strike", "code": "cyan"}


def print_reply(console: Console, markdown: str) -> None:
    """Print a reply and a blank line after it."""
    if len(markdown) > MAX_FORMATTED:
        console.print(Segments([Segment(f"{markdown.rstrip()}\n\n")]), crop=False)
        return
    segments: list[Segment] = []
    for block in parse(markdown, console.width):
        if segments and not block.tight:
            segments.append(Segment.line())
        segments += _drawn(console, block)
    segments.append(Segment.line())
    # Segments are printed as they are: rich neither crops them nor turns tabs into spaces.
    console.print(Segments(segments), crop=False)


def _drawn(console: Console, block: Block) -> list[Segment]:
    bar = ""
    if block.quoted:
        bar = QUOTE_BAR
    lead = bar + block.lead
    indent = bar + " " * len(block.lead)
    if block.language is None:
        lines = _wrapped(console, _prose(block), console.width - len(lead))
    else:
        lines = list(_code(block.text, block.language).split(allow_blank=True))
    segments = []
    for line in lines:
        segments.append(Segment(lead))
        segments += line.render(console)
        segments.append(Segment.line())
        lead = indent
    return segments


def _prose(block: Block) -> Text:
    text = Text()
    for span in block.spans_with_bold_heading:
        styles = [_STYLES[style] for style in span.styles]
        if span.target:
            styles.append("underline")
        # Not every terminal can open a link, so its target is always shown.
        text.append(span.spelled_out, " ".join(styles))
    return text


def _wrapped(console: Console, text: Text, width: int) -> list[Text]:
    """Break lines between words.

    A line with a word too long to fit is left for the terminal to wrap, so that a long address
    can still be copied in one piece.
    """
    lines = []
    for line in text.split(allow_blank=True):
        longest_word = max(map(cell_len, line.plain.split()), default=0)
        if line.cell_len <= width or longest_word >= width:
            lines.append(line)
        else:
            lines += line.wrap(console, width)
    return lines


def _code(code: str, language: str) -> Text:
    if not language or len(code) > MAX_HIGHLIGHTED:
        return Text(code)
    syntax = Syntax(code, language, theme="ansi_dark", tab_size=0)
    highlighted = syntax.highlight(code)[: len(code)]  # A lexer adds a final line break.
    if highlighted.plain != code:
        return Text(code)
    return highlighted
