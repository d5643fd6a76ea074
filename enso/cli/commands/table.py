import json
from operator import itemgetter
from typing import Any

import click

from enso.cli.kit import PATH, TEXT, Group, call, echo, report, report_rows, wants_json
from enso.core.errors import EnsoError
from enso.core.text import count, printable


def JSON(value: str) -> Any:
    try:
        return json.loads(TEXT(value))
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"not JSON ({error})") from None


_ALL_ROWS = 100_000  # The most that a query may ask for.
_MAY_OPEN_WITH_A_COMMENT = {"ignore_unknown_options": True}
sql_argument = click.argument("sql", type=TEXT)
params_option = click.option(
    "--params", type=JSON, help="Values for the SQL: an array for ?, an object for :name."
)
timeout_option = click.option("--timeout", type=float, help="Seconds before it is stopped (5).")


def _print_rows(result: dict[str, Any]) -> None:
    headings: dict[str, Any] = {}
    for place, name in enumerate(result["columns"]):
        headings[f"{name}:{place + 1}" if name in headings else name] = itemgetter(place)
    report_rows(result["rows"], headings, "No rows.")
    if result["truncated"]:
        echo(f"Only the first {count(len(result['rows']), 'row')} are shown.", err=True)


def _print_csv(result: dict[str, Any]) -> None:
    import csv
    import io

    from enso.tables.cells import guarded

    file = io.StringIO()
    writer = csv.writer(file, lineterminator="\n")
    for row in (result["columns"], *result["rows"]):
        writer.writerow(guarded(printable(x)) if isinstance(x, str) else x for x in row)
    text = file.getvalue()
    mark = "" if text.isascii() else "\ufeff"  # Without it, Excel does not take it for UTF-8.
    click.echo(f"{mark}{text}".encode(errors="replace"), nl=False)


@click.group(cls=Group)
def table() -> None:
    """Keep records in SQLite tables that agents can find.

    Example: enso table query "SELECT * FROM weights ORDER BY day DESC LIMIT 7"
    """


@table.command("list")
@click.option("--all", "everything", is_flag=True, help="Include tables that are not registered.")
def list_tables(everything: bool) -> None:
    """List the registered tables and what they hold.

    Example: enso table list --all
    """
    report_rows(
        call("tables.list", all=everything),
        {
            "Table": "name",
            "Kind": "kind",
            "Title": "title",
            "Description": lambda row: row["description"] or "(not registered)",
        },
        "No tables yet. See: enso table register --help",
    )


@table.command()
@click.argument("name")
@click.option("--description", "-d", required=True, type=TEXT, help="What it holds, and how.")
@click.option("--title", help="A name for people.")
@click.option("--sql", type=TEXT, help="Statements that create it first.")
def register(**args: Any) -> None:
    """Put a table in the catalog, or change its description.

    Example: enso table register weights -d "Daily weight" --sql "CREATE TABLE weights(day, kg)"
    """
    made = call("tables.register", **args)
    report(made, f"Registered {made['name']}.")


@table.command()
@click.argument("name")
def unregister(name: str) -> None:
    """Take a table out of the catalog. Its rows stay.

    Example: enso table unregister weights
    """
    report(call("tables.unregister", name=name), f"{name} is no longer in the catalog.")


@table.command()
@click.argument("name")
def schema(name: str) -> None:
    """Show a table's definition, as SQLite has it.

    Example: enso table schema weights
    """
    found = call("tables.schema", name=name)
    about = [f"-- {line}" for line in found["table"]["description"].splitlines()]
    sql = [f"{each};" for each in (found["sql"], *found["indexes"], *found["triggers"])]
    report(found, "\n".join(about + sql))


@table.command(context_settings=_MAY_OPEN_WITH_A_COMMENT)
@sql_argument
@params_option
@click.option("--limit", type=int, help="Return at most this many rows (1000).")
@click.option("--csv", "as_csv", is_flag=True, help="Print all rows as CSV, for a spreadsheet.")
@timeout_option
def query(as_csv: bool, limit: int | None, **args: Any) -> None:
    """Run one statement that only reads.

    Example: enso table query "SELECT * FROM weights WHERE kg > ?" --params "[80]"
    """
    if as_csv and wants_json():
        raise click.UsageError("Give --csv or --json, not both.")
    is_export = as_csv and limit is None
    result = call("tables.query", limit=_ALL_ROWS if is_export else limit, **args)
    if is_export and result["truncated"]:
        raise EnsoError(
            f"Only the first {count(len(result['rows']), 'row')} would fit, so none is printed.",
            hint="Export it in parts, with WHERE.",
        )
    if as_csv:
        return _print_csv(result)
    if wants_json():
        return report(result, "")
    return _print_rows(result)


@table.command("exec", context_settings=_MAY_OPEN_WITH_A_COMMENT)
@sql_argument
@params_option
@timeout_option
def execute(**args: Any) -> None:
    """Run statements that write, as one transaction.

    Example: enso table exec "INSERT INTO weights VALUES (date(), ?)" --params "[79.5]"
    """
    done = call("tables.exec", **args)
    if done["rows"] and not wants_json():
        _print_rows(done)
    changed = count(done["changes"], "row")
    report(done, f"Ran {count(done['statements'], 'statement')}; {changed} changed.")


@table.command("import")
@click.argument("file", type=PATH)
@click.argument("name")
@click.option("--description", "-d", type=TEXT, help="What the table holds, and how.")
@click.option("--text", multiple=True, metavar="COLUMN", help="Keep this column as it is written.")
@click.option("--dates", type=click.Choice(["dmy", "mdy", "ymd"]), help="The order in 01/02/2026.")
@click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark in 1.234.")
@click.option("--delimiter", help="The character between cells, or `tab`.")
@click.option("--encoding", help="The file's, such as cp1252.")
@click.option("--header", type=click.IntRange(0), metavar="LINE", help="Its line, or 0 for none.")
@click.option("--last", type=click.IntRange(1), metavar="LINE", help="The line of the last row.")
def import_file(**args: Any) -> None:
    """Add the rows of a CSV or TSV file that a table lacks, creating it if need be.

    The options are needed only where the file leaves something open.

    Example: enso table import statement.csv spending -d "Bank transactions, in euros"
    """
    done = call("tables.import", **args)
    columns = ", ".join(f"{name} {type}".strip() for name, type in done["columns"].items())
    lines = [
        f"Added {count(done['added'], 'row')} to {done['name']}, which had "
        f"{done['already_there']:,} of the file's already.",
        f"Columns: {columns}",
    ]
    if done["lines_left_out"]:
        lines.append(f"Left out, as no row: line {', '.join(map(str, done['lines_left_out']))}")
    if not done["encoding"].startswith("utf"):
        lines.append(f"Encoding: {done['encoding']}. If letters look wrong, give --encoding.")
    report(done, "\n".join(lines))
