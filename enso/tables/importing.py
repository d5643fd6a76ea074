"""`enso table import`: a spreadsheet's rows, added to a table that may have some of them."""

import os
from collections import Counter
from pathlib import Path
from typing import Literal

import apsw
import trio
from attrs import Factory, frozen

from enso.core.disk import explain
from enso.core.errors import EnsoError, check_size
from enso.core.text import one_line
from enso.operations import Change, Env, operation, path_changes
from enso.store import scalar
from enso.tables import columns, sheet, store
from enso.tables.columns import Typed, Value
from enso.tables.guard import Guard
from enso.tables.model import Column, quoted
from enso.tables.operations import LONGEST_EXEC, MAX_DESCRIPTION, write_undoably

MAX_FILE = 10 * 1024 * 1024
VALUES_AT_ONCE = 10_000  # In one statement.


@frozen
class Import:
    file: str
    name: str
    description: str = ""
    text: list[str] = Factory(list)
    dates: Literal["dmy", "mdy", "ymd"] | None = None
    decimal: Literal[".", ","] | None = None
    delimiter: str = ""
    encoding: str = ""
    header: int | None = None
    last: int | None = None


@frozen
class Imported:
    name: str
    added: int
    already_there: int
    columns: dict[str, str]  # The type of each.
    encoding: str
    lines_left_out: list[int]


async def _changes(request: Import, env: Env) -> list[Change]:
    return path_changes(request.file, "read", env)


@operation("tables.import", effect=_changes)
async def import_file(request: Import, env: Env) -> Imported:
    """The file is read whole before anything is written, and that is one transaction."""
    if not request.name.strip() or "\0" in request.name:
        raise EnsoError("The table needs a name.")
    check_size("The description", len(request.description.encode()), MAX_DESCRIPTION)
    found, encoding = await trio.to_thread.run_sync(_read, request)
    existing = await env.db.read(_columns_of, request.name)
    text = {sheet.column_name(each) for each in request.text}
    _check_names("The file", text, found.names, "--text names")
    if existing:
        _check_names(f"The table {request.name}", set(found.names), list(existing), "the file has")
    text |= await env.db.read(_holding_words, request.name, existing)
    declared = {name: column.type for name, column in existing.items()}
    how = (declared, text, request.decimal or "", request.dates or "")
    typed = await trio.to_thread.run_sync(columns.typed, found, *how)
    action = f"Import {request.file} into {request.name}."
    added = await write_undoably(env, lambda db: _add(db, request, typed), action=action)
    types = {each.name: declared.get(each.name, each.type) for each in typed}
    return Imported(request.name, added, len(found.rows) - added, types, encoding, found.left_out)


def _read(request: Import) -> tuple[sheet.Sheet, str]:
    delimiter = "\t" if request.delimiter.lower() in ("tab", "\\t") else request.delimiter
    if len(delimiter) > 1 or delimiter in ('"', "\n", "\r", " "):
        raise EnsoError("The delimiter must be one character, such as ';', or `tab`.")
    path = Path(request.file)
    if not os.path.isfile(path):  # A pipe would never end.
        raise EnsoError(f"{path} is not a file." if path.exists() else f"There is no file {path}.")
    try:
        check_size(str(path), path.stat().st_size, MAX_FILE)
        data = path.read_bytes()
    except OSError as error:
        raise explain(error, path, "read") from None
    text, encoding = sheet.decoded(data, request.encoding)
    return sheet.read(text, delimiter, request.header, request.last), encoding


def _columns_of(db: apsw.Connection, name: str) -> dict[str, Column]:
    """A table's columns, by the names that headings are given. Empty if there is no such table."""
    present = {each.name.lower(): each.kind for each in store.list_tables(db)}
    kind = present.get(name.lower(), "missing")
    if kind == "view":
        raise EnsoError(f"{name} is a view, which holds no rows of its own.")
    if kind == "missing":
        return {}
    return {sheet.column_name(each.name): each for each in store.describe(db, name).columns}


def _holding_words(db: apsw.Connection, name: str, existing: dict[str, Column]) -> set[str]:
    """The columns that hold text other than dates, where a cell must stay as it is written."""
    found = set()
    for key, column in existing.items():
        cell = quoted(column.name)
        sql = f"""
            SELECT 1 FROM {quoted(name)}
            WHERE typeof({cell}) = 'text' AND {cell} <> '' AND {cell} NOT GLOB '????-??-??*' LIMIT 1
        """
        if scalar(db, sql):
            found.add(key)
    return found


def _check_names(owner: str, wanted: set[str], present: list[str], source: str) -> None:
    missing = sorted(wanted - set(present))
    if missing:
        raise EnsoError(
            f"{owner} has no column {one_line(', '.join(missing), 300)}, which {source}.",
            hint=f"Its columns are: {one_line(', '.join(present), 600)}",
        )


def _add(db: apsw.Connection, request: Import, typed: list[Typed]) -> int:
    """Add the rows that the table lacks, creating it if need be. Returns how many."""
    table = quoted(request.name)
    description = request.description.strip()
    if not _columns_of(db, request.name):
        definitions = ", ".join(f"{quoted(each.name)} {each.type}".strip() for each in typed)
        store.execute(db, f"CREATE TABLE {table} ({definitions})")
        description = description or f"Imported from {one_line(Path(request.file).name, 200)}"
    if description:
        store.register(db, request.name, "", description, "")
    existing = _columns_of(db, request.name)
    names = ", ".join(quoted(existing[each.name].name) for each in typed)
    rows = _lacking(db, f"SELECT {names} FROM {table}", typed)
    guard = Guard(db, LONGEST_EXEC)  # The table's triggers are other people's SQL.
    marks = f"({', '.join('?' * len(typed))})"
    at_once = VALUES_AT_ONCE // len(typed)
    for start in range(0, len(rows), at_once):
        batch = rows[start : start + at_once]
        insert = f"INSERT OR ABORT INTO {table} ({names}) VALUES {', '.join([marks] * len(batch))}"
        guard.run(insert, [value for row in batch for value in row], 0, drain=True)
    return len(rows)


def _lacking(db: apsw.Connection, select: str, typed: list[Typed]) -> list[tuple[Value, ...]]:
    """Each row in the table stands for one equal row of the file, so two equal coffees stay two."""
    rows = list(zip(*(each.values for each in typed), strict=True))
    wanted = Counter(rows)
    for stored in db.execute(select):
        row = tuple(None if value == "" else value for value in stored)
        if row in wanted:
            wanted[row] -= 1
    lacking = []
    for row in rows:
        if wanted[row] > 0:
            wanted[row] -= 1
            lacking.append(row)
    return lacking
