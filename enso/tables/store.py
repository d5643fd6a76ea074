"""The catalog, schemas as SQLite has them, and guarded statements."""

from itertools import islice

import apsw

from enso.core.errors import EnsoError
from enso.core.text import one_line
from enso.store.rows import fetch, scalar
from enso.tables.guard import Guard
from enso.tables.model import Column, Executed, Params, Rows, Schema, Table, is_reserved
from enso.tables.script import statements, verb

DEADLINE = 5.0
ROWS = 1000


def list_tables(db: apsw.Connection) -> list[Table]:
    """The owner's tables and views, registered or not."""
    return fetch(
        db,
        Table,
        """
        WITH present AS (
            SELECT name, iif(type = 'view', 'view', 'table') AS kind FROM pragma_table_list
            WHERE schema = 'main' AND type != 'shadow'
              AND name NOT GLOB 'sqlite_*' AND lower(name) NOT GLOB '_enso_*')
        SELECT coalesce(present.name, known.name) AS name, coalesce(kind, 'missing') AS kind,
               known.name IS NOT NULL AS registered,
               coalesce(title, '') AS title, coalesce(description, '') AS description
        FROM present FULL JOIN _enso_tables AS known ON known.name = present.name
        ORDER BY 1 COLLATE NOCASE
        """,
    )


def find(db: apsw.Connection, name: str) -> Table:
    if is_reserved(name):
        raise EnsoError("Names that start with _enso_ are reserved for Enso's own tables.")
    for table in list_tables(db):
        if table.name.lower() == name.lower() and table.kind != "missing":
            return table
    raise EnsoError(
        f"There is no table named {one_line(name, 80)}.",
        hint="See what there is: enso table list --all",
    )


def describe(db: apsw.Connection, name: str) -> Schema:
    table = find(db, name)

    def definitions(*kinds: str) -> list[str]:
        found = (
            "SELECT type, sql FROM sqlite_schema WHERE tbl_name = ? COLLATE NOCASE ORDER BY name"
        )
        return [sql for kind, sql in db.execute(found, (table.name,)) if sql and kind in kinds]

    described = """
        SELECT name, type, "notnull" AS not_null, dflt_value AS "default", pk > 0 AS primary_key
        FROM pragma_table_xinfo(?) WHERE hidden != 1
    """
    try:
        columns = fetch(db, Column, described, (table.name,))
    except apsw.SQLError as error:  # A view outlives the tables it reads.
        raise EnsoError(f"{table.name} cannot be read: {error}.") from None
    [sql] = definitions("table", "view")
    return Schema(table, sql, columns, definitions("index"), definitions("trigger"))


def register(db: apsw.Connection, name: str, title: str, description: str, sql: str) -> Table:
    """Add a table to the catalog, after creating it with `sql`. An empty title keeps the old."""
    if sql:
        execute(db, sql)
    table = find(db, name)
    db.execute(
        "REPLACE INTO _enso_tables (name, title, description) VALUES (?, ?, ?)",
        (table.name, title or table.title, description),
    )
    return find(db, name)


def unregister(db: apsw.Connection, name: str) -> bool:
    return bool(scalar(db, "DELETE FROM _enso_tables WHERE name = ? RETURNING 1", (name,)))


def query(
    db: apsw.Connection,
    sql: str,
    params: Params = None,
    limit: int = ROWS,
    seconds: float = DEADLINE,
) -> Rows:
    """Run one guarded statement. `db` must be a read-only connection."""
    found = list(islice(statements(sql), 2))
    if len(found) != 1:
        raise EnsoError("A query is exactly one statement.")
    return Guard(db, seconds).run(found[0], params, limit)


def execute(
    db: apsw.Connection, sql: str, params: Params = None, seconds: float = DEADLINE
) -> Executed:
    """Run a script, and keep the catalog in step with the tables it renames and drops."""
    guard = Guard(db, seconds)
    last = Rows()
    number = 0
    changes = 0
    present = _names(db)
    renames = {}
    for number, statement in enumerate(statements(sql), 1):  # noqa: B007
        before = _names(db) if verb(statement) == "ALTER" else set()
        total = db.total_changes()
        last = guard.run(statement, params, ROWS, drain=True)
        if verb(statement) in ("INSERT", "REPLACE", "UPDATE", "DELETE", "WITH"):
            changes += db.changes() if db.total_changes() > total else 0
        if before and (gone := before - (after := _names(db))):
            # A virtual table takes its shadow tables along, and their names are longer.
            renames[min(gone, key=len)] = min(after - before, key=len)
    if not number:
        raise EnsoError("There is no SQL to run.")
    _follow(db, present, renames)
    return Executed(number, changes, last.columns, last.rows, last.truncated)


def _names(db: apsw.Connection) -> set[str]:
    found = db.execute("SELECT lower(name) FROM sqlite_schema WHERE type IN ('table', 'view')")
    return {name for (name,) in found}


def _follow(db: apsw.Connection, before: set[str], renames: dict[str, str]) -> None:
    """Update the catalog after a script. A table rebuilt under its old name keeps its entry."""
    now = _names(db)
    for name in before - now:
        new = name
        for old, renamed in renames.items():
            new = renamed if new == old else new
        if new in now:
            db.execute("UPDATE OR REPLACE _enso_tables SET name = ? WHERE name = ?", (new, name))
        else:
            unregister(db, name)
