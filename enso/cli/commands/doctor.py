import click

from enso.cli.kit import call, json_option, report_findings


@click.command()
@click.option("--quick", is_flag=True, help="Skip the integrity check and measuring the space.")
@json_option
def doctor(quick: bool) -> None:
    """Check everything, and say how to fix what is wrong. Changes nothing.

    Exits 1 if it finds an error.

    Example: enso doctor
    """
    report_findings(call("upkeep.doctor.run", quick=quick), "No errors.")
