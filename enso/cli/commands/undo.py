from typing import Any

import click

from enso.cli.kit import Group, call, report, report_rows

MAX_NAMED = 4


class _ByNumber(Group):
    """Takes a number for the command `put-back` with that number."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        first = next((each for each in args if not each.startswith("-")), "")
        return super().parse_args(ctx, ["put-back", *args] if first.isdecimal() else args)


@click.group(cls=_ByNumber, subcommand_metavar="ID | COMMAND [ARGS]...")
def undo() -> None:
    """Put back what a turn or run has changed, by its ID in the list.

    Example: enso undo 12
    """


@undo.command("list")
@click.option("--workspace", help="Only those of this workspace.")
@click.option("-n", "--limit", type=int, help="How many; by default 20.")
def list_deeds(**request: Any) -> None:
    """List the turns and runs of the last 30 days that changed something, newest first.

    Example: enso undo list
    """
    columns: dict[str, Any] = {"Id": "id", "When": "at", "By": "by", "Changes": _changes}
    report_rows(call("undo.list", **request), columns, "Nothing has been changed.")


@undo.command("put-back")
@click.argument("id", type=click.IntRange(1, 1 << 62), metavar="ID")
def put_back(id: int) -> None:
    """The same as `enso undo ID`. What has changed since is left alone, and named.

    Example: enso undo put-back 12
    """
    done = call("undo.put_back", id=id)
    lines = [f"Put back: {each}" for each in done["put_back"]] or ["There was nothing to put back."]
    lines += (f"Left alone: {each['what']}, as {each['reason']}" for each in done["left_alone"])
    lines += (f"Cannot be taken back: {each}" for each in done["cannot_undo"])
    if done["id"]:
        lines.append(f"To undo this in turn: enso undo {done['id']}")
    report(done, "\n".join(lines))


def _changes(deed: dict[str, Any]) -> str:
    named = [f"{each['action']} {each['what']}" for each in deed["changes"]]
    if len(named) > MAX_NAMED:
        named[MAX_NAMED:] = [f"and {len(named) - MAX_NAMED:,} more"]
    return ("(undone) " if deed["undone"] else "") + ", ".join(named)
