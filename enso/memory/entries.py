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
            text = _best_part(item.text, terms)
            return cls(_key(item), f"#{item.id} {day} {one_line(item.sender, 40)}: {text}")
        label = item.ref
        if item.name is not None:
            label += f' (id "{one_line(item.name)}", revision {item.revision})'
        text = _best_part(item.summary, terms)
        return cls(_key(item), f"{label} {day} {one_line(item.topic)}: {text}")


@frozen
class Held:
    """What a session already holds: its own conversation since it began, and what it was shown."""

    conversation: str
    began_after: int  # A message's id.
    shown: list[str] = Factory(list)

    def took_part_in(self, conversation: str, message_id: int) -> bool:
        return conversation == self.conversation and message_id > self.began_after

    def was_shown(self, item: Message | Summary) -> bool:
        return _key(item) in self.shown


def _key(item: Message | Summary) -> str:
    if isinstance(item, Message):
        return str(item.id)
    return f"{item.ref}.{item.revision}"


def _best_part(text: str, terms: Sequence[str]) -> str:
    text = one_line(text, MAX_SCANNED)
    if len(text) <= MAX_TEXT:
        return text
    stems = {term[:5] for term in terms}

    def matches(start: int) -> int:
        part = fold(text[start : start + MAX_TEXT - 2])
        return sum(stem in part for stem in stems)

    sentences = [found.end() for found in re.finditer(r"[.!?:] |[。！？]", text)]
    # The fixed steps are for a text that has no sentences, such as a log.
    start = max([0, *sentences, *range(0, len(text), MAX_TEXT // 2)], key=matches)
    if start == 0:
        return one_line(text, MAX_TEXT)
    return one_line(f"…{text[start:]}", MAX_TEXT)
