import json
from operator import itemgetter
from typing import Any

import click

from enso.cli.kit import TEXT, call, echo, json_option, report, report_rows, wants_json
from enso.core.text import count


def JSON(value: str) -> Any:
    try:
        return json.loads(TEXT(value))
    except (ValueError, RecursionError) as error:
        raise click.BadParameter(f"not JSON ({error})") from None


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


@click.group()
def table() -> None:
    """Keep records in SQLite tables that agents can find.

    Example: enso table query "SELECT * FROM weights ORDER BY day DESC LIMIT 7"
    """


@table.command("list")
@click.option("--all", "everything", is_flag=True, help="Include tables that are not registered.")
@json_option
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
@json_option
def register(**args: Any) -> None:
    """Put a table in the catalog, or change its description.

    Example: enso table register weights -d "Daily weight" --sql "CREATE TABLE weights(day, kg)"
    """
    made = call("tables.register", **args)
    report(made, f"Registered {made['name']}.")


@table.command()
@click.argument("name")
@json_option
def unregister(name: str) -> None:
    """Take a table out of the catalog. Its rows stay.

    Example: enso table unregister weights
    """
    report(call("tables.unregister", name=name), f"{name} is no longer in the catalog.")


@table.command()
@click.argument("name")
@json_option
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
@timeout_option
@json_option
def query(**args: Any) -> None:
    """Run one statement that only reads.

    Example: enso table query "SELECT * FROM weights WHERE kg > ?" --params "[80]"
    """
    result = call("tables.query", **args)
    if wants_json():
        return report(result, "")
    return _print_rows(result)


@table.command("exec", context_settings=_MAY_OPEN_WITH_A_COMMENT)
@sql_argument
@params_option
@timeout_option
@json_option
def execute(**args: Any) -> None:
    """Run statements that write, as one transaction.

    Example: enso table exec "INSERT INTO weights VALUES (date(), ?)" --params "[79.5]"
    """
    done = call("tables.exec", **args)
    if done["rows"] and not wants_json():
        _print_rows(done)
    changed = count(done["changes"], "row")
    report(done, f"Ran {count(done['statements'], 'statement')}; {changed} changed.")
