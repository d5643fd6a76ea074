"""What a script does to the owner's tables, as history keeps it and puts it back.

A state is JSON, by the name of each table that has changed. It has the table's definitions, its
entry in the catalog, and only those rows that differ, by their keys. So one new row in a large
table is a small edit, which can be undone whatever has happened to other rows since.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import apsw
from attrs import asdict, define, evolve

from enso.history import store as history
from enso.history.model import MAX_KEPT, ChangedSince, Doer, Edit
from enso.store import scalar
from enso.store.schema import open_reader
from enso.tables import store
from enso.tables.model import quoted
from enso.tables.script import statements, verb

Row = list[Any]
MAX_TOUCHED = 500_000  # Rows. So many would be past the size that is kept.
_CONTENT = re.compile(r"""(?i)\busing\s+fts\d\b.*\bcontent\s*=\s*(?P<none>''|"")?""", re.DOTALL)


class CannotKeep(Exception):
    """The rows are too many, or cannot be read."""


@define
class _State:
    sql: str  # Empty if there is no such table.
    more_sql: list[str]  # Its indexes and triggers.
    entry: list[str]  # Its title and description, if it is registered.
    rows: dict[str, Row | None]


class _Table:
    """One table's rows by their keys: the rowid, or else the primary key."""

    def __init__(self, db: apsw.Connection, name: str) -> None:
        self._db = db
        self._name = quoted(name)
        sql = "SELECT type, wr FROM pragma_table_list(?) WHERE schema = 'main'"
        kind, has_no_rowid = db.execute(sql, (name,)).get or ("", False)
        columns = []
        if kind in ("table", "virtual"):
            sql = "SELECT name, pk FROM pragma_table_xinfo(?) WHERE NOT hidden"
            columns = list(db.execute(sql, (name,)))
        self.is_followed = kind == "table" and not has_no_rowid  # By the hook, row by row.
        self.content = _CONTENT.search(_state_of(db, name).sql) if kind == "virtual" else None
        self._columns = [] if self.content else [quoted(column) for column, _ in columns]
        self._key = ["_rowid_"]
        if has_no_rowid:
            self._key = [quoted(column) for column, is_key in columns if is_key]
        self._where = " AND ".join(f"{column} = ?" for column in self._key)

    def rows(self, keys: Iterable[str] | None = None) -> Iterator[tuple[str, Row]]:
        """The rows with these keys, or all of them."""
        if not self._columns:
            return
        select = f"SELECT {', '.join([*self._key, *self._columns])} FROM {self._name}"
        if keys is None:
            found = self._db.execute(select)
        else:
            found = self._db.executemany(f"{select} WHERE {self._where}", map(_decoded_key, keys))
        for values in found:
            row = [{"hex": each.hex()} if isinstance(each, bytes) else each for each in values]
            yield json.dumps(row[: len(self._key)]), row[len(self._key) :]

    def replace(self, rows: dict[str, Row | None]) -> None:
        """All go first, so that rows which swapped a unique value can swap it back."""
        if not rows:
            return
        delete = f"DELETE FROM {self._name} WHERE {self._where}"
        self._db.executemany(delete, map(_decoded_key, rows))
        has_rowid = self._key == ["_rowid_"]
        names = [*self._key, *self._columns] if has_rowid else self._columns
        marks = ", ".join("?" * len(names))
        insert = f"INSERT OR ABORT INTO {self._name} ({', '.join(names)}) VALUES ({marks})"
        for key, row in rows.items():
            if row is not None:
                self._db.execute(insert, _decoded([*json.loads(key), *row] if has_rowid else row))


def _decoded(row: Row) -> Row:
    return [bytes.fromhex(each["hex"]) if isinstance(each, dict) else each for each in row]


def _decoded_key(key: str) -> Row:
    return _decoded(json.loads(key))


def _state_of(db: apsw.Connection, name: str) -> _State:
    """Without its rows."""
    sql = """
        SELECT type IN ('table', 'view'), sql FROM sqlite_schema
        WHERE tbl_name = ? COLLATE NOCASE AND sql IS NOT NULL ORDER BY name
    """
    found = list(db.execute(sql, (name,)))
    own = "".join(text for is_own, text in found if is_own)
    more = [text for is_own, text in found if not is_own]
    entry = db.execute("SELECT title, description FROM _enso_tables WHERE name = ?", (name,)).get
    return _State(own, more, list(entry or ()), {})


@contextmanager
def changing(db: apsw.Connection, doer: Doer | None, script: str = "") -> Iterator[None]:
    """Keep what the block does, or raise `CannotKeep`. It must have its transaction to itself."""
    if doer is None:
        yield
        return
    touched: dict[str, set[int]] = {}

    def note(update: apsw.PreUpdate) -> None:
        ids = touched.setdefault(update.table_name, set())
        if len(ids) <= MAX_TOUCHED:
            ids.update((update.rowid, update.rowid_new))

    db.preupdate_hook(note)
    try:
        yield
    finally:
        db.preupdate_hook(None)
    # The hook does not hear of the rows that go with a table.
    reshaping = " ".join(x for x in statements(script) if verb(x) in ("DROP", "ALTER")).casefold()
    with closing(open_reader(Path(db.filename))) as earlier:  # It sees only what is committed.
        try:
            edit = _compare(earlier, db, touched, reshaping)
        except UnicodeDecodeError:
            raise CannotKeep from None
    history.record(db, doer, [edit] if edit else [])


def _compare(
    earlier: apsw.Connection, db: apsw.Connection, touched: dict[str, set[int]], reshaping: str
) -> Edit | None:
    before, after = {}, {}
    tables = [*store.list_tables(earlier), *store.list_tables(db)]
    shadows = {
        name for (name,) in db.execute("SELECT name FROM pragma_table_list WHERE type = 'shadow'")
    }
    for name in {table.name.lower(): table.name for table in tables}.values():
        old, new = _state_of(earlier, name), _state_of(db, name)
        is_reshaped = old.sql != new.sql or name.casefold() in reshaping
        is_touched = name in touched or any(x.startswith(f"{name}_") for x in shadows & {*touched})
        is_index = False
        if is_reshaped or is_touched:
            sides = (_Table(earlier, name), _Table(db, name))
            if sides[0].content and sides[0].content["none"]:
                raise CannotKeep
            is_index = sides[1].content is not None
            keys = None
            if sides[1].is_followed and not is_reshaped:
                keys = [f"[{id}]" for id in touched.get(name, ())]
            old.rows, new.rows = (_read(side, keys) for side in sides)
        if old.sql == new.sql:
            differing = [x for x in old.rows | new.rows if old.rows.get(x) != new.rows.get(x)]
            old.rows, new.rows = ({key: x.rows.get(key) for key in differing} for x in (old, new))
        if old != new or is_index:
            before[name], after[name] = old, new
    return _edit(before, after)


def _read(table: _Table, keys: list[str] | None) -> dict[str, Row | None]:
    if keys is not None and len(keys) > MAX_TOUCHED:
        raise CannotKeep
    rows: dict[str, Row | None] = {}
    size = 0
    for key, row in table.rows(keys):
        rows[key] = row
        size += len(key) + len(str(row))
        if size > MAX_KEPT:
            raise CannotKeep
    return rows


def _edit(before: dict[str, _State], after: dict[str, _State]) -> Edit | None:
    if before == after:
        return None
    states = [{name: asdict(state) for name, state in side.items()} for side in (before, after)]
    old, new = (json.dumps(state, ensure_ascii=False) for state in states)
    return Edit("table", f"table {', '.join(before)}", "", old, new)


@contextmanager
def without_side_effects(db: apsw.Connection) -> Iterator[None]:
    """Turn off foreign keys, whose actions are on record already. Not inside a transaction."""
    db.pragma("foreign_keys", False)
    try:
        yield
    finally:
        db.pragma("foreign_keys", True)


def put_back(db: apsw.Connection, edit: Edit) -> tuple[Edit | None, bool]:
    """Undo an edit, but for the rows that have changed since.

    Returns the edit that this was, and whether it left nothing. Raises if it must leave it all.
    """
    before, after = (
        {name: _State(**state) for name, state in json.loads(side or "").items()}
        for side in (edit.before, edit.after)
    )
    is_whole = True
    for name in before:
        is_whole &= _narrow(db, name, before[name], after[name])
    broken = _broken_references(db)
    db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 0)  # What they did is among the rows.
    try:
        _restore(db, before, after)
    except (apsw.ConstraintError, apsw.SQLError):
        raise ChangedSince from None
    finally:
        db.config(apsw.SQLITE_DBCONFIG_ENABLE_TRIGGER, 1)
    if not _broken_references(db) <= broken:
        raise ChangedSince
    return _edit(after, before), is_whole


def _narrow(db: apsw.Connection, name: str, old: _State, new: _State) -> bool:
    """Leave in the two states only what is still to do. False if a row has changed since."""
    current = _state_of(db, name)
    table = _Table(db, name)
    if old.sql != new.sql:
        with suppress(CannotKeep):
            if evolve(current, rows=_read(table, None)) == new:
                return True
        raise ChangedSince
    if current.sql != new.sql:
        raise ChangedSince
    is_whole = True
    for part in ("more_sql", "entry"):
        was, became, now = (getattr(each, part) for each in (old, new, current))
        if was == became or now != became:
            is_whole &= was in (became, now)
            setattr(old, part, now)
            setattr(new, part, now)
    present = dict(table.rows(new.rows))
    for key in [key for key in new.rows if present.get(key) != new.rows[key]]:
        is_whole &= present.get(key) == old.rows[key]
        del old.rows[key], new.rows[key]
    return is_whole


def _restore(db: apsw.Connection, before: dict[str, _State], after: dict[str, _State]) -> None:
    for name, old in before.items():
        sql = "SELECT type, name, sql FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE"
        for kind, object, definition in list(db.execute(sql, (name,))):
            is_same = definition == old.sql or definition in old.more_sql
            if definition is not None and not is_same:
                db.execute(f"DROP {kind} IF EXISTS {quoted(object)}")
    for name, old in before.items():
        if old.sql and old.sql != after[name].sql:
            db.execute(old.sql)
        _Table(db, name).replace(old.rows)
        store.unregister(db, name)
        if old.entry:
            db.execute("INSERT INTO _enso_tables VALUES (?, ?, ?)", (name, *old.entry))
    for name, old in before.items():
        for definition in old.more_sql:
            if not scalar(db, "SELECT 1 FROM sqlite_schema WHERE sql = ?", (definition,)):
                db.execute(definition)
        if _Table(db, name).content:  # An index of another table's text.
            db.execute(f"INSERT INTO {quoted(name)} ({quoted(name)}) VALUES ('rebuild')")


def _broken_references(db: apsw.Connection) -> set[tuple[Any, ...]]:
    broken: set[tuple[Any, ...]] = set()
    for table in store.list_tables(db):
        with suppress(apsw.SQLError):
            broken.update(db.execute("SELECT * FROM pragma_foreign_key_check(?)", (table.name,)))
    return broken
