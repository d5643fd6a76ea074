from typing import Any

import click

from enso.cli.kit import PATH, Group, call, report, report_rows


@click.group(cls=Group)
def project() -> None:
    """Manage projects: a key, a workspace, stages and perhaps a Git repository.

    Example: enso project add EN --name Enso --workspace default --stages work
    """


def flow(stages: list[dict[str, Any]]) -> str:
    return " → ".join(stage["name"] + (":human" if stage["human"] else "") for stage in stages)


def describe(found: dict[str, Any]) -> str:
    return (
        f"{found['key']} ({found['name']}): {flow(found['stages'])} → done\n"
        f"Stage jobs: {', '.join(found['jobs']) or 'none'}\n"
        f'File a task: enso task add "TITLE" --project {found["key"]}'
    )


@project.command("list")
def list_projects() -> None:
    """List projects with their stages and how many tasks are in each.

    Example: enso project list
    """
    report_rows(
        call("tasks.projects.list"),
        {
            "Key": "key",
            "Name": "name",
            "Workspace": "workspace",
            "Stages": lambda row: flow(row["stages"]),
            "Tasks": lambda row: ", ".join(f"{n} {stage}" for stage, n in row["tasks"].items()),
            "Repository": "repo",
        },
        "No projects yet. Add one: enso project add KEY --name NAME",
    )


@project.command()
@click.argument("key")
@click.option("--name", required=True)
@click.option("--workspace", help="Where its agents start. Default: the current one.")
@click.option("--stages", default="work", show_default=True, help="In order: a,b,c:human.")
@click.option("--repo", type=PATH, metavar="PATH", help="A Git repository to work on.")
@click.option("--base", help="The branch to land on. Default: the one checked out now.")
@click.option("--max-concurrency", type=int, help="Tasks worked on at once. Default: 1.")
@click.option("--worktree-root", help="Default: .worktrees in the repository.")
@click.option("--setup", help="A command to run in each new worktree.")
@click.option("--copy", multiple=True, help="An untracked path to copy into each. Repeatable.")
def add(stages: str, **settings: Any) -> None:
    """Add a project, and a job for each stage that is not human.

    Example: enso project add BLOG --name Blog --workspace default --stages draft,approve:human
    """
    made = call("tasks.projects.add", stages=stages.split(","), **settings)
    report(made, describe(made))


@project.command()
@click.argument("key")
def sync(key: str) -> None:
    """Write the missing stage jobs, after stages were added in config.json.

    Example: enso project sync EN
    """
    found = call("tasks.projects.sync", key=key)
    report(found, describe(found))
