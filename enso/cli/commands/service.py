from typing import Any

import click

from enso.cli.kit import json_option, report
from enso.cli.outside import call_outside


@click.group()
def service() -> None:
    """Keep Enso running as a systemd user unit or a launchd agent.

    Example: enso service install
    """


@service.command()
@click.option("--start/--no-start", default=True, help="Start it now, not just at each login.")
@click.option("--force", is_flag=True, help="Replace a unit that serves another home.")
@json_option
def install(start: bool, force: bool) -> None:
    """Write the unit with this shell's PATH, enable it and start it.

    Example: enso service install
    """
    _show(call_outside("upkeep.units.install", start=start, force=force))


@service.command()
@json_option
def uninstall() -> None:
    """Stop the service and remove its unit. The home is kept.

    Example: enso service uninstall
    """
    unit = call_outside("upkeep.units.uninstall")
    if unit["installed"]:  # An agent asked, and the unit goes once its turn has ended.
        _show(unit)
    else:
        done = "Enso is no longer installed as a service. The home is kept."
        report(unit, "\n".join([done, *unit["notes"]]))


@service.command()
@json_option
def start() -> None:
    """Start the service and wait until it is ready.

    Example: enso service start
    """
    _show(call_outside("upkeep.units.start"))


@service.command()
@json_option
def stop() -> None:
    """Stop the service until the next start or login.

    Example: enso service stop
    """
    _show(call_outside("upkeep.units.stop"))


@service.command()
@json_option
def restart() -> None:
    """Restart the service. Asked from a turn, it waits for the turn to end.

    Example: enso service restart
    """
    _show(call_outside("upkeep.units.restart"))


@service.command()
@json_option
def status() -> None:
    """Say whether the unit is installed and running.

    Example: enso service status
    """
    _show(call_outside("upkeep.units.status"))


def _show(unit: dict[str, Any]) -> None:
    if unit["active"]:
        state = f"running (pid {unit['pid']})"
    else:
        state = "not running"
    line = f"{unit['path']} is installed and {state}."
    absent = f"No {unit['manager']} unit is installed for this home."
    report(unit, "\n".join([line if unit["installed"] else absent, *unit["notes"]]))
