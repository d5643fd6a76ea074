import gc
import linecache
import os
import sys

import click

from enso.cli.outside import refuse_in_sandbox
from enso.home.paths import Home


@click.command()
@click.option("--debug", is_flag=True, help="Log in detail.")
@click.option("--trial", is_flag=True, hidden=True)
def serve(debug: bool, trial: bool) -> None:
    """Run the service in the foreground.

    Example: enso serve --debug
    """
    # Imports make objects that live for ever, so the collector need look at each only once. It
    # must look, since making a class with slots leaves a second one behind.
    usual = gc.get_threshold()
    gc.set_threshold(10_000, 1000, 1000)
    from enso.install.runtime import Runtime
    from enso.service import run

    refuse_in_sandbox()
    linecache.clearcache()  # attrs keeps a megabyte of the methods that it wrote there.
    gc.freeze()
    gc.set_threshold(*usual)
    home = Home.locate()
    if trial:
        from enso.service.trial import try_out

        return try_out(home)
    env = dict(os.environ)  # Without the secrets, so that a restart reads them afresh.
    if run.serve(home, debug=debug, echo=debug or sys.stderr.isatty()):
        argv = [*Runtime(home).command(), "serve", *(["--debug"] if debug else [])]
        os.execve(argv[0], argv, env)
    return None
