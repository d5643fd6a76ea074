import click

from enso.cli.kit import PATH, json_option, report
from enso.cli.outside import call_outside


@click.command()
@click.argument("file", type=PATH)
@click.option("--force", is_flag=True, help="Replace FILE, once the new backup is complete.")
@json_option
def backup(file: str, force: bool) -> None:
    """Save the home as one private archive. Enso may be running.

    The archive holds your secrets, unencrypted.

    Example: enso backup ~/enso-backup.tar.gz
    """
    made = call_outside("upkeep.backup.create", file=file, force=force)
    line = f"Saved {made['entries']:,} entries to {made['file']} ({made['bytes']:,} bytes)."
    report(made, "\n".join([line, *made["notes"]]))
