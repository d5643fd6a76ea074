"""What commands share: calling an operation, reading text, and printing for people or programs.

This and every command module import only click at the top, so that the CLI starts quickly.
"""

import json
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

import click

from enso.core.errors import MAX_INPUT, EnsoError, check_size
from enso.core.files import decode, read_text
from enso.core.text import one_line, printable
from enso.service.door import call as call

Command = Callable[..., None]


def _remember_json(ctx: click.Context, _: click.Parameter, value: bool) -> None:
    ctx.meta["json"] = value


json_option = click.option(
    "--json",
    is_flag=True,
    is_eager=True,
    expose_value=False,
    callback=_remember_json,
    help="Print one JSON value.",
)


class _Subcommand(click.Command):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        json_option(self)


class Group(click.Group):
    """A group in which every command takes --json."""

    command_class = _Subcommand


def options(*each: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """Several options as one decorator, for commands that share them."""

    def apply(command: Command) -> Command:
        for option in reversed(each):
            command = option(command)
        return command

    return apply


def wants_json() -> bool:
    return bool(click.get_current_context().meta.get("json"))


def read_stdin() -> str:
    data = sys.stdin.buffer.read(MAX_INPUT + 1)
    size = len(data)
    while MAX_INPUT < size < 64 * MAX_INPUT and (more := sys.stdin.buffer.read(MAX_INPUT)):
        size += len(more)  # Only to name the size in the refusal.
    check_size("The input", size)
    return decode(data, "The input")


def TEXT(value: str) -> str:
    """A text argument: itself, or stdin for `-`."""
    if value == "-":
        return read_stdin().removesuffix("\n")
    return value


class PathType(click.ParamType):  # type: ignore[type-arg]
    """The one type of every path argument, so that no command can forget the guard.

    `access` is what the command does with the path in its own process, and an agent needs consent
    for that outside its own folders. Without it the path only goes to an operation, which
    declares the same in its effect. The value is absolute, as the service works elsewhere.
    """

    name = "path"

    def __init__(self, access: str | None = None) -> None:
        self.access = access

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        if value == "-" and self.access:
            return value
        path = os.path.abspath(os.path.expanduser(value))
        if self.access and not (ctx and ctx.resilient_parsing):
            call("authority.use_path", path=path, access=self.access)
        return path


class _FileText(PathType):
    """A file argument, as its contents; `-` is stdin."""

    name = "file"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        path = super().convert(value, param, ctx)
        if path == "-":
            return read_stdin()
        return read_text(Path(path))


PATH = PathType()
INPUT_PATH = PathType("read")
OUTPUT_PATH = PathType("write")
FILE_TEXT = _FileText("read")


def require_consent(action: str) -> None:
    """For a command that acts in its own process, where no operation would ask for an agent."""
    call("authority.run_command", action=action)


def echo(text: str = "", *, err: bool = False) -> None:
    """Print a line. Commands print through this, so that no text can drive the terminal."""
    click.echo(printable(text), err=err)


def _echo_json(value: object, indent: int | None = None) -> None:
    """Print a value exactly. `json` escapes most control characters, and this escapes the rest."""
    text = json.dumps(value, indent=indent, ensure_ascii=False)
    click.echo(re.sub("[\x7f-\x9f]", lambda found: f"\\u{ord(found[0]):04x}", text))


def report(result: object, human: str | Callable[[], str], *, ok: bool = True) -> None:
    """Print the result as JSON or as `human`, and exit 1 unless `ok`."""
    if wants_json():
        _echo_json(result, indent=2)
    elif text := human if isinstance(human, str) else human():
        echo(text)
    if not ok:
        raise click.exceptions.Exit(1)


def report_rows(
    rows: Sequence[Mapping[str, Any]],
    columns: Mapping[str, str | Callable[[Any], object]],
    empty: str,
) -> None:
    """Print a list: a JSON array, or a table. `columns` maps headings to keys or functions."""
    if wants_json() or not rows:
        return report(rows, empty)
    import shutil

    from enso.cli.columns import lay_out

    table = [[_cell(heading) for heading in columns]]
    for row in rows:
        values = (row[pick] if isinstance(pick, str) else pick(row) for pick in columns.values())
        table.append([_cell(value) for value in values])
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else None
    return echo("\n".join(lay_out(table, width)))


def _cell(value: object) -> str:
    if value is None:
        return ""
    return one_line(str(value), 400)


def report_findings(result: Mapping[str, Any], clean: str) -> None:
    """Print a `Report`, and exit 1 if it holds an error."""
    errors = [each["message"] for each in result["findings"] if each["level"] == "error"]
    whole = dict(result)
    if errors:
        whole["error"] = "; ".join(errors)
    lines = []
    for each in result["findings"]:
        lines.append(f"{each['level']}: {each['area']}: {each['message']}")
        if each["fix"]:
            lines.append(f"  {each['fix']}")
    report(whole, "\n".join(lines if errors else [*lines, clean]), ok=not errors)


def fail(error: EnsoError) -> NoReturn:
    if wants_json():
        _echo_json({"ok": False, "error": str(error)})
    else:
        echo(f"Error: {error.message}\n{error.hint}".strip(), err=True)
    raise click.exceptions.Exit(1)
