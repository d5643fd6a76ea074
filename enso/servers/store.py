"""The servers, each a file in secrets/mcp/."""

import logging
from pathlib import Path

from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.engine import Env
from enso.home.accounts import Accounts
from enso.home.paths import Home
from enso.servers.model import Server, ServerTool

log = logging.getLogger(__name__)


def accounts(home: Home) -> Accounts[Server]:
    return Accounts(home, "mcp", Server)


def sign_ins(home: Home, name: str) -> Path:
    """The folder of a server's OAuth tokens."""
    return home.secrets / "mcp-sign-ins" / name


def save(home: Home, server: Server) -> None:
    accounts(home).save(server.name, server)


def find(home: Home, name: str) -> Server:
    if name not in accounts(home).names():
        raise EnsoError(f"There is no server named {name[:80]!r}.", hint="See: enso mcp list")
    return accounts(home).get(name)


def every(home: Home) -> list[Server]:
    """All the servers. A damaged file is passed over, so that it takes no other tool away."""
    servers = []
    for name in accounts(home).names():
        try:
            servers.append(accounts(home).get(name))
        except EnsoError as error:
            log.warning("%s", error)
    return servers


def for_caller(env: Env) -> list[Server]:
    return serving(env.home, env.config, env.caller.workspace)


def serving(home: Home, config: Config, workspace: str) -> list[Server]:
    """The servers that serve a workspace."""
    is_owners = not config.is_for_guests(workspace)
    return [
        server
        for server in every(home)
        if workspace in server.workspaces or (is_owners and not server.workspaces)
    ]


def tool_of(server: Server, name: str) -> ServerTool:
    for tool in server.offered:
        if tool.name == name:
            return tool
    names = ", ".join(tool.name for tool in server.offered)
    hint = f"Its tools: {names}." if names else f"See: enso mcp list {server.name}"
    raise EnsoError(f"{server.name} has no tool {name[:80]!r}.", hint=hint)
