from typing import Any

import click

from enso.cli.kit import PATH, call, echo, json_option, report, wants_json
from enso.cli.outside import call_outside

_STEPS = {
    "staged": "Built and checked the new release.",
    "closed": "Paused new work; waiting for what is running.",
    "drained": "Nothing is running.",
    "snapshot": "Saved the database and settings.",
    "switched": "Switched releases; migrating and trying it out.",
    "verified": "It starts.",
}


def FEED(value: str) -> str:
    if "://" in value:
        return value
    return PATH.convert(value, None, None)


@click.group()
def update() -> None:
    """Install Enso from a release feed, and update it safely.

    Example: enso update check
    """


@update.command()
@click.argument("feed", type=FEED)
@click.option("--bin-dir", type=PATH, default="~/.local/bin", help="Where the launcher goes.")
@click.option("--web/--no-web", default=True, help="With the web viewer's libraries.")
@json_option
def install(feed: str, bin_dir: str, web: bool) -> None:
    """Make a managed install from FEED, a directory or https:// address with a manifest.json.

    Example: enso update install dist
    """
    extras = ["web"] if web else []
    made = call_outside("upkeep.updates.install", feed=feed, bin_dir=bin_dir, extras=extras)
    line = f"Installed Enso {made['version']} as {made['launcher']}."
    report(made, "\n".join([line, *made["notes"]]))


@update.command()
@click.option("--feed", type=FEED, metavar="FEED", help="Ask this feed, not the saved one.")
@click.option("--announce", is_flag=True, help="Also say so in chat, once for each release.")
@json_option
def check(feed: str | None, announce: bool) -> None:
    """Say whether the feed has a newer release. Installs nothing.

    Example: enso update check
    """
    if announce:
        found = call("upkeep.updates.announce", feed=feed)
    else:
        found = call_outside("upkeep.updates.check", feed=feed)
    if found["available"]:
        line = f"Enso {found['latest']} is available; you have {found['version']}."
        report(found, f"{line} Install it: enso update apply")
    elif found["latest"]:
        report(found, f"Enso {found['version']} is up to date.")
    else:
        report(found, "There is no feed to ask. Choose one: enso update install FEED")


@update.command()
@click.option("--feed", type=FEED, metavar="FEED", help="Use this feed from now on.")
@click.option(
    "--wait",
    type=click.IntRange(0, 86_400),
    default=600,
    metavar="SECONDS",
    show_default=True,
    help="How long running work may take before the update is put off.",
)
@json_option
def apply(feed: str | None, wait: int) -> None:
    """Update to the feed's release, or change nothing.

    Inside a turn it returns at once; the outcome is sent to that chat.

    Example: enso update apply --wait 120
    """

    def progress(step: str) -> None:
        if not wants_json():
            echo(_STEPS.get(step, step), err=True)

    result = call_outside("upkeep.updates.apply", progress, feed=feed, patience=wait)
    if result["state"] == "running":
        result["summary"] += " It waits for this work to end, then reports in chat."
    _conclude(result)


@update.command()
@json_option
def status() -> None:
    """Show the installed release, its feed and how the last update went.

    Example: enso update status
    """
    found = call_outside("upkeep.updates.status")
    if found["managed"]:
        how = f"managed, from {found['feed']}"
    else:
        how = "not a managed install"
    if found["admitting"]:
        paused = ""
    else:
        paused = "\nNew work is paused."
    report(found | {"ok": True}, f"Enso {found['version']} ({how}).\n{found['summary']}{paused}")


@update.command()
@json_option
def recover() -> None:
    """End an interrupted update, on the old release or the new, and admit work again.

    Example: enso update recover
    """
    _conclude(call_outside("upkeep.updates.recover"))


def _conclude(result: dict[str, Any]) -> None:
    error = {} if result["ok"] else {"error": result["summary"]}
    report(result | error, result["summary"], ok=result["ok"])
