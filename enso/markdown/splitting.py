"""Dividing blocks among messages.

Cuts are made before anything is drawn, so each piece of a fence or of a bold run is drawn whole.
Finding a cut looks at only one message's worth of text, so time is linear in a block's size.
"""

from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate

from attrs import evolve

from enso.markdown.blocks import Block, Span

# The share of one message that a block takes once drawn, by whichever limit it comes nearest.
Cost = Callable[[Block], float]
WHOLE_MESSAGE = 1.0
WINDOW = 4096  # No message holds more characters than this.
# \X alone would do, but at each flag in a row of them it counts back to the first.
_CLUSTER = r"\p{Regional_Indicator}{2}(?=\p{Regional_Indicator})|\X"


def split(blocks: list[Block], cost: Cost) -> list[list[Block]]:
    """Fill messages in order. Only a block too big for any message is cut."""
    messages: list[list[Block]] = []
    room = 0.0
    for block in blocks:
        for index, (piece, share) in enumerate(_pieces(block, cost, room)):
            # Two pieces of one block in one message would be drawn with a gap between them.
            if index > 0 or share > room:
                messages.append([])
                room = WHOLE_MESSAGE
            messages[-1].append(piece)
            room -= share
    return messages


def utf16(text: str) -> int:
    """The length of the text in UTF-16 units, which is how Telegram counts."""
    return len(text.encode("utf-16-le")) // 2


def _pieces(block: Block, cost: Cost, room: float) -> Iterator[tuple[Block, float]]:
    """The block in pieces that each fit a message, with the cost of each."""
    if len(block.text) <= WINDOW:
        share = cost(block)
        if share <= WHOLE_MESSAGE:
            yield block, share
            return
    # What introduces a long block stays with its first piece, if there is fair room.
    if room <= WHOLE_MESSAGE / 2:
        room = WHOLE_MESSAGE
    cutter = _Cutter(block, cost)
    start = 0
    while start < len(cutter.text):
        end = cutter.cut(start, room)
        piece = cutter.piece(start, end)
        if (piece.lead + piece.text).strip():
            yield piece, cost(piece)
        start = end
        if cutter.text.startswith("\n", start):
            start += 1  # The end of the message stands for this line break.
        room = WHOLE_MESSAGE


class _Cutter:
    """Cuts one block. Positions count the characters of its text."""

    def __init__(self, block: Block, cost: Cost) -> None:
        self.text = block.text
        self._block = block
        self._cost = cost
        self._span_starts = [0, *accumulate(len(span.text) for span in block.spans)]

    def piece(self, start: int, end: int) -> Block:
        first = self._span_at(start)
        last = self._span_at(end - 1)
        spans = list(self._block.spans[first : last + 1])
        spans[0] = self._clipped(first, start, end)
        spans[-1] = self._clipped(last, start, end)
        piece = evolve(self._block, spans=tuple(spans))
        if start:
            return evolve(piece, lead="")
        return piece

    def cut(self, start: int, room: float) -> int:
        """Where to end the piece that begins at `start`, so that it costs no more than `room`."""
        limit = self._first_guess(start, room)
        while True:
            end = self._best_end(start, limit)
            share = self._cost(self.piece(start, end))
            if share <= room or end == start + 1 or self._is_one_link(start, end):
                return end
            # Cost is usually proportional to length, so few guesses are needed. Where it is not,
            # the bounds keep the guesses few and the message at least half full.
            scale = min(max(room / share, 0.5), 0.99)
            limit = start + max(int((end - start) * scale), 1)

    def _first_guess(self, start: int, room: float) -> int:
        """A position that the piece cannot pass, found without drawing far beyond it."""
        for length in (WINDOW // 16, WINDOW // 4):
            limit = min(start + length, len(self.text))
            if self._cost(self.piece(start, limit)) > room:
                return limit
        return min(start + WINDOW, len(self.text))

    def _best_end(self, start: int, limit: int) -> int:
        """The best place up to `limit` to end at: a line, a word, or a whole character."""
        if limit == len(self.text):
            return limit
        earliest_line_end = start + 1
        if self._block.language is None:  # Prose is not worth a message that is half empty.
            earliest_line_end += (limit - start) // 2
        line_end = self.text.rfind("\n", earliest_line_end, limit + 1)
        if line_end >= 0:
            return line_end  # No link holds a line break.
        ends = [end for end in self._character_ends(start, limit) if not self._is_in_link(end)]
        for end in reversed(ends):
            if self.text[end - 1].isspace():
                return end
        if ends:
            return ends[-1]
        first = self._span_at(start)
        if self._block.spans[first].target:
            return self._span_starts[first + 1]
        return limit  # One character has more combining marks than a message holds.

    def _character_ends(self, start: int, limit: int) -> list[int]:
        """Where each grapheme cluster ends: a flag, a family emoji or a letter with its marks."""
        import regex  # Imported here, as few replies have a line that is longer than a message.

        # The code point after the limit shows whether the last cluster goes on.
        clusters = regex.findall(_CLUSTER, self.text[start : limit + 1])
        return [start + length for length in accumulate(map(len, clusters[:-1]))]

    def _is_in_link(self, position: int) -> bool:
        index = self._span_at(position)
        return bool(self._block.spans[index].target) and position > self._span_starts[index]

    def _is_one_link(self, start: int, end: int) -> bool:
        index = self._span_at(start)
        return bool(self._block.spans[index].target) and end == self._span_starts[index + 1]

    def _clipped(self, index: int, start: int, end: int) -> Span:
        """As much of a span as lies between two positions."""
        start = max(start, self._span_starts[index])
        end = min(end, self._span_starts[index + 1])
        return evolve(self._block.spans[index], text=self.text[start:end])

    def _span_at(self, position: int) -> int:
        return bisect_right(self._span_starts, position) - 1
