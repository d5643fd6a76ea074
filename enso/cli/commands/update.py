from typing import Any

import click

from enso.cli.kit import PATH, Group, call, echo, report, wants_json
from enso.cli.outside import call_outside
from enso.home.paths import Home

_STEPS = {
    "staged": "Built and checked the new release.",
    "closed": "Paused new work; waiting for what is running.",
    "drained": "Nothing is running.",
    "snapshot": "Saved the database and settings.",
    "switched": "Switched releases; migrating and trying it out.",
    "verified": "It starts.",
}
_bin_dir = click.option(
    "--bin-dir", type=PATH, default="~/.local/bin", help="The launcher's folder."
)


def FEED(value: str) -> str:
    if "://" in value:
        return value
    return PATH.convert(value, None, None)


@click.group(cls=Group)
def update() -> None:
    """Install Enso from a clone or a release feed, and update it safely.

    Example: enso update check
    """


@update.command()
@click.argument("feed", type=FEED)
@_bin_dir
@click.option("--web/--no-web", default=True, help="With the web viewer's libraries.")
def install(feed: str, bin_dir: str, web: bool) -> None:
    """Install from FEED: a clone, or a directory or https:// address with a manifest.json.

    A home that has data is updated, with a snapshot and a rollback. `make install` runs this.

    Example: enso update install dist
    """
    extras = ["web"] if web else []
    _conclude(
        call_outside("upkeep.updates.install", _progress, feed=feed, bin_dir=bin_dir, extras=extras)
    )


@update.command()
@_bin_dir
def uninstall(bin_dir: str) -> None:
    """Stop Enso, and remove its units, its launcher and its releases. The home is kept.

    Example: enso update uninstall
    """
    from enso.web import process

    gone = call_outside("upkeep.updates.uninstall", bin_dir=bin_dir)
    process.stop(Home.locate())  # A viewer that was started by hand.
    lines = [*(f"Removed {path}" for path in gone["removed"]), *gone["notes"]]
    if gone["home"]:
        lines.append(f"Your home is kept, with its settings, secrets and history: {gone['home']}")
    report(gone, "\n".join(lines))


@update.command()
@click.option("--feed", type=FEED, metavar="FEED", help="Ask this feed, not the saved one.")
@click.option("--announce", is_flag=True, help="Also say so in chat, once for each release.")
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
        report(found, "There is no feed to ask. To upgrade a clone: git pull && make install")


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
def apply(feed: str | None, wait: int) -> None:
    """Update to the feed's release, or change nothing.

    Inside a turn it returns at once; the outcome is sent to that chat.

    Example: enso update apply --wait 120
    """
    _conclude(call_outside("upkeep.updates.apply", _progress, feed=feed, patience=wait))


@update.command()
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
def recover() -> None:
    """End an interrupted update, on the old release or the new, and admit work again.

    Example: enso update recover
    """
    _conclude(call_outside("upkeep.updates.recover"))


def _progress(step: str) -> None:
    if not wants_json():
        echo(_STEPS.get(step, step), err=True)


def _conclude(result: dict[str, Any]) -> None:
    if result["state"] == "running":
        result["summary"] += " It waits for this work to end, then reports in chat."
    error = {} if result["ok"] else {"error": result["summary"]}
    lines = [result["summary"], *result.get("notes", ())]
    report(result | error, "\n".join(lines), ok=result["ok"])
