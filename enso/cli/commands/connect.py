from typing import Any

import click

from enso.cli import first_run
from enso.cli.kit import TEXT, call, json_option, report
from enso.core.errors import EnsoError

PLATFORM = click.Choice(["telegram", "slack"], case_sensitive=False)
_MILESTONES = {
    "home_prepared": "Home prepared",
    "chat_paired": "Chat paired",
    "config_valid": "Configuration valid",
    "provider_replied": "Provider replied in the chat",
}


@click.group()
def connect() -> None:
    """Pair your Slack or Telegram account, step by step. `enso setup` does it in one go.

    Example: enso connect start --transport telegram --bot-token -
    """


@connect.command()
@click.option("--transport", type=PLATFORM, help="By default, the one the bot token is for.")
@click.option("--bot-token", type=TEXT, help="The token, or - for stdin.")
@click.option("--app-token", type=TEXT, help="Slack's xapp- token, or - for stdin.")
@click.option("--api-url", help="For a self-hosted Bot API server or GovSlack.")
@json_option
def start(transport: str | None, **keys: str | None) -> None:
    """Verify the tokens and wait ten minutes, in the background, for a one-time code.

    Tokens that are not given are taken from config.json.

    Example: enso connect start --transport telegram --bot-token -
    """
    show(call("connect.start", None, transport=transport, **keys))


@connect.command()
@json_option
def status() -> None:
    """Show the four milestones and the next step.

    Example: enso connect status
    """
    show(call("connect.status"))


@connect.command()
@json_option
def cancel() -> None:
    """Withdraw the code and forget the tokens.

    Example: enso connect cancel
    """
    show(call("connect.cancel"))


@connect.command()
@click.option("--workspace", default="default", help="The workspace to bind the chat to.")
@json_option
def finish(workspace: str) -> None:
    """Save the pairing in config.json, and have the agent answer in the chat.

    Example: enso connect finish
    """
    require_agent(interactive=False)
    show(call("connect.finish", workspace=workspace))


def require_agent(*, interactive: bool) -> None:
    if not first_run.prepare(interactive=interactive):
        raise EnsoError(
            "Slack and Telegram need a real agent.",
            hint="Install and sign in to Claude Code, Codex, Grok, Antigravity or OpenCode first.",
        )


def show(progress: dict[str, Any]) -> None:
    reached = progress["milestones"]
    lines = [f"[{'x' if reached[key] else ' '}] {label}" for key, label in _MILESTONES.items()]
    report(progress, "\n".join([*lines, progress["next"]]))
