import json
from typing import Any

import click

from enso.cli.kit import FILE_TEXT, TEXT, call, json_option, report, report_rows
from enso.core.errors import Invalid
from enso.core.text import as_data

file_option = click.option(
    "--file", "text", type=FILE_TEXT, required=True, help="A JSON object; - reads stdin."
)
message_option = click.option("-m", "--message", type=TEXT, required=True, help="For its history.")
remark_option = click.option("-m", "--message", type=TEXT, help="For its history.")
_SHOWN = ("workspace", "notify", "at", "schedule", "on_mail", "timezone", "expires_at", "revision")


@click.group()
def heartbeat() -> None:
    """Manage beats: one action in the future, or a situation followed until it is settled.

    Example: enso heartbeat list
    """


@heartbeat.command()
@click.argument("text", type=TEXT)
@click.option("--at", metavar="INSTANT", help="Once, at an ISO 8601 time.")
@click.option("--schedule", metavar="CRON", help="Again and again, by five cron fields.")
@click.option("--timezone", metavar="ZONE", help="An IANA zone; by default the home's.")
@click.option("--to", metavar="PLACE", help="Where to send it; by default this chat, or notify.")
@json_option
def remind(**request: Any) -> None:
    """Send TEXT at a set time, with Done and Snooze buttons. It needs no model.

    Example: enso heartbeat remind "Call the bank" --at 2027-03-09T09:00
    """
    _report(call("beats.remind", **request))


@heartbeat.command()
@file_option
@json_option
def create(text: str) -> None:
    """Create a beat. One with a gate starts paused.

    The object needs title, instructions, completion and allowed_actions, with either at (an ISO
    time), schedule (cron) or on_mail (a search). A schedule needs gate_script, gate or llm_checks.

    Example: enso heartbeat create --file refund.json
    """
    definition = _object(text)
    if "on_event" in definition:  # The one name that `call` keeps for itself.
        raise Invalid("The beat", ["on_event: unknown key"])
    _report(call("beats.create", **definition))


@heartbeat.command()
@click.argument("ref")
@file_option
@click.option("--if-revision", type=int, help="Refuse if the beat has changed since this one.")
@json_option
def update(ref: str, text: str, if_revision: int | None) -> None:
    """Change the keys that the object names; null clears one.

    Example: enso heartbeat update HB-001 --file changes.json --if-revision 1
    """
    _report(call("beats.update", ref=ref, changes=_object(text), if_revision=if_revision))


@heartbeat.command("list")
@click.option("--all", is_flag=True, help="Closed beats too.")
@json_option
def list_beats(all: bool) -> None:
    """List the open beats.

    Example: enso heartbeat list --all
    """
    columns: dict[str, Any] = {"Beat": "ref", "State": "state", "Title": "title", "Next": _next}
    columns |= {"Last check": "last_check", "Problem": "problem"}
    report_rows(call("beats.list", all=all), columns, "No beats." if all else "No open beats.")


@heartbeat.command()
@click.argument("ref")
@json_option
def show(ref: str) -> None:
    """Show a beat with its pending evidence, its actions and its last runs.

    Example: enso heartbeat show HB-001
    """
    beat = call("beats.show", ref=ref)
    facts = {key: beat[key] for key in _SHOWN} | {
        "agent": " ".join(beat["agent"].values()),
        "gate": beat["gate"] and f"{beat['directory']}/{beat['gate']}",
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
@json_option
def history(**request: Any) -> None:
    """Show what has happened to a beat, oldest first. Quiet checks leave no trace here.

    Example: enso heartbeat history HB-001
    """
    events = call("beats.history", **request)
    report({"events": events}, "\n".join(map(_event, events)))


@heartbeat.command()
@click.argument("ref")
@json_option
def check(ref: str) -> None:
    """Try a beat's gate now. Records nothing and starts no agent.

    Example: enso heartbeat check HB-001
    """
    tried = call("beats.check", ref=ref)
    lines = (f"The gate's answer: {tried['check']}", tried["error"])
    outputs = (as_data(tried["stdout"]), as_data(tried["stderr"]))
    report(tried, "\n".join(filter(None, (*lines, *outputs))), ok=tried["ok"])


@heartbeat.command()
@click.argument("ref")
@remark_option
@json_option
def pause(**request: Any) -> None:
    """Stop checking a beat, and end its run if it has one.

    Example: enso heartbeat pause HB-001
    """
    _report(call("beats.pause", **request))


@heartbeat.command()
@click.argument("ref")
@remark_option
@json_option
def resume(**request: Any) -> None:
    """Start checking a paused beat.

    Example: enso heartbeat resume HB-001
    """
    _report(call("beats.resume", **request))


@heartbeat.command()
@click.argument("ref")
@message_option
@json_option
def cancel(**request: Any) -> None:
    """Close a beat that is no longer wanted.

    Example: enso heartbeat cancel HB-001 --message "The dinner is off"
    """
    _report(call("beats.cancel", **request))


@heartbeat.command()
@click.argument("ref")
@message_option
@json_option
def complete(**request: Any) -> None:
    """Close a beat as fulfilled.

    Example: enso heartbeat complete HB-001 --message "The refund arrived"
    """
    _report(call("beats.complete", **request))


@heartbeat.command()
@click.argument("ref")
@message_option
@click.option(
    "--followup-at", metavar="ISO", help="Wake the agent then, even if the gate is quiet."
)
@click.option("--checkpoint", type=TEXT, help="What later checks get as ENSO_BEAT_CHECKPOINT.")
@json_option
def wait(**request: Any) -> None:
    """Mark the pending evidence as handled, and keep the beat open.

    Example: enso heartbeat wait HB-001 --message "Approved, not yet paid" --checkpoint 1042
    """
    _report(call("beats.wait", **request))


@heartbeat.command()
@click.argument("ref")
@click.argument("text", type=TEXT, required=False)
@remark_option
@json_option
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
@json_option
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
@json_option
def action_result(**request: Any) -> None:
    """Record how an action went. Only one that failed can be tried again.

    Example: enso heartbeat action-result HB-001 email-shop --status succeeded
    """
    recorded = call("beats.action_result", **request)
    report(recorded, f"Recorded: {recorded['key']} {recorded['status']}.")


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


def _summary(beat: dict[str, Any]) -> str:
    lines = [f"{beat['ref']} is {beat['state']}: {beat['title']}"]
    upcoming = _next(beat)
    if upcoming:
        lines.append(f"Next: {upcoming}")
        if beat["reminder"]:
            lines.append(f"It goes to {beat['notify']}.")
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
