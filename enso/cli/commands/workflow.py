from collections.abc import Iterator
from typing import Any

import click

from enso.cli.commands.project import describe, flow
from enso.cli.commands.task import at_commit, message_option, ref_argument, standing
from enso.cli.kit import Group, call, report
from enso.core.text import as_data

SHOWN_LINES = 30


@click.group(cls=Group)
def workflow() -> None:
    """Set up a project's stages and checks, and see the evidence on a task.

    Example: enso workflow init EN --preset dev --test "make test"
    """


def _last_lines(output: str) -> str:
    return as_data("\n".join(output.splitlines()[-SHOWN_LINES:]))


def _checks(checks: list[dict[str, Any]]) -> Iterator[str]:
    for each in checks:
        commit = at_commit(each["candidate"])
        yield f"{each['stage']}: {each['name']} {each['verdict']}{commit}"
        if not each["ok"] and each["output"].strip():
            yield _last_lines(each["output"])


def _page(found: dict[str, Any]) -> Iterator[str]:
    spent = found["spent"]
    block = found["block"]
    yield f"{found['ref']} is in {found['stage']} ({flow(found['stages'])} → done)"
    if block:
        yield as_data(block["reason"])
    for stage in found["stages"]:
        if stage["name"] == (block["stage"] if block else found["stage"]):
            yield f"Repairs used in {stage['name']}: {spent['repairs']} of {stage['max_repairs']}"
        used = spent["returns"].get(stage["name"])
        if used:
            yield f"Returns used by {stage['name']}: {used} of {stage['max_returns']}"
    yield "\nChecks" if found["checks"] else "\nNo check has run yet."
    yield from _checks(found["checks"])
    if found["hooks"]:
        yield "\nHooks"
    for hook in found["hooks"]:
        yield f"{hook['name']} ({hook['from_stage']} → {hook['to_stage']}): {hook['state']}"
        if hook["state"] == "failed":
            yield _last_lines(hook["output"])


@workflow.command()
@click.argument("key")
@click.option("--preset", required=True, type=click.Choice(["basic", "dev"], case_sensitive=False))
@click.option("--lint", metavar="COMMAND", help="A check that must pass.")
@click.option("--test", metavar="COMMAND", help="Another.")
@click.option("--base", metavar="BRANCH", help="The branch to land on.")
def init(**args: Any) -> None:
    """Replace a project's stages: basic is work; dev is plan, implement, review, integrate.

    Example: enso workflow init EN --preset dev --lint "make lint" --test "make test"
    """
    found = call("tasks.workflow.init", **args)
    unchecked = args["preset"] == "dev" and not (args["lint"] or args["test"])
    warning = "\nWithout --lint or --test, work lands on the reviewing agent's word alone."
    report(found, describe(found) + (warning if unchecked else ""))


@workflow.command()
@ref_argument
def show(ref: str) -> None:
    """Show a task's budgets, check results and hooks.

    Example: enso workflow show EN-001
    """
    found = call("tasks.workflow.show", ref=ref)
    report(found, lambda: "\n".join(_page(found)))


@workflow.command()
@ref_argument
def verify(ref: str) -> None:
    """Run the checks of a task's stage now, without moving it or spending a repair.

    Example: enso workflow verify EN-001
    """
    found = call("tasks.workflow.verify", ref=ref)
    passed = "\n".join(_checks(found["checks"]))
    report(found, passed if found["ok"] else found["error"], ok=found["ok"])


@workflow.command()
@ref_argument
@message_option
def retry(**args: Any) -> None:
    """Renew a task's budgets, resume it if it is blocked, and run its failed hooks again.

    Example: enso workflow retry EN-001 --message "The test database is back."
    """
    found = call("tasks.workflow.retry", **args)
    report(found, standing(found))


@workflow.command("approve-rules")
@ref_argument
@message_option
def approve_rules(**args: Any) -> None:
    """Approve a task's changes to the files that define its checks, as they are now.

    Example: enso workflow approve-rules EN-001
    """
    found = call("tasks.workflow.approve_rules", **args)
    report(found, f"Approved. {standing(found)}")
