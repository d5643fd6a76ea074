"""The `enso` command. Each subcommand's module is imported only when it is needed."""

import importlib
import os
import sys
from typing import Any

import click

from enso.cli.kit import fail
from enso.core.disk import explain
from enso.core.errors import EnsoError

_COMMANDS = os.path.join(os.path.dirname(__file__), "commands")


class _Lazy(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(
            name[:-3] for name in os.listdir(_COMMANDS) if not name.startswith(("_", "."))
        )

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = importlib.import_module(f"enso.cli.commands.{cmd_name}")
        command: click.Command = getattr(module, cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (
            click.ClickException,
            click.Abort,
            click.exceptions.Exit,
            BrokenPipeError,
            EOFError,
        ):
            raise
        except EnsoError as error:
            fail(error)
        except OSError as error:
            fail(explain(error))
        except Exception as error:
            if os.environ.get("ENSO_DEBUG"):
                raise
            from enso.core.redact import redact

            message = redact(f"Enso hit a bug ({error!r}).")
            fail(EnsoError(message, hint="Set ENSO_DEBUG=1 to see where."))


def _show_version(ctx: click.Context, _: click.Parameter, is_asked: bool) -> None:
    if is_asked and not ctx.resilient_parsing:
        from enso.home.version import version
        from enso.install.durable import sync_if_being_staged

        sync_if_being_staged()
        click.echo(f"enso {version()}")
        ctx.exit()


@click.group(cls=_Lazy, context_settings={"help_option_names": ["-h", "--help"]})
@click.option(
    "--version",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_show_version,
    help="Show the version and exit.",
)
def enso() -> None:
    """A personal AI assistant that drives your own agent CLI.

    Its files are in ENSO_HOME, by default ~/.enso.

    Example: enso chat "What can you do?"
    """


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    enso(prog_name="enso")
