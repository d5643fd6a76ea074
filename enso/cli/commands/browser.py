import os

import click

from enso.browser import DESKTOP_VARIABLES
from enso.cli.kit import Group, call, report, report_rows


@click.group(cls=Group)
def browser() -> None:
    """Keep private Chrome profiles: sign in once, and let an agent use them.

    Example: enso browser open personal https://example.com/login
    """


@browser.command("list")
def list_profiles() -> None:
    """List profiles, and whether each is open.

    Example: enso browser list
    """
    report_rows(
        call("browser.list"),
        {"Profile": "name", "State": "state", "Path": "path"},
        "No profiles yet. Make one: enso browser open personal",
    )


@browser.command("open")
@click.argument("profile")
@click.argument("url", required=False)
@click.option("--headless", is_flag=True, help="Show no window.")
def open_profile(profile: str, url: str | None, headless: bool) -> None:
    """Open a profile in Chrome, creating it if it is new.

    Example: enso browser open personal https://example.com/login
    """
    desktop = {name: os.environ[name] for name in DESKTOP_VARIABLES if name in os.environ}
    opened = call("browser.open", profile=profile, url=url, headless=headless, desktop=desktop)
    how = " without a window" if opened["headless"] else ""
    if how and not headless:
        why = " (signing in needs a screen, and none is here)"
    else:
        why = ""
    report(opened, f"{profile} is open{how}{why}. When you are done: enso browser close {profile}")


@browser.command()
@click.argument("profile")
def close(profile: str) -> None:
    """Close a profile's Chrome. Its sign-ins are kept.

    Example: enso browser close personal
    """
    report(call("browser.close", profile=profile), f"{profile} is closed.")


@browser.command(cls=click.Command)  # Its output is the server's, so it has no --json.
@click.argument("profile")
def mcp(profile: str) -> None:
    """Serve Playwright's browser tools for a profile, over MCP on stdio.

    Example: enso browser mcp personal
    """
    argv = call("browser.mcp", profile=profile)["argv"]
    os.execv(argv[0], argv)
