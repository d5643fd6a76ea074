from typing import Any

import click

from enso.cli.kit import Group, call, report, report_rows
from enso.core.text import one_line

workspace_option = click.option("--workspace", "-w", help="As this workspace's agent sees them.")


def _summary(row: dict[str, Any]) -> str:
    problems = "; ".join(row.get("problems", ()))
    if problems:
        return f"Problem: {problems}"
    return one_line(row["description"], 100)


def _scope(row: dict[str, Any]) -> str:
    return f"{row['scope']} {row['workspace'] or ''}"


@click.group(cls=Group)
def skill() -> None:
    """See the skills that agents can use, and install optional ones.

    Example: enso skill list --workspace default
    """


@skill.command("list")
@workspace_option
@click.option("--all", "everything", is_flag=True, help="Add every workspace's and the user's own.")
@click.option("--available", is_flag=True, help="List the official catalog instead (online).")
def list_skills(workspace: str | None, everything: bool, available: bool) -> None:
    """List the home's skills.

    Example: enso skill list --available
    """
    if available:
        return report_rows(
            call("skills.available"),
            {
                "Skill": "name",
                "Installed": lambda row: "yes" if row["installed"] else "",
                "Description": _summary,
            },
            "The catalog is empty.",
        )
    return report_rows(
        call("skills.list", workspace=workspace, all=everything),
        {"Skill": "name", "Scope": _scope, "Origin": "origin", "Description": _summary},
        "No skills yet. The bundled ones come with: enso init",
    )


@skill.command()
@click.argument("name")
@workspace_option
def show(name: str, workspace: str | None) -> None:
    """Print a skill's instructions, and where it is.

    Example: enso skill show enso-tables
    """
    found = call("skills.show", name=name, workspace=workspace)
    lines = [f"{found['name']}: {found['description']}", f"{found['path']} ({found['origin']})"]
    lines += [f"error: {problem}" for problem in found["problems"]]
    lines += [f"warning: {warning}" for warning in found["warnings"]]
    report(found, "\n".join([*lines, "", found["instructions"]]))


@skill.command()
@click.argument("name")
def install(name: str) -> None:
    """Install a skill from the official catalog, with those it requires.

    Example: enso skill install NAME
    """
    done = call("skills.install", name=name)
    names = ", ".join(receipt["name"] for receipt in done["receipts"])
    report(done, f"Installed {names} from commit {done['commit'][:12]}. See {done['path']}")
