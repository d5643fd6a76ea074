import os
import sys
from typing import Any

import click

from enso.cli.kit import Group, call, echo, report, report_rows, wants_json

_USES = {
    "unasked": "These say that they only read, and go ahead unasked",
    "asks": "These ask first",
    "changed": "These are new or have changed, and ask once",
}
editable_option = click.option(
    "--allow-editable", is_flag=True, help="Run it even from files that an agent can change."
)


@click.group(cls=Group, invoke_without_command=True)
@click.pass_context
def mcp(ctx: click.Context) -> None:
    """Add MCP servers for every agent. Alone, serve Enso's tools on stdin and stdout.

    Example: enso mcp list
    """
    if ctx.invoked_subcommand is None:
        from enso.tools.mcp import serve

        serve(sys.stdin.buffer, sys.stdout.buffer)


@mcp.command()
@click.argument("name")
@click.argument("command", nargs=-1)
@click.option("--url", help="The address of a server that runs elsewhere.")
@click.option("--browser", metavar="PROFILE", help="Serve Playwright's tools for this profile.")
@click.option("--secret", multiple=True, metavar="VAR", help="A secret variable, or a URL's token.")
@click.option("--env", multiple=True, metavar="VAR=VALUE", help="A variable that is no secret.")
@click.option("--workspace", multiple=True, help="Serve only this workspace. Repeatable.")
@click.option("--tool", multiple=True, help="Offer only this tool. Repeatable.")
@click.option("--timeout", type=int, metavar="SECONDS", help="How long a call may take.")
@click.option("--client-id", help="An OAuth client that you registered. --secret is its secret.")
@click.option("--issuer", metavar="URL", help="Where that client is registered.")
@editable_option
def add(
    command: tuple[str, ...],
    secret: tuple[str, ...],
    env: tuple[str, ...],
    workspace: tuple[str, ...],
    tool: tuple[str, ...],
    **given: Any,
) -> None:
    """Add a server, or replace the one of that name. Enso connects once to see its tools.

    Example: enso mcp add time -- uvx mcp-server-time
    """
    added = call(
        "servers.add",
        command=_as_found_here(command),
        secrets={name: _secret(name) for name in secret},
        variables=dict(each.partition("=")[::2] for each in env),
        workspaces=workspace,
        tools=tool,
        **given,
    )
    _report_server(added)


def _as_found_here(command: tuple[str, ...]) -> list[str]:
    """The command with full paths, since the service has another folder and another PATH."""
    import shutil

    words = [*(shutil.which(program) or program for program in command[:1]), *command[1:]]
    return [os.path.abspath(word) if _is_path(word) else word for word in words]


def _is_path(word: str) -> bool:
    return ("/" in word or "." in word) and os.path.exists(word)


def _secret(name: str) -> str:
    """Its value from here or from the person. Empty leaves it to secrets/*.env."""
    from enso.home.paths import Home
    from enso.home.secrets import read_secrets

    if os.environ.get(name):
        return os.environ[name]
    if not sys.stdin.isatty() or name in read_secrets(Home.locate())[0]:
        return ""
    return str(click.prompt(name, hide_input=True, err=True))


@mcp.command("list")
@click.argument("name", required=False)
def list_servers(name: str | None) -> None:
    """List the servers, or the tools of one.

    Example: enso mcp list
    """
    if name:
        return _report_server(call("servers.show", name=name))
    return report_rows(
        call("servers.list"),
        {
            "Server": "name",
            "Runs": "runs",
            "Tools": lambda row: len(row["tools"]),
            "Workspaces": lambda row: ", ".join(row["workspaces"]) or "all of yours",
        },
        "No servers yet. Add one: enso mcp add NAME -- COMMAND",
    )


@mcp.command("import")
@click.argument("name", required=False)
@editable_option
def import_server(name: str | None, allow_editable: bool) -> None:
    """List the servers of Claude Code, Codex and Claude Desktop, or add one of them.

    Example: enso mcp import
    """
    if name:
        return _report_server(call("servers.import", name=name, allow_editable=allow_editable))
    found = call("servers.find")
    columns = {"Server": "name", "From": "source", "Runs": "runs"}
    report_rows(found, columns, "They have no server that Enso lacks.")
    if found and not wants_json():
        echo("\nAdd one: enso mcp import NAME")
    return None


@mcp.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a server, with its secrets, its sign-in and its grants.

    Example: enso mcp remove time
    """
    call("servers.remove", name=name)
    report({"name": name}, f"{name} is removed.")


@mcp.command()
@click.argument("name")
@click.argument("address", required=False)
def login(name: str, address: str | None) -> None:
    """Begin signing in to a server, or finish with the address that the browser ended at.

    Example: enso mcp login notes
    """
    _report_server(call("servers.login", name=name, address=address))


def _report_server(server: dict[str, Any]) -> None:
    name = server["name"]
    if not server["link"]:
        return report(server, lambda: _describe(server))
    report(
        server,
        f"To sign in to {name}, open this link on any device:\n\n{server['link']}\n\n"
        "It ends at a page that does not load. Within 30 minutes, paste that page's address into "
        f"a chat with Enso, or run: enso mcp login {name} 'ADDRESS'",
    )
    return None


def _describe(server: dict[str, Any]) -> str:
    from enso.core.text import count

    lines = [f"{server['name']} has {count(len(server['tools']), 'tool')}."]
    for use, heading in _USES.items():
        if names := [tool["name"] for tool in server["tools"] if tool["use"] == use]:
            lines += ["", f"{heading}:", *(f"  {name}" for name in names)]
    return "\n".join(lines)
