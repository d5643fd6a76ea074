"""The registered tables, and the rows of one."""

from starlette.responses import Response

from enso.tables import store
from enso.tables.model import Table
from enso.web import table_rows
from enso.web.visit import BadQuery, Missing, Visit

MAX_QUERY = 500


def tables(visit: Visit) -> Response:
    return visit.render("tables.html", tables=visit.page_of(_registered(visit)))


def table(visit: Visit, name: str) -> Response:
    if not name:  # The list's address, with a slash after it.
        return tables(visit)
    if not any(each.name == name and each.kind != "missing" for each in _registered(visit)):
        raise Missing("table")
    db = visit.db
    schema = store.describe(db, name)
    words = visit.search_words(MAX_QUERY)
    columns = {column.name.strip(): column.name for column in schema.columns}
    wanted = visit.query("sort")
    if wanted and wanted not in columns:
        raise BadQuery(f"This table has no column {wanted[:80]!r} to sort by.")
    sort = columns.get(wanted, "")
    descending = visit.query("order") == "desc"

    def fetch(start: int, size: int) -> list[list[str]]:
        return table_rows.page(
            db, schema, size, start, words=words, sort=sort, descending=descending
        )

    return visit.render(
        "table.html",
        schema=schema,
        rows=visit.page_at(fetch),
        total=table_rows.count(db, schema),
        matching=table_rows.count(db, schema, words) if words else None,
        sort=sort,
        descending=descending,
    )


def _registered(visit: Visit) -> list[Table]:
    return [each for each in store.list_tables(visit.db) if each.registered]
