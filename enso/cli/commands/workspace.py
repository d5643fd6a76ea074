import click

from enso.cli.kit import Group, call, report, report_findings, report_rows


@click.group(cls=Group)
def workspace() -> None:
    """Manage the directories that agents work in.

    Example: enso workspace create side-project
    """


@workspace.command("list")
def list_workspaces() -> None:
    """List workspaces with their agents and bindings.

    Example: enso workspace list
    """
    report_rows(
        call("workspaces.list"),
        {
            "Workspace": "name",
            "Agent": lambda row: " ".join(row["agent"].values()),
            "Bound to": lambda row: ", ".join(row["bindings"]),
        },
        "No workspaces yet. Create the first: enso init",
    )


@workspace.command()
@click.argument("name")
def create(name: str) -> None:
    """Create a workspace with the standard layout.

    Example: enso workspace create side-project
    """
    made = call("workspaces.create", name=name)
    report(made, f"Created {made['path']}. Talk to it: enso chat --workspace {name}")


@workspace.command()
@click.argument("name", required=False)
@click.option("--fix", is_flag=True, help="Create and relink what is missing. Deletes nothing.")
def audit(name: str | None, fix: bool) -> None:
    """Check the layout of the home and its workspaces.

    Example: enso workspace audit --fix
    """
    report_findings(call("workspaces.audit", name=name, fix=fix), "The layout is in order.")
