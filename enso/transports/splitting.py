"""Dividing blocks among messages.

Cuts are made before anything is drawn, so each piece of a fence or of a bold run is drawn whole.
"""

import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate

from attrs import evolve

from enso.transports.markdown import Block

# The share of one message that a block takes once drawn, by whichever limit it comes nearest.
Cost = Callable[[Block], float]
WINDOW = 4096  # No message holds more characters than this.
_JOINER = "\u200d"


def split(blocks: list[Block], cost: Cost) -> list[list[Block]]:
    """Fill messages in order. Only a block too big for any message is cut."""
    messages: list[list[Block]] = []
    room = 0.0
    for block in blocks:
        # What introduces a long block stays with its first piece, if there is fair room.
        for piece in _pieces(block, cost, room if room > 0.5 else 1):
            if (share := cost(piece)) > room:
                messages.append([])
                room = 1
            messages[-1].append(piece)
            room -= share
    return messages


def _pieces(block: Block, cost: Cost, room: float) -> Iterator[Block]:
    if len(block.text) <= WINDOW and cost(block) <= 1:
        yield block
        return
    cutter, start = _Cutter(block, cost), 0
    while start < len(cutter.text):
        end = cutter.cut(start, room)
        if (piece := cutter.piece(start, end)).text.strip() or piece.lead.strip():
            yield piece
        start, room = end + (cutter.text[end : end + 1] == "\n"), 1


class _Cutter:
    def __init__(self, block: Block, cost: Cost) -> None:
        self._block, self._cost = block, cost
        self.text = block.text
        self._starts = [0, *accumulate(len(span.text) for span in block.spans)]

    def piece(self, start: int, end: int) -> Block:
        first, last = self._span_at(start), self._span_at(end - 1)
        spans = list(self._block.spans[first : last + 1])
        spans[-1] = evolve(spans[-1], text=spans[-1].text[: end - self._starts[last]])
        spans[0] = evolve(spans[0], text=spans[0].text[start - self._starts[first] :])
        return evolve(self._block, spans=tuple(spans), lead="" if start else self._block.lead)

    def cut(self, start: int, room: float) -> int:
        """Where to end the piece that begins at `start`: at a line, a word, or a character."""
        ends = range(start + 1, min(start + WINDOW, len(self.text)) + 1)
        fit = bisect_right(ends, room, key=lambda end: self._cost(self.piece(start, end)))
        if start + fit == len(self.text):
            return len(self.text)
        # Drawing is not quite monotonic, as a cut can leave marks to close, so each is checked.
        for end in self._candidates(start, start + fit):
            if self._is_seam(end) and self._cost(self.piece(start, end)) <= room:
                return end
        first = self._span_at(start)
        return self._starts[first + 1] if self._block.spans[first].target else start + max(fit, 1)

    def _candidates(self, start: int, limit: int) -> Iterator[int]:
        back = range(limit, start, -1)
        near = back if self._block.language is not None else back[: len(back) // 2]
        yield from (end for end in near if self.text[end] == "\n")
        yield from (end for end in back if self.text[end - 1].isspace())
        yield from back

    def _is_seam(self, at: int) -> bool:
        index = self._span_at(at)
        in_link = self._block.spans[index].target and at > self._starts[index]
        return not in_link and not _joined(self.text, at)

    def _span_at(self, at: int) -> int:
        return bisect_right(self._starts, at) - 1


def _joined(text: str, at: int) -> bool:
    """Whether `text[at]` is drawn as one character with what precedes it."""
    after = text[at]
    if _is_flag_letter(after):
        first = at
        while first and _is_flag_letter(text[first - 1]):
            first -= 1
        return (at - first) % 2 == 1
    return (
        _JOINER in (text[at - 1], after)
        or unicodedata.category(after).startswith("M")
        or "\U0001f3fb" <= after <= "\U0001f3ff"  # Skin tones.
        or "\U000e0020" <= after <= "\U000e007f"  # The tags of a regional flag.
    )


def _is_flag_letter(character: str) -> bool:
    return "\U0001f1e6" <= character <= "\U0001f1ff"


def utf16(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
