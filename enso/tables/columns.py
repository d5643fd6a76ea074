"""Settling what each column of a sheet holds. What could mean two things is never guessed."""

import re
from collections.abc import Callable, Mapping
from datetime import date, timedelta
from typing import Literal

from attrs import frozen

from enso.core.errors import EnsoError
from enso.core.text import one_line
from enso.tables import cells
from enso.tables.sheet import Sheet

Kind = Literal["number", "date", "text", "empty"]
Value = int | float | str | None
Readings = Mapping[str, Value]  # What a cell means, by convention.

_MISSING = {"", "-", "--", "\u2013", "\u2014", "n/a", "na", "#n/a", "nan", "null", "none"}
_NAMES_A_CODE = re.compile(
    r"(.*_)?(zip|postcode|plz|blz|(tele)?phone|telefon|code|version|kontonummer|(account|card)_number)"
)
_NAMES_A_DATE = re.compile(r"(.*_)?date|.*datum")
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d)(\d\d)(\d\d)")
_FLAGS = {"number": "--decimal", "date": "--dates"}


@frozen
class Typed:
    name: str
    type: str  # As a new table declares it.
    values: list[Value]


@frozen
class _Column:
    name: str
    kind: Kind
    cells: list[str]
    lines: dict[str, int]  # Where each of its cells that is not missing first appears.
    readings: dict[str, Readings]

    @property
    def conventions(self) -> set[str]:
        """Those in which all of its cells can be read, and people would have written them."""
        possible = set.intersection(*(set(each) for each in self.readings.values()))
        if self.kind == "date":
            return possible.intersection(*map(cells.usual_orders, self.readings)) or possible
        return possible

    def problem(self, cell: str, what: str, hint: str = "") -> EnsoError:
        return EnsoError(
            f"Column {self.name} has “{one_line(cell, 40)}” at line {self.lines[cell]}, {what}.",
            hint=f"{hint or 'Correct it'}, or keep the column as it is with --text {self.name}.",
        )


def typed(
    sheet: Sheet, declared: Mapping[str, str], text: set[str], decimal: str, dates: str
) -> list[Typed]:
    """Convert each column. `declared` has the types of a table that exists, by column."""
    columns = [
        _examine(sheet, place, declared.get(name, ""), is_text=name in text)
        for place, name in enumerate(sheet.names)
    ]
    given = {"number": decimal, "date": dates}
    converted = []
    for column in columns:
        if column.kind in given:
            alike = [each for each in columns if each.kind == column.kind]
            convention = _convention(column, alike, given[column.kind])
            converted.append(_converted(column, convention))
        else:
            values: list[Value] = [cells.unguarded(cell) or None for cell in column.cells]
            converted.append(Typed(column.name, "TEXT" if column.kind == "text" else "", values))
    return converted


def _examine(sheet: Sheet, place: int, declared: str, *, is_text: bool) -> _Column:
    name = sheet.names[place]
    written = [row.cells[place] for row in sheet.rows]
    lines: dict[str, int] = {}
    for row, cell in zip(sheet.rows, written, strict=True):
        if cell.lower() not in _MISSING:
            lines.setdefault(cell, row.line)
    required = _kind_of_type(declared)
    if required in (None, "text") and (is_text or _NAMES_A_CODE.fullmatch(name)):
        return _Column(name, "text", written, lines, {})
    readers: dict[Kind, Callable[[str], Readings]] = {
        "date": _as_compact_date if _NAMES_A_DATE.fullmatch(name) else cells.as_date,
        "number": cells.as_number,
    }
    for kind, read in readers.items():
        # Tables that people make keep their dates as TEXT.
        if required in (None, kind) or (required, kind) == ("text", "date"):
            column = _Column(name, kind, written, lines, {cell: read(cell) for cell in lines})
            if required == kind or _is_mostly(column):
                _check_all_are(column, is_required=required == kind)
                return column
    return _Column(name, "text" if any(written) else "empty", written, lines, {})


def _kind_of_type(declared: str) -> Kind | None:
    if re.search("DATE|TIME", declared.upper()):
        return "date"
    if re.search("CHAR|CLOB|TEXT", declared.upper()):
        return "text"
    return "number" if re.search("INT|REAL|FLOA|DOUB|NUM|DEC", declared.upper()) else None


def _as_compact_date(cell: str) -> Readings:
    """Like `as_date`, for a column whose name says that 20260513 or 46155 is one."""
    if re.fullmatch(r"[34][0-9]{4}|5[0-4][0-9]{3}", cell):  # As a spreadsheet counts days.
        cell = str(date(1899, 12, 30) + timedelta(days=int(cell)))
    found = _COMPACT_DATE.fullmatch(cell)
    return cells.as_date("-".join(found.groups()) if found else cell)


def _is_mostly(column: _Column) -> bool:
    """Whether the column is of its kind, though some cells may be at fault."""
    strays = [cell for cell, readings in column.readings.items() if not readings]
    fitting = [cell for cell in column.cells if column.readings.get(cell)]
    if len(fitting) * 2 <= sum(cell in column.readings for cell in column.cells):
        return False
    if strays and all(map(str.isdigit, fitting)):  # References and house numbers are such a mix.
        return len(strays) == 1 and not re.search(r"\d", strays[0])
    return True


def _check_all_are(column: _Column, *, is_required: bool) -> None:
    for cell, readings in column.readings.items():
        if readings:
            continue
        if is_required:
            raise EnsoError(
                f"Column {column.name} has “{one_line(cell, 40)}” at line {column.lines[cell]}, "
                f"but the table keeps {column.kind}s there.",
                hint="Correct it, give --last LINE if the rows end earlier, or use a new table.",
            )
        hint = "Correct it, give --header LINE or --last LINE if that line is no row"
        raise column.problem(cell, f"which is not a {column.kind} like the rest", hint)
    if column.kind == "number":
        units = {cells.unit_of(cell): cell for cell in column.readings}
        named = [cell for unit, cell in units.items() if unit or "%" in units]
        if len(named) > 1:
            raise column.problem(named[1], f"whose unit is not that of “{named[0]}”")


def _convention(column: _Column, alike: list[_Column], given: str) -> str:
    """The one that is given, or else that the column shows, or else that its file does."""
    if not column.readings:
        return given
    flag = _FLAGS[column.kind]
    possible = {given} if given else column.conventions
    if given or not possible:
        plainest = min(column.readings.values(), key=len)
        expected = given or min(plainest)
        for cell, readings in column.readings.items():
            if expected not in readings:
                raise column.problem(cell, f"which does not fit {flag} '{expected}'")
    in_file = possible.intersection(*(each.conventions for each in alike if each.readings))
    candidates = sorted(in_file or possible)
    for cell, readings in column.readings.items():
        meanings = {readings[each]: each for each in candidates}
        if len(meanings) > 1:
            choices = " or ".join(f"{flag} '{each}'" for each in meanings.values())
            what = f"which could be {' or '.join(map(str, meanings))}"
            raise column.problem(cell, what, f"Say which with {choices}")
    return candidates[0]


def _converted(column: _Column, convention: str) -> Typed:
    meaning = {cell: readings[convention] for cell, readings in column.readings.items()}
    if column.kind == "number":
        type = "REAL" if any(isinstance(each, float) for each in meaning.values()) else "INTEGER"
    else:
        type = "DATE"
        if all(str(each)[10:] in ("", "T00:00:00") for each in meaning.values()):
            meaning = {cell: str(each)[:10] for cell, each in meaning.items()}
    return Typed(column.name, type, [meaning.get(cell) for cell in column.cells])
