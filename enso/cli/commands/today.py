import click

from enso.cli.kit import call, json_option, report


@click.command()
@json_option
def today() -> None:
    """Show your events, what needs you, what ran, what comes next and what was spent.

    Example: enso today
    """
    shown = call("today.show")
    report(shown["today"], shown["text"])
