import click

from enso.cli.kit import call, json_option, report, report_rows, wants_json


@click.command()
@json_option
def providers() -> None:
    """List the agent CLIs, and which are installed and configured.

    Example: enso providers
    """
    found = call("providers.list")
    if wants_json():
        return report({"providers": found}, "")
    return report_rows(
        found,
        {
            "Provider": "name",
            "CLI": "title",
            "Found at": lambda row: row["path"] or "not installed",
            "Configured": lambda row: "yes" if row["configured"] else "no",
            "Models": lambda row: ", ".join(row["models"]),
        },
        "",
    )
