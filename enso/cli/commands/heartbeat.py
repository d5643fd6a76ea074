import json
from datetime import datetime
from typing import Any

import click

from enso.cli.kit import FILE_TEXT, TEXT, Group, call, options, report, report_rows
from enso.core.errors import EnsoError, Invalid
from enso.core.text import as_data, one_line

message_option = click.option("-m", "--message", type=TEXT, required=True, help="For its history.")
remark_option = click.option("-m", "--message", type=TEXT, help="For its history.")
_SHOWN = ("workspace", "notify", "at", "schedule", "on_mail", "timezone", "expires_at", "revision")
_CLEARABLE = (
    "at",
    "repeat",
    "schedule",
    "timezone",
    "watch",
    "on_mail",
    "expires_at",
    "followup_at",
)


timing_options = options(
    click.option(
        "--at", metavar="TIME", help='Like "tomorrow 9am", "in 2 hours" or 2027-03-09T09:00.'
    ),
    click.option(
        "--repeat",
        metavar="RULE",
        help="'every 15 minutes', daily, weekdays, weekly, monthly, yearly or an iCalendar "
        "rule such as 'FREQ=WEEKLY;INTERVAL=2', counted from --at.",
    ),
    click.option("--schedule", metavar="CRON", help="Five cron fields, instead of --at."),
    click.option("--timezone", metavar="ZONE", help="Pin it to an IANA zone, not the home's."),
    click.option("--to", metavar="PLACE", help="Where it goes; by default this chat, or notify."),
)


definition_options = options(
    click.option(
        "--text", "--instructions", "instructions", type=TEXT, help="What it sends or does."
    ),
    timing_options,
    click.option(
        "--watch", metavar="COMMAND", help="Wake when its output changes; by default hourly."
    ),
    click.option("--on-mail", metavar="SEARCH", help="Wake for each new mail that matches."),
    click.option("--llm-checks", is_flag=True, default=None, help="Run the agent at every check."),
    click.option("--followup-at", metavar="TIME", help="Wake then, even if nothing is new."),
    click.option("--expires-at", "--until", metavar="TIME", help="When to give up."),
    click.option("--title", type=TEXT, help="A few words that name it."),
    click.option("--completion", type=TEXT, help="What must be true for it to be finished."),
    click.option(
        "--allowed-actions", type=TEXT, help="What it may do; by default, what it is told."
    ),
    click.option("--allow", metavar="RULE", multiple=True, help="A right for its runs, like web."),
    click.option("--file", type=FILE_TEXT, help="The keys as a JSON object; - reads stdin."),
)


@click.group(cls=Group)
def heartbeat() -> None:
    """Manage beats: one action in the future, or a situation followed until it is settled.

    Example: enso heartbeat list
    """


@heartbeat.command()
@click.argument("text", type=TEXT)
@timing_options
def remind(**request: Any) -> None:
    """Send TEXT at a set time, with Done and Snooze buttons. It needs no model.

    Example: enso heartbeat remind "Put the bins out" --at "Tuesday 7pm" --repeat weekly
    """
    _report(call("beats.remind", **request))


@heartbeat.command()
@click.argument("text", metavar="[INSTRUCTIONS]", type=TEXT, required=False)
@definition_options
def create(text: str | None, file: str | None, **flags: Any) -> None:
    """Have an agent follow INSTRUCTIONS at a time, when a command's output changes, or on mail.

    It sees nothing of this conversation. A --file needs title, instructions, completion and
    allowed_actions, and may also set agent, workspace, timeout or gate_script.

    Example: enso heartbeat create "Tell me when it has shipped" --watch "curl -fsS URL"
    """
    if text and flags["instructions"]:
        raise EnsoError("The instructions are given twice.", hint="For a name, use --title.")
    definition = _keys(file, flags | {"instructions": text or flags["instructions"]})
    if file is None:
        instructions = definition.get("instructions")
        if not instructions:
            raise EnsoError(
                "Say what it should do.", hint='Like: create "Do this" --at "Friday 9am"'
            )
        definition.setdefault("title", one_line(instructions, 60))
        definition.setdefault("completion", "The instructions are fulfilled, and the user knows.")
        definition.setdefault(
            "allowed_actions", "What the instructions say, and messaging the user."
        )
    if "on_event" in definition:  # The one name that `call` keeps for itself.
        raise Invalid("The beat", ["on_event: unknown key"])
    _report(call("beats.create", **definition))


@heartbeat.command()
@click.argument("ref")
@definition_options
@click.option("--if-revision", type=int, help="Refuse if the beat has changed since this one.")
def update(ref: str, file: str | None, if_revision: int | None, **flags: Any) -> None:
    """Change a reminder, even one that has been sent, or a beat. The value none clears a setting.

    If it repeats, --at moves every time to come.

    Example: enso heartbeat update HB-001 --at "tomorrow 9am" --text "Call the bank"
    """
    changes = _keys(file, flags)
    if not changes:
        raise EnsoError("Say what to change.", hint='Like: --at "tomorrow 9am", or --text "..."')
    _report(call("beats.update", ref=ref, changes=changes, if_revision=if_revision))


@heartbeat.command("list")
@click.option("--all", is_flag=True, help="Closed beats too.")
def list_beats(all: bool) -> None:
    """List the open reminders and beats.

    Example: enso heartbeat list --all
    """
    columns: dict[str, Any] = {"Beat": "ref", "State": "state", "Title": "title", "Next": _next}
    columns |= {"Repeats": "schedule_words", "Last check": "last_check", "Problem": "problem"}
    report_rows(call("beats.list", all=all), columns, "No beats." if all else "No open beats.")


@heartbeat.command()
@click.argument("ref")
def show(ref: str) -> None:
    """Show a beat with its pending evidence, its actions and its last runs.

    Example: enso heartbeat show HB-001
    """
    beat = call("beats.show", ref=ref)
    facts = {key: beat[key] for key in _SHOWN} | {
        "agent": " ".join(beat["agent"].values()),
        "gate": beat["gate"] and f"{beat['directory']}/{beat['gate']}",
        "watch": beat["watch"],
        "last check": beat["last_check"] and f"{beat['last_check']} at {beat['last_check_at']}",
        "problem": beat["problem"],
    }
    texts = {
        "Instructions": beat["instructions"],
        "Finished when": beat["completion"],
        "Allowed actions": beat["allowed_actions"],
        "Checkpoint": beat["checkpoint"],
        "Pending evidence": "\n".join(event["message"] for event in beat["pending"]),
        "Actions": "\n".join(f"{each['key']}: {each['status']}" for each in beat["actions"]),
        "Runs": "\n".join(
            f"{run['started_at']} {run['status']} {run['error'] or run['output']}"
            for run in beat["runs"]
        ),
    }
    if beat["reminder"]:
        del facts["agent"]
        texts = {"Text": beat["instructions"]}
    lines = [_summary(beat), *(f"  {key}: {value}" for key, value in facts.items() if value)]
    lines += (f"\n{heading}:\n{as_data(text)}" for heading, text in texts.items() if text)
    report(beat, "\n".join(lines))


@heartbeat.command()
@click.argument("ref")
@click.option("--before", type=int, metavar="ID", help="Only events older than this one.")
@click.option("-n", "--limit", type=click.IntRange(1), help="How many; by default the last 100.")
def history(**request: Any) -> None:
    """Show what has happened to a beat, oldest first. Quiet checks leave no trace here.

    Example: enso heartbeat history HB-001
    """
    events = call("beats.history", **request)
    report({"events": events}, "\n".join(map(_event, events)))


@heartbeat.command()
@click.argument("ref")
def check(ref: str) -> None:
    """Try a beat's gate or watched command now. Records nothing and starts no agent.

    Example: enso heartbeat check HB-001
    """
    tried = call("beats.check", ref=ref)
    lines = (f"The gate's answer: {tried['check']}", tried["error"])
    outputs = (as_data(tried["stdout"]), as_data(tried["stderr"]))
    report(tried, "\n".join(filter(None, (*lines, *outputs))), ok=tried["ok"])


@heartbeat.command()
@click.argument("ref")
@remark_option
def pause(**request: Any) -> None:
    """Stop checking a beat, and end its run if it has one.

    Example: enso heartbeat pause HB-001
    """
    _report(call("beats.pause", **request))


@heartbeat.command()
@click.argument("ref")
@remark_option
def resume(**request: Any) -> None:
    """Start checking a paused beat.

    Example: enso heartbeat resume HB-001
    """
    _report(call("beats.resume", **request))


@heartbeat.command()
@click.argument("ref")
@remark_option
def cancel(**request: Any) -> None:
    """Close a reminder or beat that is no longer wanted.

    Example: enso heartbeat cancel HB-001
    """
    _report(call("beats.cancel", **request))


@heartbeat.command()
@click.argument("ref")
@message_option
def complete(**request: Any) -> None:
    """Close a beat as fulfilled.

    Example: enso heartbeat complete HB-001 --message "The refund arrived"
    """
    _report(call("beats.complete", **request))


@heartbeat.command()
@click.argument("ref")
@message_option
@click.option(
    "--followup-at", metavar="TIME", help="Wake the agent then, even if the gate is quiet."
)
@click.option("--checkpoint", type=TEXT, help="What later checks get as ENSO_BEAT_CHECKPOINT.")
def wait(**request: Any) -> None:
    """Mark the pending evidence as handled, and keep the beat open.

    Example: enso heartbeat wait HB-001 --message "Approved, not yet paid" --checkpoint 1042
    """
    _report(call("beats.wait", **request))


@heartbeat.command()
@click.argument("ref")
@click.argument("text", type=TEXT, required=False)
@remark_option
def note(ref: str, text: str | None, message: str | None) -> None:
    """Add a line to a beat's history, for its next run to see.

    Example: enso heartbeat note HB-001 "The shop promised it by Friday"
    """
    beat = call("beats.note", ref=ref, message=text or message)
    report(beat, f"Noted on {beat['ref']}.")


@heartbeat.command()
@click.argument("ref")
@click.argument("key")
@remark_option
def action(**request: Any) -> None:
    """Claim a key before an outside action. Fails if that action may have happened already.

    Example: enso heartbeat action HB-001 email-shop
    """
    claimed = call("beats.action", **request)
    report(claimed, f"Go ahead with {claimed['key']}, then record how it went with action-result.")


@heartbeat.command("action-result")
@click.argument("ref")
@click.argument("key")
@click.option(
    "--status",
    type=click.Choice(["succeeded", "failed", "uncertain"], case_sensitive=False),
    required=True,
)
@remark_option
def action_result(**request: Any) -> None:
    """Record how an action went. Only one that failed can be tried again.

    Example: enso heartbeat action-result HB-001 email-shop --status succeeded
    """
    recorded = call("beats.action_result", **request)
    report(recorded, f"Recorded: {recorded['key']} {recorded['status']}.")


def _keys(file: str | None, flags: dict[str, Any]) -> dict[str, Any]:
    """The keys of a definition that a file and the flags give."""
    keys = {} if file is None else _object(file)
    flags["notify"] = flags.pop("to")
    flags["allow"] = list(flags["allow"]) or None
    for key, value in flags.items():
        if key in _CLEARABLE and value in ("", "none"):
            keys[key] = None
        elif value is not None:
            keys[key] = [] if value == ["none"] else value
    return keys


def _object(text: str) -> dict[str, Any]:
    from enso.core.documents import parse_json  # Slow to import, and few commands need it.

    parsed = parse_json(text, "The beat")
    if not isinstance(parsed, dict):
        raise Invalid("The beat", [f"expected an object, got {json.dumps(parsed)[:60]}"])
    return parsed


def _next(beat: dict[str, Any]) -> str:
    instants = filter(None, (beat["next_at"], beat["followup_at"]))
    if beat["state"] == "active":
        return min(instants, default="")
    return ""


def _with_weekday(instant: str) -> str:
    return f"{datetime.fromisoformat(instant):%a} {instant}"


def _summary(beat: dict[str, Any]) -> str:
    lines = [f"{beat['ref']} is {beat['state']}: {beat['title']}"]
    next_time = _next(beat)
    if beat["schedule_words"] and not beat["closed_at"]:
        lines.append(f"It repeats {beat['schedule_words']}.")
    # A snooze, a follow-up or a time that is overdue comes before the schedule's own.
    times = dict.fromkeys(filter(None, (next_time, *beat["upcoming"])))
    if times and beat["state"] != "paused":
        lines.append(f"Next: {', '.join(map(_with_weekday, times))}")
    if not beat["closed_at"]:
        lines.append(f"It goes to {beat['notify']}.")
    if beat["followup_at"] and not beat["closed_at"]:
        lines.append(f"It wakes on {_with_weekday(beat['followup_at'])}, even if nothing is new.")
    if beat["expires_at"] and not beat["closed_at"]:
        lines.append(f"It gives up on {_with_weekday(beat['expires_at'])}.")
    if beat["baseline"] is not None and not beat["closed_at"]:
        lines.append(f"It waits for a change to:\n{as_data(beat['baseline'] or '(no output)')}")
    if beat["on_mail"] and beat["state"] == "active":
        lines.append(f"It waits for mail that matches: {beat['on_mail']}")
    if beat["state"] == "paused":
        if beat["gate"]:
            trial = f"enso heartbeat check {beat['ref']}, then "
        else:
            trial = ""
        lines.append(f"To start it: {trial}enso heartbeat resume {beat['ref']}")
    return "\n".join([*lines, *(f"warning: {each}" for each in beat["warnings"])])


def _report(beat: dict[str, Any]) -> None:
    report(beat, _summary(beat))


def _event(event: dict[str, Any]) -> str:
    head = f"{event['at']} {event['kind']} ({event['actor']}){', pending' * event['pending']}"
    return f"{head}\n{as_data(event['message'])}".rstrip()
