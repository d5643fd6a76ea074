"""Laying out a Markdown table for a display that has no tables."""

import re
import unicodedata
from collections.abc import Callable, Iterator

from enso.markdown.blocks import Block, Span, merged, unstyled

# Padding and repeated headings may make a table this many times as long as it was written.
MAX_GROWTH = 8
_GUTTER = "  "
_CELL_BORDER = re.compile(r"(?<!\\)\|")

Cell = tuple[Span, ...]
Row = list[Cell]  # A row may be shorter than the header.


def lay_out(source: str, max_width: int, read_cell: Callable[[str], Cell]) -> list[Block]:
    """Align a table in columns, or else write it a record at a time, or else leave it as it is."""
    header, alignments, *body = map(_cells, source.split("\n"))
    as_written = [Block.code(source)]
    if any(len(row) > len(header) for row in body):
        return as_written  # A bar inside a cell was taken for a border, and no one knows which.
    rows = [[read_cell(cell) for cell in row] for row in (header, *body)]
    texts = [[unstyled(cell) for cell in row] for row in rows]
    max_size = MAX_GROWTH * len(source)

    widths = _column_widths(texts)
    width = sum(widths) + len(_GUTTER) * (len(widths) - 1)
    if (width <= max_width or not body) and width * (len(rows) + 1) <= max_size:
        to_right = [cell.endswith(":") and not cell.startswith(":") for cell in alignments]
        return [Block.code(_aligned(texts, widths, to_right))]
    if body and _size_of_records(texts) <= max_size:
        return list(_records(rows))
    return as_written


def _cells(line: str) -> list[str]:
    cells = _CELL_BORDER.split(line)
    if not cells[0]:
        del cells[0]
    if cells and not cells[-1]:
        del cells[-1]
    return [cell.strip().replace("\\|", "|") for cell in cells]


def _column_widths(rows: list[list[str]]) -> list[int]:
    widths = [0] * len(rows[0])
    for row in rows:
        for column, cell in enumerate(row):
            widths[column] = max(widths[column], _width(cell))
    return widths


def _width(text: str) -> int:
    """How many columns of a monospace font the text takes."""
    if text.isascii():
        return len(text)
    columns = 0
    for character in text:
        if unicodedata.category(character) in ("Mn", "Me", "Cf"):
            continue
        columns += 1
        if unicodedata.east_asian_width(character) in "WF":
            columns += 1
    return columns


def _aligned(rows: list[list[str]], widths: list[int], to_right: list[bool]) -> str:
    underline = ["-" * width for width in widths]
    lines = []
    for row in (rows[0], underline, *rows[1:]):
        padded = []
        for column, cell in enumerate(row):
            padding = " " * (widths[column] - _width(cell))
            if to_right[column]:
                padded.append(padding + cell)
            else:
                padded.append(cell + padding)
        lines.append(_GUTTER.join(padded).rstrip())
    return "\n".join(lines)


def _size_of_records(rows: list[list[str]]) -> int:
    header, *body = rows
    size = 0
    for row in body:
        for column, cell in enumerate(row):
            if cell:
                size += len(header[column]) + len(": \n") + len(cell)
    return size


def _records(rows: list[Row]) -> Iterator[Block]:
    """Write each row as lines of "heading: value", leaving out its empty cells."""
    header, *body = rows
    never_filled = dict(enumerate(header))
    for row in body:
        fields = []
        for column, cell in enumerate(row):
            if cell:
                fields.append(_field(header[column], cell))
                never_filled.pop(column, None)
        yield _lines(fields)
    # These headings have not been shown yet, and would be lost.
    unshown = _lines([_field(heading, ()) for heading in never_filled.values() if heading])
    yield Block(merged(span.with_style("bold") for span in unshown.spans))


def _field(heading: Cell, value: Cell) -> Cell:
    if not heading:
        return value
    bold_heading = [span.with_style("bold") for span in heading]
    return (*bold_heading, Span(": "), *value)


def _lines(fields: list[Cell]) -> Block:
    spans: list[Span] = []
    for field in fields:
        spans += (*field, Span("\n"))
    return Block(merged(spans[:-1]))
