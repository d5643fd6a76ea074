import time

import click

from enso.cli.commands.connect import require_agent, show
from enso.cli.kit import call
from enso.cli.outside import call_outside
from enso.core.errors import EnsoError
from enso.home.paths import Home

_STEPS = {
    "telegram": "In Telegram, send /newbot to @BotFather. It answers with a token.",
    "slack": (
        "At api.slack.com/apps, create an app from the manifest in {manifest}\n"
        "and install it to your workspace, which gives the bot token (xoxb-). Under Basic\n"
        "Information, add an app-level token (xapp-) with the scope connections:write."
    ),
}


@click.command()
@click.option("--api-url", help="For a self-hosted Bot API server or GovSlack.")
def setup(api_url: str | None) -> None:
    """Choose an agent, connect Slack or Telegram, and get a first answer there.

    Example: enso setup
    """
    call("service.settings.init")
    require_agent(interactive=True)
    places = click.Choice([*_STEPS, "terminal"], case_sensitive=False)
    where = click.prompt("Where will you talk to Enso?", type=places, default="telegram")
    if where == "terminal":
        from enso.cli.terminal import ask_once

        ask_once("default", "Hello! Without using any tool, say in two sentences what you can do.")
    else:
        _pair(where, api_url)
        click.echo("Paired. Asking the agent to say hello there ...")
        show(call("connect.finish") | {"next": "Its answer is in your chat."})
    if click.confirm("Install Enso as a service, so that it is always running?", default=True):
        for note in call_outside("upkeep.units.install")["notes"]:
            click.echo(note)
        click.echo("Enso is running. See how it is: enso status")
    else:
        click.echo("Start it when you want it: enso serve")


def _pair(platform: str, api_url: str | None) -> None:
    click.echo(_STEPS[platform].format(manifest=Home.locate().root / "slack/manifest.json"))
    names = ["bot_token", "app_token"] if platform == "slack" else ["bot_token"]
    while True:
        tokens = {n: click.prompt(n.replace("_", " ").capitalize(), hide_input=True) for n in names}
        try:
            progress = call("connect.start", None, transport=platform, api_url=api_url, **tokens)
            break
        except EnsoError as error:
            click.echo(str(error), err=True)
    click.echo(f"{progress['next']} Waiting ...")
    try:
        while (progress := call("connect.status"))["state"] == "waiting":
            time.sleep(0.5)
    finally:
        if progress["state"] != "paired":
            call("connect.cancel")
    if progress["state"] != "paired":
        raise EnsoError("The code expired or was cancelled.", hint="Run enso setup again.")
