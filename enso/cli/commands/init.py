import click

from enso.cli.kit import call, json_option, report


@click.command()
@json_option
def init() -> None:
    """Prepare the home. Asks nothing and overwrites nothing.

    Example: enso init
    """
    result = call("settings.init")
    if result["created"]:
        done = "Prepared"
    else:
        done = "Nothing was missing from"
    if result["configured"]:
        after = ""
    else:
        after = "\nNext: enso chat, or enso setup to connect a chat app."
    report(result, f"{done} {result['home']}.{after}")
