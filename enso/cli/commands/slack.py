import json
from typing import Any

import click

from enso.cli.commands.message import key_option, report_sent
from enso.cli.kit import PATH, TEXT, Group, call, report
from enso.core.text import as_data, count, to_the_minute

thread_option = click.option("-t", "--thread", metavar="TS", help="Post in this thread.")


def _call(verb: str, /, **args: Any) -> Any:
    return call(f"slack.{verb}", **args)


@click.group(cls=Group)
def slack() -> None:
    """Read and write Slack as the bot. A CHANNEL is an id, '#name' or '@person'.

    Example: enso slack history '#general'
    """


@slack.command()
def manifest() -> None:
    """Print the manifest to create the Slack app from.

    Example: enso slack manifest
    """
    document = _call("manifest")
    report(document, json.dumps(document, indent=2))


@slack.command()
@click.argument("channel")
@click.argument("text", type=TEXT)
@thread_option
@key_option
def send(channel: str, text: str, thread: str | None, action_key: str | None) -> None:
    """Post Markdown text. With --json, `ts` names the message.

    Example: enso slack send '#general' "Deployed" --thread 1788497764.626909
    """
    sent = call("outbox.send", text=text, to=_place(channel, thread), action_key=action_key)
    report_sent(sent | {"ts": next(iter(sent["receipts"]), None)})


@slack.command()
@click.argument("channel")
@click.argument("file", type=PATH)
@click.argument("caption", type=TEXT, required=False)
@thread_option
@key_option
def upload(
    channel: str, file: str, caption: str | None, thread: str | None, action_key: str | None
) -> None:
    """Share a file.

    Example: enso slack upload '#general' drafts/report.pdf "The report"
    """
    to = _place(channel, thread)
    report_sent(call("outbox.attach", file=file, caption=caption, to=to, action_key=action_key))


@slack.command()
@click.argument("channel")
@click.argument("ts")
@click.argument("text", type=TEXT)
def edit(channel: str, ts: str, text: str) -> None:
    """Replace the text of one of the bot's messages.

    Example: enso slack edit C0123456789 1788497764.626909 "Deployed, and checked"
    """
    report(_call("edit", channel=_bare(channel), ts=ts, text=text), "Edited.")


@slack.command()
@click.argument("channel")
@click.argument("ts")
def delete(channel: str, ts: str) -> None:
    """Delete one of the bot's messages.

    Example: enso slack delete C0123456789 1788497764.626909
    """
    report(_call("delete", channel=_bare(channel), ts=ts), "Deleted.")


@slack.command()
@click.argument("channel")
@click.argument("ts")
@click.argument("emoji")
@click.option("--remove", is_flag=True, help="Take the reaction back.")
def react(channel: str, ts: str, emoji: str, remove: bool) -> None:
    """React to a message with an emoji's name.

    Example: enso slack react C0123456789 1788497764.626909 eyes
    """
    done = _call("react", channel=_bare(channel), ts=ts, emoji=emoji, remove=remove)
    report(done, "Removed." if remove else "Reacted.")


@slack.command()
@click.argument("channel")
@click.argument("ts")
@click.option("-n", "--limit", type=int, help="How many, from the root on.  [default: 200]")
def thread(channel: str, ts: str, limit: int | None) -> None:
    """Read a thread, given its root.

    Example: enso slack thread C0123456789 1788497764.626909
    """
    _report_messages(_call("thread", channel=_bare(channel), ts=ts, limit=limit))


@slack.command()
@click.argument("channel")
@click.option("-n", "--limit", type=int, help="How many of the latest.  [default: 20]")
@click.option("--since", metavar="WHEN", help="A span such as 12h or 7d, or a date.")
def history(channel: str, limit: int | None, since: str | None) -> None:
    """Read a channel's latest top-level messages, oldest first.

    Example: enso slack history '#general' --since 1d -n 50
    """
    _report_messages(_call("history", channel=_bare(channel), limit=limit, since=since))


@slack.command("lookup-user")
@click.argument("query")
def lookup_user(query: str) -> None:
    """Find people by id, or by all or part of a name.

    Example: enso slack lookup-user alex
    """
    _report_matches(_call("lookup_user", name=query))


@slack.command("lookup-channel")
@click.argument("query")
def lookup_channel(query: str) -> None:
    """Find channels by id, or by all or part of a name.

    Example: enso slack lookup-channel general
    """
    _report_matches(_call("lookup_channel", name=query))


@slack.command("open-dm")
@click.argument("user")
def open_dm(user: str) -> None:
    """Print the id of the bot's direct messages with a person.

    Example: enso slack open-dm U0123456789
    """
    opened = _call("open_dm", name=user)
    report(opened, opened["channel"])


@slack.command()
def refresh() -> None:
    """Fetch the directory of people and channels again.

    Example: enso slack refresh
    """
    counts = _call("refresh")
    report(
        counts,
        f"Cached {count(counts['users'], 'user')} and {count(counts['channels'], 'channel')}.",
    )


def _bare(channel: str) -> str:
    """A channel as a binding writes it, or a name without its sign, is understood too."""
    name = channel.removeprefix("slack:").removeprefix("dm:")
    if name.isupper() or name.startswith(("#", "@")):
        return name
    return f"#{name}"


def _place(channel: str, thread: str | None) -> str:
    return ":".join(filter(None, ("slack", _bare(channel), thread)))


def _report_matches(found: dict[str, Any]) -> None:
    lines = (f"{m['id']}  {', '.join([m['name'], *m['also']])}" for m in found["matches"])
    report(found, "\n".join(lines))


def _report_messages(transcript: dict[str, Any]) -> None:
    def entry(said: dict[str, Any]) -> str:
        if said["replies"]:
            replies = f"  ({said['replies']} in its thread)"
        else:
            replies = ""
        head = f"{said['ts']}  {to_the_minute(said['at'])}  {said['author']}{replies}"
        return f"{head}\n{as_data(said['text'])}"

    report(transcript, "\n".join(map(entry, transcript["messages"])) or "No messages.")
