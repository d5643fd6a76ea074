from typing import Any

import click

from enso.cli.kit import Group, report
from enso.cli.outside import call_outside


@click.group(cls=Group)
def service() -> None:
    """Keep Enso running as a systemd user unit or a launchd agent.

    Example: enso service install
    """


@service.command()
@click.option("--start/--no-start", default=True, help="Start it now, not just at each login.")
@click.option("--force", is_flag=True, help="Replace a unit that serves another home.")
@click.option("--linger", is_flag=True, help="On Linux, also keep it running after you log out.")
def install(start: bool, force: bool, linger: bool) -> None:
    """Write the unit with this shell's PATH, enable it and start it.

    Example: enso service install
    """
    _show(call_outside("upkeep.units.install", start=start, force=force, linger=linger))


@service.command()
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
def start() -> None:
    """Start the service and wait until it is ready.

    Example: enso service start
    """
    _show(call_outside("upkeep.units.start"))


@service.command()
def stop() -> None:
    """Stop the service until the next start or login.

    Example: enso service stop
    """
    _show(call_outside("upkeep.units.stop"))


@service.command()
def restart() -> None:
    """Restart the service. Asked from a turn, it waits for the turn to end.

    Example: enso service restart
    """
    _show(call_outside("upkeep.units.restart"))


@service.command()
def status() -> None:
    """Say whether the unit is installed and running. Exits 1 if it keeps failing.

    Example: enso service status
    """
    _show(call_outside("upkeep.units.status"))


def _show(unit: dict[str, Any]) -> None:
    if not unit["installed"]:
        line = f"No {unit['manager']} unit is installed for this home."
    elif unit["problem"]:
        line = f"{unit['path']} is installed, but {unit['problem']}"
        unit = unit | {"error": line}
    elif unit["active"]:
        line = f"{unit['path']} is installed and running (pid {unit['pid']})."
    else:
        line = f"{unit['path']} is installed and not running."
    report(unit, "\n".join([line, *unit["notes"]]), ok=unit["ok"])
