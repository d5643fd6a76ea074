"""Finding the table in a CSV or TSV file, as a bank or a spreadsheet saves it."""

import csv
import io
import re
import unicodedata
from collections import Counter
from itertools import groupby, islice

from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.text import count, one_line
from enso.tables.cells import is_date, is_number

DELIMITERS = "\t;|,"  # In a tie the first wins, as the later ones are commoner in text.
SAMPLE = 200  # Rows by which the delimiter and the header are found.
MAX_TITLE = 30  # Rows.
MAX_COLUMNS = 500
# One code page for each script, since a few names cannot tell two of them apart.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_32", "cp1252", "cp1251", "cp932", "gb18030"]
_SPREADSHEETS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"%PDF")
_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|totaa?le?|somme"
    r"|(closing|ending) balance|(end)?saldo):?",
    re.IGNORECASE,
)
_YEAR = re.compile(r"(19|20)\d\d")


@frozen
class Row:
    line: int
    cells: list[str]  # Without the empty ones at its end.


@frozen
class Sheet:
    names: list[str]
    rows: list[Row]
    left_out: list[int]  # The lines of its title and its totals.


def decoded(data: bytes, encoding: str) -> tuple[str, str]:
    """The text and its encoding, which is detected unless it is given."""
    import charset_normalizer

    if data.startswith(_SPREADSHEETS):
        raise EnsoError("That is a workbook or a document, not text.", hint="Save it as CSV.")
    hint = "Name its encoding, as in --encoding cp1252, or save it as UTF-8."
    if not encoding:
        matches = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS, threshold=1)
        # Text is never valid UTF-8 by chance, though a few emoji make it rank lower.
        best = next((each for each in matches if each.encoding == "utf_8"), matches.best())
        if best is None:
            raise EnsoError("The file is not text in any usual encoding.", hint=hint)
        encoding = best.encoding
    try:
        text = data.decode(encoding)
        text.encode()  # Some encodings can spell half of a surrogate pair.
    except (LookupError, ValueError):
        raise EnsoError(f"The file is not text in {one_line(encoding, 40)}.", hint=hint) from None
    if "\0" in text:
        raise EnsoError("The file holds NUL characters, so it is not text.", hint=hint)
    text = text.replace("\ufeff", "").replace("\u00a0", " ").rstrip("\x1a")
    return unicodedata.normalize("NFC", text), encoding


def read(text: str, delimiter: str, header: int | None, last: int | None) -> Sheet:
    """`header` and `last` are lines of the file. With `header` 0, the columns are numbered."""
    announced = re.match(r'"?sep=(.)"?[,;\t]*[\r\n]', text, re.IGNORECASE)
    delimiter = delimiter or (announced[1] if announced else _delimiter_of(text))
    rows = _rows(text, delimiter, last)[1 if announced else 0 :]
    if not any(row.cells for row in rows):
        raise EnsoError("The file is empty.")
    if header == 0:
        titles = [""] * max(len(row.cells) for row in rows)
        body = rows
    else:
        heading = _header_at(rows, header) if header else _header_of(rows)
        titles = heading.cells
        body = [row for row in rows if row.line > heading.line and row.cells != titles]
    if len(titles) > MAX_COLUMNS:
        raise EnsoError(f"The file has {len(titles):,} columns, over the limit of {MAX_COLUMNS}.")
    if last is None:
        body = _without_footer(body, len(titles))
    body = [row for row in body if row.cells]
    _check_widths(body, len(titles))
    used = {row.line for row in body}
    left_out = [row.line for row in rows if row.cells not in ([], titles) and row.line not in used]
    return _named(titles, body, left_out)


def column_name(title: str) -> str:
    """A heading as SQL can name it, such as `betrag_eur` for "Betrag (EUR)"."""
    kept = (each if unicodedata.category(each)[0] in "LMN" else " " for each in title.lower())
    return "_".join("".join(kept).split())


def _rows(text: str, delimiter: str, last: int | None) -> list[Row]:
    reader = csv.reader(
        io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows = []
    line = 1
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            rows.append(Row(line, cells))
            line = reader.line_num + 1
            if last is not None and line > last:
                break
    except csv.Error as error:
        raise EnsoError(
            f"Line {line} cannot be read as CSV ({error}).",
            hint='A cell that opens with " must end with one, and double any within it.',
        ) from None
    return rows


def _delimiter_of(text: str) -> str:
    """The one that splits the most rows in a row alike. A decimal comma fails at the header."""
    opening = text[: csv.field_size_limit()]

    def agreeing_rows(delimiter: str) -> int:
        reader = csv.reader(io.StringIO(opening, newline=None), delimiter=delimiter)
        widths = [len(row) for row in islice(reader, SAMPLE) if "".join(row).strip()]
        runs = (Counter(run) for is_split, run in groupby(widths, lambda n: n > 1) if is_split)
        return max((max(run.values()) for run in runs), default=0)

    return max(DELIMITERS, key=agreeing_rows)


def _header_at(rows: list[Row], line: int) -> Row:
    for row in rows:
        if row.line == line and row.cells:
            return row
    raise EnsoError(f"No row begins at line {line}, which --header names.")


def _header_of(rows: list[Row]) -> Row:
    """The first row that is as wide as the table. A title's rows are narrower, or end in a gap."""
    sample = rows[:SAMPLE]
    cells_by_width: Counter[int] = Counter()
    for row in sample:
        cells_by_width[len(row.cells)] += len(row.cells)
    width = cells_by_width.most_common(1)[0][0]
    wide = [row for row in sample if len(row.cells) >= width and not _is_sparse(row)]
    first = (wide or [row for row in rows if row.cells])[0]
    later = _heading_after_gap(sample[:MAX_TITLE], first)
    if later:
        return later
    if _is_heading(first):
        return first
    raise EnsoError(
        f"Line {first.line} has numbers or dates, so it does not look like the header.",
        hint="Give the header's line with --header LINE, or --header 0 if there is none.",
    )


def _heading_after_gap(rows: list[Row], first: Row) -> Row | None:
    """The header below a summary that is as wide as the table, but has no row like the table's."""
    for gap, row, below in zip(rows, rows[1:], rows[2:], strict=False):
        is_apart = not gap.cells and row.line > first.line
        is_full = all(row.cells) and len(row.cells) >= len(first.cells)
        if is_apart and is_full and _is_heading(row) and not _is_heading(below):
            above = [_shape(each) for each in rows if each.line < row.line]
            return None if _shape(below) in above else row
    return None


def _shape(row: Row) -> list[tuple[int, bool]]:
    """Where a row has its numbers and dates."""
    places = enumerate(row.cells)
    return [(place, is_date(cell)) for place, cell in places if is_number(cell) or is_date(cell)]


def _is_sparse(row: Row) -> bool:
    return row.cells.count("") * 2 > len(row.cells)


def _is_heading(row: Row) -> bool:
    cells = [cell for cell in row.cells if not _YEAR.fullmatch(cell)]
    return not any(is_number(cell) or is_date(cell) for cell in cells)


def _without_footer(body: list[Row], width: int) -> list[Row]:
    """The rows, less the totals at the end and any remarks that a gap sets apart from them."""
    end = len(body)
    for place in reversed(range(len(body))):
        filled = [cell for cell in body[place].cells if cell]
        is_total = filled and _TOTAL.fullmatch(filled[0]) and all(map(is_number, filled[1:]))
        is_remark = len(filled) == 1 and width > 1 and not is_date(filled[0])
        if is_total or not filled:
            end = place
        elif not is_remark:
            break
    return body[:end]


def _check_widths(body: list[Row], width: int) -> None:
    for row in body:
        if len(row.cells) > width:
            raise EnsoError(
                f"Line {row.line} has {count(len(row.cells), 'cell')}, but the header has {width}.",
                hint="Quote a cell that holds the delimiter, or give --delimiter or --header.",
            )


def _named(titles: list[str], body: list[Row], left_out: list[int]) -> Sheet:
    """The sheet with a name of its own for each column, and without those that are wholly empty."""
    names: dict[str, int] = {}
    for place, title in enumerate(titles):
        if title or any(any(row.cells[place : place + 1]) for row in body):
            name = column_name(title) or f"column_{place + 1}"
            while name in names:
                name = f"{name}_{place + 1}"
            names[name] = place
    rows = []
    for row in body:
        padded = row.cells + [""] * (len(titles) - len(row.cells))
        rows.append(Row(row.line, [padded[place] for place in names.values()]))
    return Sheet(list(names), rows, left_out)
