"""Laying rows out in columns, in time that grows only with the size of the text.

rich can draw a table too, but it takes about a second for each ten thousand cells.
"""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.cells import cell_len, chop_cells

GAP = "  "
NARROWEST = 4  # With less room than this for each column, the terminal wraps the lines instead.


def lay_out(rows: Sequence[Sequence[str]], width: int | None) -> Iterator[str]:
    """The lines of a table whose cells are each one line. Given a `width`, long cells fold."""
    widths = [max(map(_width_of, column)) for column in zip(*rows, strict=True)]
    if width is not None:
        widths = _narrowed(widths, width - len(GAP) * (len(widths) - 1))
    for row in rows:
        folded = map(_folded, row, widths)
        for pieces in zip_longest(*folded, fillvalue=""):
            yield GAP.join(map(_padded, pieces, widths)).rstrip()


def _narrowed(widths: list[int], room: int) -> list[int]:
    """Take the room that is lacking from the widest columns."""
    for cap in range(max(widths), NARROWEST - 1, -1):
        capped = [min(width, cap) for width in widths]
        if sum(capped) <= room:
            return capped
    return widths


def _folded(cell: str, width: int) -> list[str]:
    """Break a cell between its words, and inside any word that is too long."""
    if _width_of(cell) <= width:
        return [cell]
    lines: list[str] = []
    for word in cell.split(" "):
        if lines and _width_of(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines += chop_cells(word, width)
    return lines


def _padded(text: str, width: int) -> str:
    return text + " " * (width - _width_of(text))


def _width_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return cell_len(text)
