"""A table's rows as a reader wants them: searched loosely, sorted, and with tidy numbers."""

import re
from functools import partial
from typing import cast

import apsw

from enso.knowledge.model import fold
from enso.tables.model import Schema, quoted
from enso.tables.store import query

_DECIMALS = 10  # Beyond these, a sum of amounts has only the noise of binary arithmetic.
_TYPED_NUMBER = re.compile(r"[$€£¥]?(-?(?:[0-9][0-9.,]{0,30}|\.[0-9]{1,30}))[$€£¥]?")
_STORED_NUMBER = re.compile(r"(?<!\S)-?[0-9]{1,30}(?:\.[0-9]+)?(?!\S)")


def page(
    db: apsw.Connection,
    schema: Schema,
    limit: int,
    offset: int,
    *,
    words: str,
    sort: str,
    descending: bool,
) -> list[list[str]]:
    """Return some of the rows that have each of the words. `sort` is the name of a column."""
    order = ""
    if sort:
        direction = "DESC" if descending else "ASC"
        order = f"ORDER BY {quoted(sort)} COLLATE NOCASE {direction} NULLS LAST"
    sql = f"SELECT * FROM {_matching(db, schema, words)} {order} LIMIT -1 OFFSET ?"
    return [list(map(_shown, row)) for row in query(db, sql, [offset], limit).rows]


def count(db: apsw.Connection, schema: Schema, words: str = "") -> int:
    [[total]] = query(db, f"SELECT count(*) FROM {_matching(db, schema, words)}").rows
    return cast(int, total)


def _shown(cell: object) -> str:
    if cell is None:
        return ""
    if isinstance(cell, float):
        return f"{round(cell, _DECIMALS) if abs(cell) >= 0.001 else cell:.15g}"
    return str(cell)


def _matching(db: apsw.Connection, schema: Schema, words: str) -> str:
    """Return the table with the condition that a row has each word."""
    table = quoted(schema.table.name)
    wanted = {word: _readings(word) for word in fold(words).split()}
    if not wanted:
        return table
    db.create_scalar_function("enso_has_words", partial(_has_words, wanted), 1)
    names = [quoted(column.name) for column in schema.columns]
    cells = [f"iif(typeof({name}) IN ('blob', 'null'), '', {name})" for name in names]
    text = " || ' ' || ".join(["''", *cells])
    return f"{table} WHERE enso_has_words({text})"


def _readings(word: str) -> set[float]:
    """Return the numbers that a word may mean, with a decimal point or a decimal comma."""
    typed = _TYPED_NUMBER.fullmatch(word)
    if not typed:
        return set()
    numbers = set()
    for point, group in (".,", ",."):
        if re.fullmatch(rf"-?[0-9]*(?:[{group}][0-9]{{3}})*(?:[{point}][0-9]+)?", typed[1]):
            numbers.add(float(typed[1].replace(group, "").replace(point, ".")))
    # What was spent is often stored as a negative amount, and searched for without the sign.
    return numbers | {-abs(number) for number in numbers}


def _has_words(wanted: dict[str, set[float]], *row: object) -> bool:
    text = fold(str(row[0]))
    return all(word in text or _has_number(text, numbers) for word, numbers in wanted.items())


def _has_number(text: str, numbers: set[float]) -> bool:
    if not numbers:
        return False
    return any(round(float(each), _DECIMALS) in numbers for each in _STORED_NUMBER.findall(text))
