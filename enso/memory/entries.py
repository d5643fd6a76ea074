"""Memories as the single lines that a prompt quotes, and what a session has been given of them."""

import re
from collections.abc import Sequence
from datetime import tzinfo

from attrs import Factory, frozen

from enso.core.text import one_line
from enso.memory.model import Message, Summary
from enso.memory.words import fold

MAX_TEXT = 400
MAX_SCANNED = 20_000  # How far into a long text its best part is looked for.
KNOWLEDGE = "K:"  # It starts the key of a knowledge note's passage.
LINE_OVERHEAD = 5  # The indent and the line break that a prompt adds.


@frozen
class Entry:
    key: str  # It differs for each revision, so that a changed note is shown again.
    line: str

    @property
    def size(self) -> int:
        return len(self.line) + LINE_OVERHEAD

    @classmethod
    def of(cls, item: Message | Summary, zone: tzinfo, terms: Sequence[str] = ()) -> "Entry":
        """Describe an item. Of a long one, the part with the most of `terms` is kept."""
        day = item.at.astimezone(zone).date()
        if isinstance(item, Message):
            text = best_part(item.text, terms)
            return cls(_key(item), f"#{item.id} {day} {one_line(item.sender, 40)}: {text}")
        label = item.ref
        if item.name is not None:
            label += f' (id "{one_line(item.name)}", revision {item.revision})'
        text = best_part(item.summary, terms)
        return cls(_key(item), f"{label} {day} {one_line(item.topic)}: {text}")


@frozen
class Held:
    """What a session already holds."""

    said: set[int] = Factory(set)  # The ids of its own requests and replies.
    shown: set[str] = Factory(set)  # The keys of the entries in its prompts.

    def was_shown(self, item: Message | Summary) -> bool:
        return _key(item) in self.shown

    def gave_rise_to(self, summary: Summary) -> bool:
        """Whether the session knows all that a summary says, having said what it rests on."""
        # A revision may be a correction that the owner made outside the session.
        return summary.revision == 1 and self.said.issuperset(summary.source_messages)


def _key(item: Message | Summary) -> str:
    if isinstance(item, Message):
        return str(item.id)
    return f"{item.ref}.{item.revision}"


def best_part(text: str, terms: Sequence[str]) -> str:
    """A short stretch of the text, on one line, that has as many of the terms as any."""
    text = one_line(text, MAX_SCANNED)
    if len(text) <= MAX_TEXT:
        return text
    stems = {term[:5] for term in terms}

    def matches(start: int) -> int:
        part = fold(text[start : start + MAX_TEXT - 2])
        return sum(stem in part for stem in stems)

    sentences = [0, *(found.end() for found in re.finditer(r"[.!?:] |[。！？]", text))]
    steps = range(0, len(text), MAX_TEXT // 2)  # For a text without sentences, such as a log.
    # Of equal parts the latest wins, since it opens with the match and keeps what follows.
    start = max([*reversed(sentences), *steps], key=matches)
    if start == 0 or not matches(start):
        return one_line(text, MAX_TEXT)
    return one_line(f"…{text[start:]}", MAX_TEXT)
