import click

from enso.cli.kit import PATH, call, json_option, report


@click.command()
@click.argument("file", type=PATH)
@json_option
def restore(file: str) -> None:
    """Restore a backup into ENSO_HOME, which must be empty or not exist yet.

    Example: enso restore ~/enso-backup.tar.gz
    """
    done = call("upkeep.backup.restore", file=file)
    line = f"Restored the backup of {done['created_at']} into {done['home']}."
    report(done, "\n".join([line, *done["notes"]]))
