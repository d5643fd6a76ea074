import click

from enso.cli.kit import call, json_option, report_findings
from enso.cli.outside import call_outside
from enso.core.errors import EnsoError
from enso.home.paths import Home


@click.command()
@click.option("--quick", is_flag=True, help="Skip the integrity check and measuring the space.")
@json_option
def doctor(quick: bool) -> None:
    """Check everything, and say how to fix what is wrong. Changes nothing.

    Exits 1 if it finds an error.

    Example: enso doctor
    """
    ask = call_outside if _is_service_outdated() else call
    report_findings(ask("upkeep.doctor.run", quick=quick), "No errors.")


def _is_service_outdated() -> bool:
    """Whether the service runs earlier code, which may not know to report that of itself."""
    from enso.install.runtime import Runtime

    try:
        return Runtime(Home.locate()).outdated_service() is not None
    except (EnsoError, OSError):
        return False  # The examination names the damaged record.
