import os
import shlex

import click

from enso.cli.kit import call, echo


@click.command(context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False})
@click.argument("words", metavar="COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
def outside(words: tuple[str, ...]) -> None:
    """Run a command outside the sandbox, once the owner or a grant has allowed it.

    It has the owner's files, sign-ins and network, no input, and ten minutes.

    Example: enso outside git push origin main
    """
    command = words[0] if len(words) == 1 else shlex.join(words)
    done = call("authority.run_outside", command=command, cwd=os.getcwd())
    if done["stdout"]:
        echo(done["stdout"].removesuffix("\n"))
    if done["stderr"]:
        echo(done["stderr"].removesuffix("\n"), err=True)
    if done["timed_out"]:
        echo("It was stopped after ten minutes.", err=True)
    raise click.exceptions.Exit(done["exit_code"] % 256)
