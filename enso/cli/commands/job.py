from datetime import datetime
from typing import Any

import click

from enso.cli.commands.runs import describe_refusals
from enso.cli.kit import (
    FILE_TEXT,
    TEXT,
    Group,
    call,
    echo,
    options,
    report,
    report_rows,
    wants_json,
)
from enso.core import text

_settings = options(
    click.option("--prompt", type=TEXT, help="The work, complete in itself; - reads stdin."),
    click.option("--schedule", help='Five cron fields, like "0 9 * * 1-5", or @daily.'),
    click.option(
        "--repeat",
        metavar="RULE",
        help='Or daily, weekdays, "every 2 weeks" or an iCalendar rule, counted from --at.',
    ),
    click.option("--at", metavar="TIME", help='The rule\'s first time, like "Friday 7am".'),
    click.option("--events/--no-events", default=None, help="Run for each event; see job hook."),
    click.option(
        "--on-mail",
        is_flag=False,
        flag_value="*",
        metavar="[QUERY]",
        help="Run for each new mail, or each that matches; see mail search.",
    ),
    click.option("--title", "--name", "title", help="A name for people."),
    click.option("--timezone", help="By default the one in config.json."),
    click.option("--workspace", help="By default the current one."),
    click.option(
        "--enabled/--disabled",
        "--enable/--disable",
        "enabled",
        default=None,
        help="Resume or pause it.",
    ),
    click.option("--provider", help="Another one also needs --model and --effort."),
    click.option("--model", help="By default that of agent.background, or the workspace's."),
    click.option("--effort"),
    click.option("--notify", help="Where messages and alerts go; by default this chat."),
    click.option(
        "--deliver/--no-deliver",
        default=None,
        help="Send its final answer there. On for a job that is made in chat.",
    ),
    click.option(
        "--prerun-script",
        type=TEXT,
        help="Bash that runs first. Exit 1 means no work; its output is {{prerun_output}}.",
    ),
    click.option("--postrun-script", type=TEXT, help="Bash that gets the final answer on stdin."),
    click.option(
        "--allow",
        multiple=True,
        metavar="RULE",
        callback=lambda _context, _option, rules: list(rules) or None,
        help="A right that it needs: web (to search or fetch), host:NAME, read:PATH, write:PATH, "
        "secret:NAME, outside:PREFIX or tool:NAME. Repeat for more; an update replaces them all.",
    ),
    click.option("--timeout", type=int, help="Seconds for all the agent's turns."),
    click.option("--prerun-timeout", type=int),
    click.option("--postrun-timeout", type=int),
    click.option("--max-followups", type=int),
    click.option("--concurrency-group"),
    click.option("--catch-up/--no-catch-up", default=None, help="Run once after downtime."),
    click.option("--misfire-grace-seconds", type=int),
    click.option("--project", help="With --stage, makes it a stage job."),
    click.option("--stage"),
    click.option("--file", "text", type=FILE_TEXT, help="A whole JOB.md; - reads stdin."),
)
_chosen_events = options(
    click.argument("name"),
    click.argument("ids", metavar="[EVENT]...", nargs=-1, type=int),
    click.option("--all", is_flag=True, help="Every event of the job that has failed."),
)


_INSTEAD = {
    "update NAME --disabled": ("pause", "disable", "stop", "cancel"),
    "update NAME --enabled": ("resume", "enable"),
    "update NAME": ("edit", "set"),
    "create NAME": ("add", "new"),
    "delete NAME": ("remove", "rm"),
}


class _Jobs(Group):
    """Answers a fair guess at a command's name with the one to type."""

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        for command, guesses in _INSTEAD.items():
            if cmd_name in guesses and not ctx.resilient_parsing:
                ctx.fail(f"No such command {cmd_name!r}. Use: enso job {command}")
        return super().get_command(ctx, cmd_name)


@click.group(cls=_Jobs)
def job() -> None:
    """Manage work that runs on a schedule, on outside events, or for a stage of a project.

    Example: enso job list
    """


@job.command("list")
def list_jobs() -> None:
    """List jobs with their next and last runs, and anything wrong with them.

    Example: enso job list
    """
    jobs = call("jobs.list")
    columns: dict[str, Any] = {
        "Job": "name",
        "State": _state,
        "When": _when,
        "Next": lambda row: "".join(row["next_runs"][:1]),
        "Last run": lambda row: "".join(run["status"] for run in row["recent"][:1]),
    }
    report_rows(jobs, columns, "No jobs yet. See: enso job create --help")
    if not wants_json() and (remarks := [line for each in jobs for line in _remarks(each)]):
        echo("\n".join(["", *remarks]))


@job.command()
@click.argument("name", required=False)
@_settings
def create(name: str | None, **settings: Any) -> None:
    """Create a job, with its scripts.

    Example: enso job create inbox --repeat weekdays --at 9am --deliver --prompt "Sum up my mail."
    """
    name = name or settings["title"]
    if not name:
        raise click.UsageError("Give the job a NAME.")
    made = call("jobs.create", name=name, **settings)
    report(made, lambda: f"Created {_summary(made)}")


@job.command()
@click.argument("name")
@click.argument("others", metavar="[NAME]...", nargs=-1)
@click.option("--unset", multiple=True, metavar="KEY", help="Remove a key from the header.")
@_settings
def update(others: tuple[str, ...], **settings: Any) -> None:
    """Change or pause one job, or several alike. The rest of each JOB.md stays as it was typed.

    Example: enso job update inbox --disabled
    """
    if others:
        changed = call("jobs.update_several", others=others, **settings)
        report(changed, lambda: "\n".join(f"Updated {_summary(each)}" for each in changed))
    else:
        changed = call("jobs.update", **settings)
        report(changed, lambda: f"Updated {_summary(changed)}")


@job.command()
@click.argument("name")
def show(name: str) -> None:
    """Show a job's settings, next runs, recent runs and prompt.

    Example: enso job show inbox
    """
    found = call("jobs.show", name=name)
    header = (found["header"] or {}).items()
    settings = [f"  {key}: {value}" for key, value in header if value not in (None, [])]
    recent = [f"  run {r['id']}  {r['started_at']}  {r['status']}" for r in found["recent"]]
    blocks = (_summary(found), "\n".join(settings), "\n".join(recent), found["prompt"])
    report(found, "\n\n".join(filter(None, blocks)))


@job.command()
@click.argument("name")
def delete(name: str) -> None:
    """Delete a job's directory, with everything in it. Its runs stay until they age out.

    Example: enso job delete inbox
    """
    deleted = call("jobs.delete", name=name)
    if deleted["dropped_events"]:
        events = text.count(deleted["dropped_events"], "waiting or failed event")
        report(deleted, f"Deleted {name}, with {events}.")
    else:
        report(deleted, f"Deleted {name}.")


@job.command()
@click.argument("name")
@click.option("--rotate", is_flag=True, help="Replace the secret. The old one stops working.")
def hook(name: str, rotate: bool) -> None:
    """Show the address and the secret with which events are posted to a job.

    Example: enso job hook triage
    """
    found = call("webhooks.show", name=name, rotate=rotate)
    report(found, f"URL:    {found['url']}\nSecret: {found['secret']}")


@job.command()
@click.argument("name")
@click.option("--input", type=FILE_TEXT, help="A file for the prerun's stdin and {{input}}.")
def run(name: str, input: str | None) -> None:
    """Run a job now and wait for it. Exits 1 unless the status is ok or no_work.

    Example: enso job run inbox
    """
    from enso.cli import terminal

    with terminal.attending() as show:
        ran = call("jobs.run", show, name=name, input=input, attended=bool(show))
    if ran["run_id"]:
        ending = f"Run {ran['run_id']}: {ran['status']}"
    else:
        ending = ran["status"]
    lines = (ran["output"], ending, ran["error"], ran["note"], *describe_refusals(ran))
    report(ran, "\n".join(filter(None, lines)), ok=ran["ok"])


@job.command()
@click.argument("reason", nargs=-1, required=True)
def fail(reason: tuple[str, ...]) -> None:
    """From inside a run: have it end as failed, so that the user hears why.

    Example: enso job fail "The forecast could not be fetched."
    """
    said = call("jobs.fail", reason=" ".join(reason))
    report({"ok": True, "message": said}, said)


@job.command()
@click.argument("name", required=False)
def events(name: str | None) -> None:
    """List the events that wait, are running or have failed, of one job or of all.

    Example: enso job events triage
    """
    columns = {
        "Event": "id",
        "Job": "job",
        "State": "state",
        "Received": "received_at",
        "Run": "last_run",
        "Next try": "retry_at",
        "Body": "opening",
        "Why": "error",
    }
    found = call("jobs.events.list", name=name)
    report_rows(found, columns, "No event waits or has failed.")
    if not wants_json() and any(event["state"] == "failed" for event in found):
        echo("\nSettle those that failed with `enso job rerun` or `enso job dismiss`.")


@job.command()
@_chosen_events
def rerun(**choice: Any) -> None:
    """Put failed events back in the queue, or try a waiting one at once.

    Example: enso job rerun triage --all
    """
    said = call("jobs.events.rerun", **choice)
    report({"ok": True, "message": said}, said)


@job.command()
@_chosen_events
def dismiss(**choice: Any) -> None:
    """Give up events that have failed or wait, so that they never run.

    Example: enso job dismiss triage 7 8
    """
    said = call("jobs.events.dismiss", **choice)
    report({"ok": True, "message": said}, said)


@job.command("next")
@click.argument("name")
@click.option("--after", metavar="TIME", help="Start from this time instead of now.")
@click.option("-n", "count", type=int, help="How many; by default 5.")
def next_slots(name: str, after: str | None, count: int | None) -> None:
    """Show when a job's schedule fires, in its own time zone.

    Example: enso job next inbox -n 3
    """
    slots = call("jobs.next", name=name, after=after, count=count)
    report(slots, "\n".join(slots) or "It has no scheduled time to come.")


def _state(row: dict[str, Any]) -> str:
    if row["problems"]:
        return "broken"
    if row["running"]:
        return "running"
    if row["enabled"]:
        return "enabled"
    return "disabled"


def _when(row: dict[str, Any]) -> str:
    stage = row["stage"] and f"{row['project']} {row['stage']}"
    events = row["events"] and "events"
    mail = row["on_mail"] and ("mail" if row["on_mail"] == "*" else f"mail ({row['on_mail']})")
    waiting = row["waiting_events"] and f"{row['waiting_events']:,} waiting"
    failed = row["failed_events"] and f"{row['failed_events']:,} failed"
    return ", ".join(filter(None, (stage or row["schedule_words"], events, mail, waiting, failed)))


def _remarks(row: dict[str, Any]) -> list[str]:
    problems = [f"error: {row['path']}: {problem}" for problem in row["problems"]]
    return problems + [f"warning: {row['name']}: {warning}" for warning in row["warnings"]]


def _summary(row: dict[str, Any]) -> str:
    upcoming = []
    if row["schedule_words"] and not row["stage"]:
        upcoming.append(f"When: {row['schedule_words']} ({row['timezone']})")
    if row["enabled"] and row["upcoming"]:
        times = (f"{datetime.fromisoformat(at):%a %Y-%m-%d %H:%M}" for at in row["upcoming"])
        upcoming.append(f"Next: {', '.join(times)}")
    if row.get("header") and row["header"]["deliver"]:
        upcoming.append(f"Its answer goes to {row['header']['notify'] or 'the owner'}.")
    if row["agent"]:
        upcoming.append(f"Agent: {' '.join(row['agent'].values())}")
    if row["events"]:
        counts = f"{row['waiting_events']:,} waiting, {row['failed_events']:,} failed"
        command = "events" if row["waiting_events"] or row["failed_events"] else "hook"
        upcoming.append(f"Events: {counts}. See: enso job {command} {row['name']}")
    return "\n".join([f"{row['name']} ({_state(row)}): {row['path']}", *upcoming, *_remarks(row)])
