import click

from enso.cli.kit import call, json_option, report


@click.command()
@json_option
def init() -> None:
    """Prepare the home. Asks nothing and overwrites nothing.

    Example: enso init
    """
    result = call("service.settings.init")
    done = "Prepared" if result["created"] else "Nothing was missing from"
    after = (
        "" if result["configured"] else "\nNext: enso chat, or enso setup for Slack or Telegram."
    )
    report(result, f"{done} {result['home']}.{after}")
