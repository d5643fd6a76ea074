"""Choosing the agent of a new home."""

import json
from typing import Any

import click

from enso.cli.kit import call, echo
from enso.home.paths import Home


def prepare(*, interactive: bool) -> bool:
    """Make sure there is a home and, if any agent CLI is installed, a config.json.

    Returns whether there is one.
    """
    home = Home.locate()
    if home.config.exists():
        return True
    call("settings.init")
    installed = [provider for provider in call("providers.list") if provider["path"]]
    if not installed:
        _say("No agent CLI was found on the PATH, so the offline agent will answer.")
        home.offline.touch()
        return False
    provider = _choose(installed) if interactive else installed[0]
    agent = provider["suggested"]
    if interactive:
        agent["model"] = click.prompt("Model", default=agent["model"], err=True)
        agent["effort"] = click.prompt("Effort", default=agent["effort"], err=True)
    call("settings.begin", **agent)
    _say(f"Using {' '.join(agent.values())}; saved in {home.config}.")
    _say(f"{provider['title']} keeps its permission checks on: {provider['safe_means']}.")
    _say(
        "What it would ask about, it asks you in the conversation; with piped input, it is denied."
    )
    mention_sandbox_trouble()
    return True


def mention_sandbox_trouble() -> None:
    for finding in call("providers.check_sandbox"):
        if finding["level"] != "ok":
            _say(f"{finding['message']}. {finding['fix']}")


def offer_other_agents() -> None:
    """Offer to add each agent CLI that is installed but not in config.json."""
    for provider in call("providers.list"):
        if not provider["path"] or provider["configured"]:
            continue
        title = provider["title"]
        _say(f"{title} is installed too, and needs {provider['needs']}.")
        if click.confirm(f"Add {title}?", default=True, err=True):
            settings = json.dumps(provider["settings"])
            call("settings.set", path=f"providers.{provider['name']}", value=settings)
            _say(f"Added. To switch to it in a chat, send /model {provider['name']}")


def _choose(installed: list[dict[str, Any]]) -> dict[str, Any]:
    for provider in installed:
        _say(f"{provider['name']}: {provider['title']}, which needs {provider['needs']}.")
    by_name = {provider["name"]: provider for provider in installed}
    choices = click.Choice(list(by_name), case_sensitive=False)
    default = installed[0]["name"]
    return by_name[click.prompt("Which agent CLI?", type=choices, default=default, err=True)]


def _say(text: str) -> None:
    echo(text, err=True)
