from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import click

from enso.cli.kit import TEXT, Group, call, report
from enso.core.text import as_data, one_line, to_the_minute

Task = dict[str, Any]
ref_argument = click.argument("ref")
message_option = click.option(
    "--message", "-m", type=TEXT, default="", metavar="TEXT", help="Text, or - for stdin."
)
force_option = click.option(
    "--force", is_flag=True, help="Skip the checks and stop any run. Only at a terminal."
)
after_option = click.option(
    "--after", multiple=True, metavar="REF", help="Wait until this task is done. Repeatable."
)


@click.group(cls=Group)
def task() -> None:
    """File tasks, read the board and move work along it.

    Example: enso task add "Fix the login redirect" --project EN
    """


def standing(found: Task) -> str:
    """Where a task is after a change."""
    if found["claim"] and not found["claim"]["revoked"] and (asked := found["submission"]):
        return f"Submitted: {asked['verb']} {found['ref']}. Enso decides once the run has stopped."
    if found["block"]:
        return f"{found['ref']} is blocked. {found['block']['reason']}"
    closed = found["stage"] in ("done", "cancelled")
    return f"{found['ref']} is {'' if closed else 'in '}{found['stage']}."


def at_commit(commit: str | None) -> str:
    """The words that name the commit on which something was done, if there was one."""
    if commit:
        return f" at {commit[:12]}"
    return ""


def _change(operation: str, **args: Any) -> None:
    found = call(f"tasks.{operation}", **args)
    report(found, "\n".join([standing(found), *found.get("warnings", ())]))


def _remarks(found: Task) -> Iterator[str]:
    if found["priority"]:
        yield f"priority {found['priority']}"
    claim = found["claim"]
    if claim:
        yield f"{claim['holder']} is {'stopping' if claim['revoked'] else 'working'}"
    if found["block"]:
        yield one_line(found["block"]["reason"], 100)
    if found["worktree"] and found["worktree"]["kept"]:
        yield "worktree kept"


def _board(tasks: list[Task]) -> Iterator[str]:
    width = max(len(each["ref"]) for each in tasks)
    sizes = Counter((each["project"], each["stage"]) for each in tasks)
    for key, in_project in groupby(tasks, lambda each: each["project"]):
        yield key
        for stage, column in groupby(in_project, lambda each: each["stage"]):
            yield f"  {stage} ({sizes[key, stage]})"
            for each in column:
                flag = "!" if each["attention"] else " "
                line = f"  {flag} {each['ref']:{width}}  {each['title']}"
                remarks = "; ".join(_remarks(each))
                if remarks:
                    line += f"  [{remarks}]"
                yield line
    if any(each["attention"] for each in tasks):
        yield "\n! needs your attention"


def _page(found: Task) -> Iterator[str]:
    tree = found["worktree"]
    claim = found["claim"]
    facts = {
        "Stage": found["stage"] + (" (needs your attention)" if found["attention"] else ""),
        "Priority": found["priority"],
        "Held by": claim and claim["holder"],
        "After": ", ".join(found["after"]),
        "From": found["origin"],
        "Worktree": tree and f"{tree['path']} ({tree['branch']} → {tree['base']}, {tree['state']})",
        "Kept because": tree and tree["kept"],
        "Refs": ", ".join(f"{link['kind']} {link['value']}" for link in found["refs"]),
        "Possible moves": ", ".join(found["moves"]),
    }
    yield f"{found['ref']}  {found['title']}"
    yield from (f"{name}: {value}" for name, value in facts.items() if value)
    texts = {"Spec": found["body"], "Blocked": found["block"] and found["block"]["reason"]}
    yield from (f"\n{name}\n{as_data(text)}" for name, text in texts.items() if text)
    yield "\nTimeline"
    for event in found["timeline"]:
        if event["to_stage"]:
            what = f"{event['from_stage']} → {event['to_stage']}"
        else:
            what = event["kind"]
        commit = at_commit(event["candidate"])
        yield f"  {to_the_minute(event['at'])}  {what}{commit} ({event['actor']})"
        if event["message"]:
            yield as_data(event["message"])


@task.command()
@click.argument("title", type=TEXT)
@click.option("--project", required=True, metavar="KEY")
@click.option("--body", type=TEXT, default="", metavar="TEXT", help="The spec, or - for stdin.")
@click.option("--priority", type=int, default=0, help="Higher goes first. Default: 0.")
@click.option("--backlog", is_flag=True, help="Keep it from starting until it is resumed.")
@after_option
def add(**args: Any) -> None:
    """File a task. It starts as soon as its first stage's job is free.

    Example: enso task add "Fix the login redirect" --project EN --body "It loses ?next=."
    """
    _change("add", **args)


@task.command("list")
@click.option("--project", metavar="KEY")
@click.option("--stage", help="Only this stage, which may be done or cancelled.")
@click.option("--all", is_flag=True, help="Closed tasks too.")
@click.option("--attention", is_flag=True, help="Only tasks that need a person.")
def list_tasks(**filters: Any) -> None:
    """Show the board: tasks by stage, in the order they will be taken.

    Example: enso task list --project EN
    """
    tasks = call("tasks.list", **filters)
    empty = 'No tasks to show. File one: enso task add "TITLE" --project KEY'
    report(tasks, lambda: "\n".join(_board(tasks)) if tasks else empty)


@task.command()
@ref_argument
def show(ref: str) -> None:
    """Show a task with its whole timeline.

    Example: enso task show EN-001
    """
    found = call("tasks.show", ref=ref)
    report(found, lambda: "\n".join(_page(found)))


@task.command()
@ref_argument
@click.option("--title", type=TEXT, metavar="TEXT")
@click.option("--body", type=TEXT, metavar="TEXT", help="The spec, or - for stdin.")
@click.option("--priority", type=int)
@click.option("--attention/--no-attention", default=None, help="Set or clear the flag.")
def edit(**args: Any) -> None:
    """Change a task. The timeline keeps what it was.

    Example: enso task edit EN-001 --priority 5
    """
    found = call("tasks.edit", **args)
    report(found, f"Edited {found['ref']}.")


@task.command()
@ref_argument
@click.argument("text", type=TEXT, required=False)
@message_option
@click.option("--attention", is_flag=True, help="Flag the task for a person.")
def note(ref: str, text: str | None, message: str, attention: bool) -> None:
    """Add a note, which the task's later runs are shown.

    Example: enso task note EN-001 "Keep the old URL working."
    """
    found = call("tasks.note", ref=ref, text=text or message, attention=attention)
    report(found, f"Noted on {found['ref']}.")


@task.command("ref")
@ref_argument
@click.argument("kind")
@click.argument("value", required=False)
def link(ref: str, kind: str, value: str | None) -> None:
    """Point a task at something outside: a URL, a commit, a file. KIND may be left out.

    Example: enso task ref EN-001 issue https://example.com/issues/7
    """
    found = call("tasks.link", ref=ref, kind=kind if value else "link", value=value or kind)
    report(found, f"Added to {found['ref']}.")


@task.command()
@ref_argument
@message_option
@click.option("--commit", is_flag=True, help="First commit every change in the task's worktree.")
@force_option
def advance(**args: Any) -> None:
    """Hand a task on to its next stage, if its checks pass. In a run this only submits.

    Example: enso task advance EN-001 --message "Approved."
    """
    _change("move", verb="advance", **args)


@task.command("return")
@ref_argument
@message_option
@force_option
def return_(**args: Any) -> None:
    """Send a task back to an earlier stage, saying what must change.

    Example: enso task return EN-001 --message "The empty case still crashes."
    """
    _change("move", verb="return", **args)


@task.command()
@ref_argument
@message_option
@after_option
def block(**args: Any) -> None:
    """Hold a task until a person resumes it, or until other tasks are done. Stops its run.

    Example: enso task block EN-002 --after EN-001
    """
    _change("move", verb="block", **args)


@task.command()
@ref_argument
@message_option
@click.option("--to", metavar="STAGE", help="An earlier stage to start again from.")
def resume(**args: Any) -> None:
    """Put a blocked task back in its stage, or start one from the backlog.

    Example: enso task resume EN-001 --message "Use the staging key."
    """
    _change("move", verb="resume", **args)


@task.command()
@ref_argument
@message_option
def drop(**args: Any) -> None:
    """Cancel a task and stop its run. Unmerged work stays in its worktree.

    Example: enso task drop EN-001 --message "No longer needed."
    """
    _change("move", verb="drop", **args)


@task.command()
@ref_argument
@message_option
@force_option
def release(**args: Any) -> None:
    """Stop the run that holds a task, and leave the task ready for another.

    Example: enso task release EN-001
    """
    _change("move", verb="release", **args)


@task.command()
@click.option("--project", metavar="KEY")
def sweep(project: str | None) -> None:
    """Remove the worktrees of closed tasks that are clean and merged, and say why others stay.

    Example: enso task sweep
    """
    swept = call("tasks.sweep", project=project)
    lines = [f"{each['ref']}: removed {each['path']}" for each in swept["removed"]]
    lines += (f"{each['ref']}: kept {each['path']}: {each['reason']}" for each in swept["kept"])
    report(swept, "\n".join(lines) or "There are no worktrees.")
