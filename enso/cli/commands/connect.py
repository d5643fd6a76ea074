from typing import Any

import click

from enso.cli import first_run
from enso.cli.kit import TEXT, call, json_option, report
from enso.core.errors import EnsoError

_MILESTONES = {
    "home_prepared": "Home prepared",
    "chat_paired": "Chat paired",
    "config_valid": "Configuration valid",
    "provider_replied": "Provider replied in the chat",
}


class _PlatformName(click.Choice[str]):
    """The names are looked up when they are needed, so that `enso --help` starts quickly."""

    def __init__(self) -> None:
        self.case_sensitive = False

    @property
    def choices(self) -> tuple[str, ...]:  # type: ignore[override]
        from enso.transports.catalog import PLATFORMS

        return tuple(PLATFORMS)


@click.group()
def connect() -> None:
    """Pair your chat account, step by step. `enso setup` does it in one go.

    Example: enso connect start --transport telegram --bot-token -
    """


@connect.command()
@click.option("--transport", type=_PlatformName(), help="By default, the one the bot token is for.")
@click.option("--bot-token", type=TEXT, help="The token, or - for stdin.")
@click.option(
    "--app-token", type=TEXT, help="A second token, where the platform has one; - for stdin."
)
@click.option("--api-url", help="For a self-hosted or government API server.")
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
            "A chat platform needs a real agent.",
            hint="Install an agent CLI and sign in to it first. See which: enso providers",
        )


def show(progress: dict[str, Any]) -> None:
    reached = progress["milestones"]
    lines = [f"[{'x' if reached[key] else ' '}] {label}" for key, label in _MILESTONES.items()]
    report(progress, "\n".join([*lines, progress["next"]]))
