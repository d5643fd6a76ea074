"""Keeping what the owner has put into enso.db out of a migration's way."""

from collections.abc import Iterator
from contextlib import contextmanager

import apsw
from attrs import frozen

from enso.store.rows import fetch

SET_ASIDE = "enso_set_aside"  # Without Enso's prefix, so that `enso table` can read and drop it.


@frozen
class Definition:
    """A table, index, view or trigger. `table` is the lowercase name of the one that it is on."""

    type: str
    name: str
    table: str
    sql: str


def definitions(db: apsw.Connection) -> dict[str, Definition]:
    """Everything that has a definition, by its type and name, the oldest first."""
    sql = """
        SELECT type, name, lower(tbl_name) AS "table", sql FROM sqlite_schema
        WHERE sql IS NOT NULL AND name NOT GLOB 'sqlite_*' ORDER BY rowid
    """
    return {f"{each.type} {each.name}": each for each in fetch(db, Definition, sql)}


@contextmanager
def out_of_the_way(db: apsw.Connection, ours: set[str], needed: set[str]) -> Iterator[None]:
    """Take the owner's definitions out during the block, and then put back those that still fit.

    `ours` are Enso's own keys in `definitions`, and `needed` the names that the block will use.
    The owner's tables stay, with all their rows. Call this in a transaction, without foreign keys.
    """
    # ALTER TABLE then passes over what it cannot understand, such as another program's functions.
    db.pragma("writable_schema", True)
    for key, each in definitions(db).items():
        if key not in ours and each.type == "table" and each.name.lower() in needed:
            name = _free_name(db, each.name.lstrip("_"))
            db.execute(f"ALTER TABLE {_quoted(each.name)} RENAME TO {_quoted(name)}")
            _set_aside(db, each, f"Enso needs its name, so it is now {name}")
    on_ours = []
    others = []
    for key, each in definitions(db).items():
        if key in ours or each.type == "table":
            continue
        if f"table {each.table}" in ours:
            on_ours.append(each)
        elif each.type != "index" or each.name.lower() in needed:
            others.append(each)
    for each in (*on_ours, *others):
        db.execute(f"DROP {each.type} IF EXISTS {_quoted(each.name)}")
    yield
    db.pragma("writable_schema", False)
    for each in others:
        _put_back(db, each, is_on_ours=False)
    for each in on_ours:  # Last, since a trigger may need any of the others.
        _put_back(db, each, is_on_ours=True)


def check_writable(db: apsw.Connection, table: str) -> None:
    """Raise `SQLError` if a trigger on the table names something that is not there."""
    columns = db.execute("SELECT name FROM pragma_table_info(?)", (table,))
    changes = ", ".join(f"{_quoted(str(name))} = NULL" for (name,) in columns)
    for statement in (
        f"INSERT INTO {table} DEFAULT VALUES",
        f"UPDATE {table} SET {changes}",
        f"DELETE FROM {table}",
    ):
        db.execute(f"EXPLAIN {statement}", can_cache=False).fetchall()


def _put_back(db: apsw.Connection, definition: Definition, *, is_on_ours: bool) -> None:
    try:
        with db:  # A savepoint.
            db.execute(definition.sql)
            if is_on_ours:
                check_writable(db, definition.table)
    except (apsw.SQLError, apsw.ConstraintError) as error:
        _set_aside(db, definition, str(error))


def _set_aside(db: apsw.Connection, definition: Definition, reason: str) -> None:
    db.execute(f"CREATE TABLE IF NOT EXISTS {SET_ASIDE} (name TEXT, reason TEXT, sql TEXT)")
    db.execute(
        f"INSERT INTO {SET_ASIDE} VALUES (?, ?, ?)", (definition.name, reason, definition.sql)
    )


def _free_name(db: apsw.Connection, name: str) -> str:
    taken = {each.name.lower() for each in definitions(db).values()}
    while name.lower() in taken:
        name += "_"
    return name


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
