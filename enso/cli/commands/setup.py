import time
from contextlib import suppress

import click

from enso.cli import first_run
from enso.cli.commands import calendar, mail
from enso.cli.commands.connect import require_agent, show
from enso.cli.kit import call, echo
from enso.cli.outside import call_outside
from enso.core.errors import EnsoError
from enso.home.paths import Home


@click.command()
@click.option("--api-url", help="For a self-hosted or government API server.")
def setup(api_url: str | None) -> None:
    """Choose an agent, connect a chat platform, and get a first answer there.

    Example: enso setup
    """
    from enso.transports.catalog import DEFAULT_PLATFORM, PLATFORMS

    call("settings.init")
    if Home.locate().config.exists():  # Otherwise choosing the agent says so.
        first_run.mention_sandbox_trouble()
    require_agent(interactive=True)
    first_run.offer_other_agents()
    _confirm_time_zone()
    places = click.Choice([*PLATFORMS, "terminal"], case_sensitive=False)
    where = click.prompt("Where will you talk to Enso?", type=places, default=DEFAULT_PLATFORM.name)
    if where == "terminal":
        from enso.cli.terminal import ask_once

        ask_once("default", "Hello! Without using any tool, say in two sentences what you can do.")
    else:
        _pair(where, api_url)
        echo("Paired. Asking the agent to say hello there ...")
        show(call("connect.finish") | {"next": "Its answer is in your chat."})
    if click.confirm("Install Enso as a service, so that it is always running?", default=True):
        _install_service()
    else:
        echo("Start it when you want it: enso serve")
    with suppress(click.Abort):  # All that setup needs is done by now.
        mail.offer()
        calendar.offer()


def _install_service() -> None:
    linger = False
    if call_outside("upkeep.units.status")["stops_at_logout"]:
        linger = click.confirm("Keep it running after you log out?", default=True)
    for note in call_outside("upkeep.units.install", linger=linger)["notes"]:
        echo(note)
    echo("Enso is running. See how it is: enso status")


def _confirm_time_zone() -> None:
    """A server's clock is often on UTC, and every schedule would then be hours off."""
    found = call("settings.zone")
    echo(f"The time zone is {found['name']}, where it is now {found['time']}.")
    while True:
        name = click.prompt("Your time zone", default=found["name"]).strip()
        if name == found["name"]:  # Left unset, it goes on following a machine that travels.
            return
        try:
            call("settings.set", path="timezone", value=name)
            break
        except EnsoError as error:
            echo(str(error), err=True)
    echo(f"It is now {call('settings.zone')['time']} in {name}.")


def _pair(platform: str, api_url: str | None) -> None:
    from enso.transports.catalog import PLATFORMS

    echo(PLATFORMS[platform].pairing_steps.format(home=Home.locate().root))
    names = PLATFORMS[platform].secrets
    while True:
        tokens = {n: click.prompt(n.replace("_", " ").capitalize(), hide_input=True) for n in names}
        try:
            progress = call("connect.start", None, transport=platform, api_url=api_url, **tokens)
            break
        except EnsoError as error:
            echo(str(error), err=True)
    echo(f"{progress['next']} Waiting ...")
    try:
        while (progress := call("connect.status"))["state"] == "waiting":
            time.sleep(0.5)
    finally:
        if progress["state"] != "paired":
            call("connect.cancel")
    if progress["state"] != "paired":
        raise EnsoError("The code expired or was cancelled.", hint="Run enso setup again.")
