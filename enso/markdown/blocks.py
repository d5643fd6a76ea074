"""What a reply is once its Markdown has been read: blocks of styled spans."""

from collections.abc import Iterable
from itertools import groupby

from attrs import frozen

INDENT = "    "
BULLET = "•"


@frozen
class Span:
    """A run of text in one style. A link is always a single span, so that none is ever cut."""

    text: str
    styles: frozenset[str] = frozenset()  # Of bold, italic, strike and code.
    target: str = ""

    def with_style(self, style: str) -> "Span":
        return Span(self.text, self.styles | {style}, self.target)

    def without_style(self, style: str) -> "Span":
        return Span(self.text, self.styles - {style}, self.target)

    @property
    def spelled_out(self) -> str:
        """The text, followed by the link's target if the text does not already show it."""
        if self.target.removeprefix("mailto:") in ("", self.text):
            return self.text
        return f"{self.text} ({self.target})"


@frozen
class Block:
    """A paragraph, heading or list item. With a `language`, even an empty one, it is code."""

    spans: tuple[Span, ...]
    language: str | None = None
    heading: int = 0
    lead: str = ""  # A list item's indentation and marker.
    quoted: bool = False
    tight: bool = False  # No blank line comes before it.

    @classmethod
    def plain(cls, text: str) -> "Block":
        return cls((Span(text),))

    @classmethod
    def code(cls, text: str, language: str = "") -> "Block":
        return cls((Span(text),), language)

    @property
    def text(self) -> str:
        return "".join(span.text for span in self.spans)

    @property
    def gap(self) -> str:
        """What separates this block from the one before it."""
        if self.tight:
            return "\n"
        return "\n\n"

    @property
    def spans_with_bold_heading(self) -> tuple[Span, ...]:
        """The spans, for a display that has no headings of its own."""
        if self.heading:
            return tuple(span.with_style("bold") for span in self.spans)
        return self.spans


def merged(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Join neighbours that have the same styles. Each link stays a span of its own."""
    joined: list[Span] = []
    for (styles, target), run in groupby(spans, lambda span: (span.styles, span.target)):
        if target:
            joined.extend(run)
        else:
            joined.append(Span("".join(span.text for span in run), styles))
    return tuple(span for span in joined if span.text)


def unstyled(spans: Iterable[Span]) -> str:
    """Write spans for a place that has neither styles nor links.

    Struck text gets its tildes back, because without them it would read as still true.
    """
    texts = []
    for struck, run in groupby(spans, lambda span: "strike" in span.styles):
        text = "".join(span.spelled_out for span in run)
        if struck:
            text = f"~~{text}~~"
        texts.append(text)
    return "".join(texts)
