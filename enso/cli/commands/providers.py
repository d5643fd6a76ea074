import click

from enso.cli.kit import call, json_option, report_rows


@click.command()
@json_option
def providers() -> None:
    """List the agent CLIs, and which are installed and configured.

    Example: enso providers
    """
    report_rows(
        call("providers.list"),
        {
            "Provider": "name",
            "CLI": "title",
            "Found at": lambda row: row["path"] or "not installed",
            "Configured": lambda row: "yes" if row["configured"] else "no",
            "Models": lambda row: ", ".join(row["models"]),
        },
        "",
    )
