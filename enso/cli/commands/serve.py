import os
import sys

import click

from enso.home.paths import Home


@click.command()
@click.option("--debug", is_flag=True, help="Log in detail.")
def serve(debug: bool) -> None:
    """Run the service in the foreground.

    Example: enso serve --debug
    """
    from enso.service import run

    env = dict(os.environ)  # Without the secrets, so that a restart reads them afresh.
    if run.serve(Home.locate(), debug=debug, echo=debug or sys.stderr.isatty()):
        flags = ["--debug"] if debug else []
        os.execve(sys.executable, [sys.executable, "-I", "-m", "enso", "serve", *flags], env)
