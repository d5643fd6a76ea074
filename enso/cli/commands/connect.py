from typing import Any

import click

from enso.cli import first_run
from enso.cli.kit import TEXT, Group, call, report, report_rows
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


@click.group(cls=Group)
def connect() -> None:
    """Pair your chat account, as `enso setup` does in one go, or invite someone else.

    Example: enso connect start --transport telegram --bot-token -
    """


@connect.command()
@click.option("--transport", type=_PlatformName(), help="By default, the one the bot token is for.")
@click.option("--bot-token", type=TEXT, help="The token, or - for stdin.")
@click.option(
    "--app-token", type=TEXT, help="A second token, where the platform has one; - for stdin."
)
@click.option("--api-url", help="For a self-hosted or government API server.")
def start(transport: str | None, **keys: str | None) -> None:
    """Verify the tokens and wait ten minutes, in the background, for a one-time code.

    Tokens that are not given are taken from config.json.

    Example: enso connect start --transport telegram --bot-token -
    """
    show(call("connect.start", None, transport=transport, **keys))


@connect.command()
def status() -> None:
    """Show the four milestones and the next step.

    Example: enso connect status
    """
    show(call("connect.status"))


@connect.command()
def cancel() -> None:
    """Withdraw the code and forget the tokens.

    Example: enso connect cancel
    """
    show(call("connect.cancel"))


@connect.command()
@click.option("--workspace", default="default", help="The workspace to bind the chat to.")
def finish(workspace: str) -> None:
    """Save the pairing in config.json, and have the agent answer in the chat.

    Example: enso connect finish
    """
    require_agent(interactive=False)
    show(call("connect.finish", workspace=workspace))


@connect.command()
@click.option("--transport", type=_PlatformName(), help="Needed if several are set up.")
@click.option("--workspace", required=True, help="The guest's workspace. It may be a new one.")
@click.option("--hours", type=float, help="How long the code lasts; 48 by default.")
def invite(**given: object) -> None:
    """Make a one-use code and link that let another person in, as a guest.

    Example: enso connect invite --workspace family
    """
    invited = call("guests.invite", None, **given)
    lines = [
        f"Send your guest this link: {invited['link']}",
        f"In that chat with @{invited['bot']}, they press Start or send: {invited['code']}",
        f"It works once, until {invited['expires_at']}.",
    ]
    report(invited, "\n".join([*lines, "", *invited["warnings"]]))


@connect.command("list")
def list_people() -> None:
    """List the owners, the guests and the open invitations.

    Example: enso connect list
    """
    columns = {"Id": "id", "Role": "role", "Name": "name", "Workspace": "workspace"}
    report_rows(call("guests.list"), columns | {"Expires": "expires_at"}, "Nobody is paired yet.")


@connect.command()
@click.argument("id")
def revoke(id: str) -> None:
    """Shut a person out, or withdraw an invitation. Their workspace is kept.

    Example: enso connect revoke telegram:654321
    """
    person = call("guests.revoke", id=id)
    report(person, f"Revoked {person['id']}.")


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
