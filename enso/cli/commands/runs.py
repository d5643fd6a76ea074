from typing import Any

import click

from enso.cli.kit import Group, call, report, report_rows
from enso.core.errors import EnsoError
from enso.core.text import as_data, duration, one_line


@click.group(cls=Group)
def runs() -> None:
    """Read the history of job runs.

    Example: enso runs list --job inbox
    """


@runs.command("list")
@click.option("--job", help="Only this job's.")
@click.option("--status", help="Only those with this status, such as error.")
@click.option("--before", type=int, metavar="ID", help="Only those older than this run.")
@click.option("-n", "--limit", type=click.IntRange(1), help="How many; by default 50.")
def list_runs(**filters: Any) -> None:
    """List runs, newest first.

    Example: enso runs list --status error
    """
    report_rows(
        call("jobs.runs.list", **filters),
        {
            "Run": "id",
            "Job": "job",
            "Status": "status",
            "Trigger": _trigger,
            "Started": "started_at",
            "Took": _took,
            "Task": "task",
            "Why": lambda row: row["error"] or row["note"],
        },
        "No runs.",
    )


@runs.command()
@click.argument("id")
@click.option("--input", "only_input", is_flag=True, help="Print only its event or its input.")
def show(id: str, only_input: bool) -> None:
    """Show a run with its output, and each script and provider turn in it.

    Example: enso runs show 12
    """
    run = call("jobs.runs.show", id=id)
    event = run["event"]
    if only_input:
        if event is None and not run["input"]:
            raise EnsoError(f"Run {run['id']} had no event or input, or that is no longer kept.")
        given = event or {"body": run["input"]}
        report(given, given["body"])
        return
    untimed = "for an unknown time" if run["ended_at"] else "still running"
    lines = [
        f"Run {run['id']} of {run['job']}: {run['status']}",
        f"Started {run['started_at']} ({_trigger(run)}), {_took(run) or untimed}",
        run["task"] and f"Task: {run['task']}",
        event
        and f"Event {event['id']}, received {event['received_at']}: {one_line(event['body'])}",
        run["error"],
        run["note"] and f"warning: {run['note']}",
        *describe_refusals(run),
        *map(_attempt, run["attempts"]),
    ]
    if all(run["output"] != attempt["output"] for attempt in run["attempts"]):
        lines.append(as_data(run["output"]))
    report(run, "\n".join(filter(None, lines)))


@runs.command()
@click.argument("id")
def cancel(id: str) -> None:
    """Keep a run that a usage limit stopped from going on when the limit resets.

    Example: enso runs cancel 12
    """
    said = call("runs.cancel", kind="job", id=id)
    report({"ok": True}, said)


def describe_refusals(run: dict[str, Any]) -> list[str]:
    lines = []
    for refusal in run["refused"]:
        lines.append(f"refused ({refusal['reason']}): {refusal['tool']}: {refusal['call']}")
        lines += (f"  To allow it: {command}" for command in refusal["allow_with"])
    return lines


def _trigger(row: dict[str, Any]) -> str:
    return f"{row['trigger']}{', late' if row['late'] else ''}"


def _took(row: dict[str, Any]) -> str:
    if row["duration_ms"] is None:
        return ""
    return duration(row["duration_ms"] / 1000)


def _attempt(row: dict[str, Any]) -> str:
    if row["kind"] == "provider":
        name = f"turn {row['number']}"
    else:
        name = row["kind"]
    if row["exit_code"] is None:
        code = ""
    else:
        code = f", exit {row['exit_code']}"
    head = f"\n{name}: {row['status']}{code}, {_took(row)}"
    return "\n".join(filter(None, (head, as_data(row["output"]), as_data(row["error"]))))
