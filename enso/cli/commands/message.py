from pathlib import Path
from typing import Any

import click

from enso.cli.kit import PATH, TEXT, Group, call, report, report_rows
from enso.core.text import one_line, to_the_minute

to_option = click.option(
    "--to", metavar="PLACE", help="PLATFORM:ID, as in the example, or terminal:default."
)
key_option = click.option(
    "--action-key", metavar="KEY", help="Send at most once under this key, whatever is retried."
)


@click.group(cls=Group)
def message() -> None:
    """Send to a chat outside a reply, and see what Enso has sent.

    Example: enso message send "The backup is done"
    """


@message.command()
@click.argument("text", type=TEXT)
@to_option
@key_option
def send(text: str, to: str | None, action_key: str | None) -> None:
    """Send Markdown text; `-` reads it from stdin.

    Without --to it goes to the beat's or job's place, else the turn's own chat, else `notify`.

    Example: enso message send "The backup is done" --to telegram:123456
    """
    report_sent(call("outbox.send", text=text, to=to, action_key=action_key))


@message.command()
@click.argument("file", type=PATH)
@click.argument("caption", type=TEXT, required=False)
@to_option
@key_option
def attach(file: str, caption: str | None, to: str | None, action_key: str | None) -> None:
    """Send a file, with an optional caption.

    Example: enso message attach drafts/report.pdf "The report"
    """
    report_sent(call("outbox.attach", file=file, caption=caption, to=to, action_key=action_key))


@message.command("list")
@click.option("-n", "--limit", type=click.IntRange(1), help="How many.  [default: 20]")
@click.option("--state", type=click.Choice(["queued", "delivered", "parked", "dropped"]))
@to_option
def list_messages(limit: int | None, state: str | None, to: str | None) -> None:
    """List the latest messages, newest first, and every parked one.

    Example: enso message list --state parked
    """
    report_rows(
        call("outbox.list", limit=limit, state=state, to=to),
        {
            "Id": "id",
            "When": lambda row: to_the_minute(row["created_at"]),
            "To": "place",
            "From": "source",
            "State": lambda row: ": ".join(filter(None, (row["state"], row["error"]))),
            "Text": _summary,
        },
        "No messages.",
    )


@message.command()
@click.argument("id", type=click.IntRange(1, 1 << 62), metavar="ID")
def retry(id: int) -> None:
    """Queue a parked message again, from the part that was refused.

    Example: enso message retry 12
    """
    report_sent(call("outbox.retry", id=id))


@message.command()
@click.argument("id", type=click.IntRange(1, 1 << 62), metavar="ID")
def drop(id: int) -> None:
    """Give up on a parked or waiting message.

    Example: enso message drop 12
    """
    report(call("outbox.drop", id=id), f"Message {id} will not be sent.")


def report_sent(sent: dict[str, Any]) -> None:
    lines = ["That key was used before, so nothing new was queued."] if sent["repeated"] else []
    if sent["waiting"]:
        lines.append(f"Message {sent['id']} to {sent['to']} is waiting. {sent['waiting']}")
    else:
        lines.append(f"Message {sent['id']} was delivered to {sent['to']}.")
    report(sent, "\n".join(lines))


def _summary(row: dict[str, Any]) -> str:
    text: str = row["text"]
    if row["file"]:
        text = f"({Path(row['file']).name}) {text}"
    return one_line(text, 80)
