from typing import Any

import click

from enso.cli.kit import PATH, Group, call, report, report_rows


@click.group(cls=Group)
def grant() -> None:
    """Manage what agents may do without asking. Answering Always to a question adds a grant.

    Example: enso grant list
    """


@grant.command("list")
def list_grants() -> None:
    """List the grants, each with its id and scope.

    Example: enso grant list
    """
    columns: dict[str, Any] = {"Id": "id", "Rule": _label, "For": "scope", "Since": "created_at"}
    report_rows(call("authority.list"), columns, "No grants.")


@grant.command()
@click.argument("rule")
@click.option("--workspace", help="For its chats, jobs and beats; by default the current one.")
@click.option("--repo", type=PATH, help="For the chats and stages that work in this repository.")
@click.option("--job", help="For this job alone.")
@click.option("--beat", metavar="REF", help="For this beat alone.")
@click.option("--exact", is_flag=True, help="Cover this very command, and no longer one.")
def add(**request: Any) -> None:
    """Add a RULE, which opens something beyond the agent's sandbox.

    It is read:PATH, write:PATH, host:NAME, web, secret:NAME, shell:PREFIX, outside:PREFIX or
    tool:NAME.

    Example: enso grant add host:example.org
    """
    added = call("authority.add", **request)
    report(added, f"Grant {added['id']}: {_label(added)} for {added['scope']}.")


@grant.command()
@click.argument("id", type=click.IntRange(1, 1 << 62), metavar="ID")
def revoke(id: int) -> None:
    """Remove a grant. It stops counting at once, also in a turn that is running.

    Example: enso grant revoke 3
    """
    revoked = call("authority.revoke", id=id)
    report(revoked, f"Revoked {_label(revoked)} for {revoked['scope']}.")


def _label(row: dict[str, Any]) -> str:
    if row["exact"]:
        return f"{row['rule']} (exactly)"
    return str(row["rule"])
