import os
import stat
import sys
from functools import partial
from typing import TYPE_CHECKING

import click

from enso.cli.kit import Group, report, require_consent
from enso.cli.outside import call_outside, refuse_in_sandbox, was_started_by_enso
from enso.core.errors import EnsoError
from enso.home.paths import Home

if TYPE_CHECKING:
    from enso.web.process import Viewer

_WAY_IN = "For the address that lets you in, run this in your own terminal: enso web status"


@click.group(cls=Group)
def web() -> None:
    """Run the read-only viewer, which shows what Enso is doing and knows.

    Example: enso web start
    """


@web.command()
@click.option("--port", type=click.IntRange(0, 65535), help="Not web.port; 0 takes a free one.")
@click.option("--foreground", is_flag=True, help="Stay in this terminal until interrupted.")
def start(port: int | None, foreground: bool) -> None:
    """Start the viewer and print the address that lets you in.

    Example: enso web start --port 8788
    """
    from enso.web import process

    refuse_in_sandbox()
    home = Home.locate()
    process.check_ready(home)
    require_consent("Start the viewer")
    if foreground:
        from enso.web.server import serve

        # In the background and under a unit, what is printed goes to a log.
        is_read = sys.stdout.isatty() or stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
        serve(home, port, partial(_describe, is_logged=not is_read))
    else:
        _describe(process.start(home, port))


@web.command()
def stop() -> None:
    """Stop the viewer.

    Example: enso web stop
    """
    from enso.web import process

    refuse_in_sandbox()
    home = Home.locate()
    require_consent("Stop the viewer")
    stopped = process.find(home).running
    if stopped and call_outside("upkeep.units.status", unit="enso-web")["active"]:
        call_outside("upkeep.units.stop", unit="enso-web")  # Or the manager would start it again.
    process.stop(home)
    if stopped:
        said = "Stopped the viewer."
    else:
        said = "The viewer was not running."
    report({"ok": True, "running": False, "stopped": stopped}, said)


@web.command()
def status() -> None:
    """Say whether the viewer is running, and the address that lets you in.

    Example: enso web status
    """
    from enso.web import process

    refuse_in_sandbox()
    _describe(process.find(Home.locate()))


@web.command()
def install() -> None:
    """Install a user unit that starts the viewer now and at each login.

    Example: enso web install
    """
    from enso.web import process

    home = Home.locate()
    process.check_ready(home)
    # In this order, so that a viewer started by hand stays if there is no manager to replace it.
    unit = call_outside("upkeep.units.install", unit="enso-web", start=False)
    if not unit["active"]:
        process.stop(home)
    try:
        unit |= call_outside("upkeep.units.restart", unit="enso-web") | {"notes": unit["notes"]}
    except EnsoError:
        call_outside("upkeep.units.uninstall", unit="enso-web")  # Or it would restart for ever.
        raise
    report(unit, "\n".join([f"Installed {unit['path']}.", *unit["notes"], _WAY_IN]))


@web.command()
def uninstall() -> None:
    """Stop the viewer's user unit and remove it.

    Example: enso web uninstall
    """

    unit = call_outside("upkeep.units.uninstall", unit="enso-web")
    report(unit, "\n".join(["The viewer's unit is not installed now.", *unit["notes"]]))


def _describe(viewer: "Viewer", *, is_logged: bool = False) -> None:
    """Print where the viewer is. The key is for neither a log nor an agent."""
    hides_key = is_logged or was_started_by_enso()
    url = viewer.address if hides_key else viewer.url
    said = f"The viewer is running at {url} (pid {viewer.pid})."
    if not viewer.running:
        said = "The viewer is not running. Start it: enso web start"
    elif hides_key:
        said += f"\n{_WAY_IN}"
    report({"ok": True, "running": viewer.running, "pid": viewer.pid, "url": url}, said)
