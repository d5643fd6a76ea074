"""Running other people's SQL on a connection that also holds Enso's own tables.

SQLite's authorizer is the first check, but it is not told everything, so there are three:

- the authorizer refuses reserved names, and whatever would outlast the call on the connection;
- each statement's program is read before it runs, since the authorizer hears nothing of a table
  that a join reaches only through USING;
- the schema is compared afterwards, since it hears neither a table's new name nor the text of a
  view, a trigger or a foreign key.
"""

import math
import re
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

import apsw

from enso.core.errors import EnsoError
from enso.tables.model import RESERVED, Params, Rows, is_reserved
from enso.tables.script import verb

MAX_VALUE = 4 * 1024 * 1024
MAX_RESULT = 8 * 1024 * 1024
_STEPS_PER_CHECK = 500

_OURS = f"Tables named {RESERVED}* are Enso's own and cannot be reached from here."
_ONE_TRANSACTION = "Leave out BEGIN, COMMIT and savepoints: the whole call is one transaction."
_REFUSED = {
    apsw.SQLITE_ATTACH: "ATTACH and VACUUM are not allowed.",
    apsw.SQLITE_DETACH: "DETACH is not allowed.",
    apsw.SQLITE_ANALYZE: "ANALYZE is not allowed.",
    apsw.SQLITE_TRANSACTION: _ONE_TRANSACTION,
    apsw.SQLITE_SAVEPOINT: _ONE_TRANSACTION,
}
_ON_ROWS = (apsw.SQLITE_READ, apsw.SQLITE_INSERT, apsw.SQLITE_UPDATE, apsw.SQLITE_DELETE)
_MODULES = ("fts5", "rtree")
# The first kind describes or checks one table. FTS5 and R*Tree ask the second for themselves.
_PRAGMAS_OF_A_TABLE = re.compile(r"(table|index)_x?info|(index|foreign_key)_list|quick_check")
_PRAGMAS_OF_THE_FILE = ("data_version", "page_size")
# These hold counters and samples of every table, Enso's too. DROP and ALTER keep them in step.
_BOOKKEEPING = re.compile(r"sqlite_(sequence|stat\d|dbpage)|dbstat", re.I)
# A table with one of these names would stand in for the function in Enso's own queries.
_BUILT_IN = re.compile(r"jsonb?_(each|tree)|pragma_.*|carray|dbstat", re.I)
_NAMES_OURS = re.compile(rf"(?<!\w){RESERVED}", re.I)
_OPENS = ("OpenRead", "OpenWrite", "ReopenIdx")
_STORAGE = (apsw.BusyError, apsw.FullError, apsw.IOError, apsw.CorruptError)

Objects = set[tuple[str, str, str]]


class Guard:
    """Runs statements one at a time, all within one deadline."""

    def __init__(self, db: apsw.Connection, seconds: float) -> None:
        self._db = db
        self._seconds = seconds
        self._deadline = time.monotonic() + seconds
        self._verb = ""
        self._refusal = ""
        ours = (
            "SELECT rootpage FROM sqlite_schema WHERE tbl_name GLOB ? OR name GLOB 'sqlite_stat*'"
        )
        self._our_pages = {page for (page,) in db.execute(ours, (f"{RESERVED}*",)) if page}

    def run(self, statement: str, params: Params, limit: int, *, drain: bool = False) -> Rows:
        """Keep up to `limit` rows. With `drain`, run on to the end all the same."""
        self._verb = verb(statement)
        before = self._objects() if self._verb in ("CREATE", "ALTER") else None
        with self._watching():
            if self._verb not in ("DROP", "ALTER", "EXPLAIN", "PRAGMA"):
                self._check_program(statement, params)
            rows = _collect(self._db, statement, params, limit, drain)
        if before is not None:
            _check_changes(self._objects() - before)
        return rows

    def _objects(self) -> Objects:
        everything = "SELECT name, tbl_name, coalesce(sql, '') FROM sqlite_schema"
        return set(self._db.execute(everything))

    def _check_program(self, statement: str, params: Params) -> None:
        program: Any = self._db.execute(statement, params, can_cache=False, explain=1).fetchall()
        for _, opcode, _, page, _, _, flags, *_ in program:
            # With flag 0x10 the operand is a register that will hold a new table's page.
            if opcode in _OPENS and page in self._our_pages and not flags & 0x10:
                raise EnsoError(_OURS)

    @contextmanager
    def _watching(self) -> Iterator[None]:
        db = self._db
        longest = db.limit(apsw.SQLITE_LIMIT_LENGTH, MAX_VALUE)
        db.authorizer = self._authorize
        db.set_progress_handler(self._is_late, _STEPS_PER_CHECK)
        try:
            if self._is_late():
                raise apsw.InterruptError
            yield
        except _STORAGE:
            raise
        except (apsw.Error, UnicodeError, OverflowError, KeyError, TypeError) as error:
            raise self._explain(error) from None
        finally:
            db.set_progress_handler(None)
            db.authorizer = None
            db.limit(apsw.SQLITE_LIMIT_LENGTH, longest)

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def _explain(self, error: Exception) -> EnsoError:
        if self._refusal:
            return EnsoError(self._refusal)
        if isinstance(error, apsw.InterruptError):
            return EnsoError(
                f"The SQL ran past its deadline of {self._seconds:g} s and was stopped.",
                hint="Do less at once, add an index, or raise --timeout.",
            )
        if isinstance(error, apsw.ReadOnlyError):
            return EnsoError("A query is read-only.", hint="To change data: enso table exec")
        if isinstance(error, apsw.TooBigError):
            return EnsoError(f"A value or row is over the limit of {MAX_VALUE:,} bytes.")
        if isinstance(error, KeyError):
            return EnsoError(f"The SQL has a parameter {error} that --params lacks.")
        return EnsoError(f"SQLite refused it: {str(error)[:500]}")

    def _authorize(
        self, action: int, first: str | None, second: str | None, schema: str | None, _: str | None
    ) -> int:
        refusal = _objection(self._verb, action, first or "", second or "", schema)
        if refusal:
            self._refusal = refusal
            return apsw.SQLITE_DENY
        return apsw.SQLITE_OK


def _objection(verb: str, action: int, first: str, second: str, schema: str | None) -> str | None:
    """Say why an action is refused, if it is. What `first` and `second` name depends on it."""
    if action in _REFUSED:
        return _REFUSED[action]
    if is_reserved(first) or (action not in _ON_ROWS and is_reserved(second)):
        return _OURS
    if action == apsw.SQLITE_PRAGMA:
        pragma = first.lower()
        names_a_table = second and not re.match(r"[\d+-]", second)
        fine = _PRAGMAS_OF_A_TABLE.fullmatch(pragma) if names_a_table else None
        fine_alone = not second and pragma in _PRAGMAS_OF_THE_FILE
        if fine or fine_alone:
            return None
        return f"PRAGMA {pragma} is not allowed."
    if schema == "temp" and verb not in ("ALTER", "DROP"):
        return "Temporary objects are not allowed. Use WITH, or a table that you drop afterwards."
    if action == apsw.SQLITE_CREATE_VTABLE and second.lower() not in _MODULES:
        return f"Virtual tables may use only {' and '.join(_MODULES)}."
    if action == apsw.SQLITE_REINDEX and verb == "REINDEX":
        return "REINDEX is not allowed."
    if action == apsw.SQLITE_READ and first == "sqlite_stat1":
        return None  # R*Tree reads it. A statement that does so itself fails the program check.
    if action in _ON_ROWS and _BOOKKEEPING.fullmatch(first) and verb not in ("ALTER", "DROP"):
        return f"{first} also describes Enso's own tables, so it cannot be reached from here."
    if action == apsw.SQLITE_DROP_TABLE and _BOOKKEEPING.fullmatch(first):
        return f"{first} is SQLite's own."
    return None


def _check_changes(changed: Objects) -> None:
    for name, table, sql in changed:
        if is_reserved(name) or is_reserved(table) or _NAMES_OURS.search(sql):
            raise EnsoError(_OURS, hint=f"No name in a definition may start with {RESERVED}.")
        if _BUILT_IN.fullmatch(name):
            raise EnsoError(f"{name} is the name of something built into SQLite.")


def _collect(db: apsw.Connection, statement: str, params: Params, limit: int, drain: bool) -> Rows:
    columns: list[str] = []
    rows: list[list[Any]] = []
    size = 0
    truncated = False

    def note_columns(cursor: apsw.Cursor, *_: object) -> bool:
        columns[:] = (column[0] for column in cursor.get_description())
        return True

    with closing(db.cursor()) as cursor:
        cursor.exec_trace = note_columns  # Afterwards, a result without rows has no description.
        for row in cursor.execute(statement, params, can_cache=False):
            truncated = len(rows) >= limit or size > MAX_RESULT
            if not truncated:
                rows.append([_plain(value) for value in row])
                size += sum(len(value) if isinstance(value, str) else 8 for value in rows[-1])
            elif not drain:
                break
    return Rows(columns, rows, truncated)


def _plain(value: object) -> object:
    """Convert a value from SQLite to one that JSON can hold."""
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value
