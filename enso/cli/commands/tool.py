import json

import click

from enso.cli.kit import TEXT, Group, call, report, report_rows
from enso.core.errors import EnsoError


@click.group(cls=Group)
def tool() -> None:
    """Use the tools that agents get.

    Example: enso tool list
    """


@tool.command("list")
def list_tools() -> None:
    """List the tools. With --json, each has the schema of its arguments.

    Example: enso tool list --json
    """
    report_rows(call("tools.list"), {"Tool": "name", "Use": "description"}, "No tools.")


@tool.command("call")
@click.argument("name")
@click.option("--args", default="{}", metavar="JSON", help="The arguments, or - for stdin.")
@click.option("--principal", default="me", metavar="WORKSPACE", help="Act as this workspace.")
def call_tool(name: str, args: str, principal: str) -> None:
    """Call a tool, or a server's as SERVER.TOOL. A result or a refusal is always JSON.

    Example: enso tool call memory_search --args '{"query": "dentist"}'
    """
    click.get_current_context().meta["json"] = True
    try:
        arguments = json.loads(TEXT(args))
    except (ValueError, RecursionError) as error:
        raise EnsoError(f"--args is not JSON: {error}.") from None
    result = call("tools.call", name=name, args=arguments, principal=principal)
    match result:
        case {"content": [text, *_], "isError": bool(failed)}:  # The text names its pictures.
            report(result | {"content": [text]}, "", ok=not failed)
        case _:
            report(result, "")
