"""How the servers' tools are offered. Every request pays for them, so many are only named."""

import json
import re
from collections.abc import Container, Sequence
from typing import Any

from attrs import Factory, field, frozen

from enso.core.documents import about, schema_of
from enso.core.files import sha256
from enso.core.text import one_line
from enso.servers.model import Json, Server, ServerTool
from enso.servers.store import tool_of

DETAILS = "server_tools"
CALL = "server_call"
MAX_IN_FULL = 8
MAX_DEFINITIONS = 8000  # Characters of the tools that are offered in full.
MAX_NAMES = 1600  # Characters. CLIs cut a longer description short.
MAX_NAME = 50  # A CLI adds its own prefix, and models take 64 characters.


@frozen
class Details:
    server: str
    tools: list[str] = field(factory=list, metadata=about("Leave out for a line about each."))


@frozen
class Call:
    tool: str = field(metadata=about("SERVER.TOOL"))
    args: dict[str, Any] = Factory(dict)


def aliases(servers: Sequence[Server], taken: Container[str]) -> dict[str, str]:
    """The tools' SERVER.TOOL names, by names that every model accepts."""
    found: dict[str, str] = {}
    for name in (f"{server.name}.{tool.name}" for server in servers for tool in server.offered):
        alias = re.sub(r"[^A-Za-z0-9]+", "_", name)
        if len(alias) > MAX_NAME or alias in taken or alias in (*found, DETAILS, CALL):
            alias = f"{alias[: MAX_NAME - 7]}_{sha256(name)[:6]}"
        found[alias] = name
    return found


def offers(servers: Sequence[Server], taken: Container[str]) -> list[Json]:
    """The tools as MCP describes them."""
    tools = [tool for server in servers for tool in server.offered]
    in_full = list(map(_describe, aliases(servers, taken), tools))
    if len(in_full) <= MAX_IN_FULL and len(json.dumps(in_full)) <= MAX_DEFINITIONS:
        return in_full
    names = "\n".join(_names(server, MAX_NAMES // len(servers)) for server in servers)
    look = f"Get the details of tools before using them with {CALL}. The servers' tools:\n{names}"
    use = f"Use one of the tools that {DETAILS} names."
    return [
        _describe(DETAILS, ServerTool(DETAILS, "", look, schema_of(Details), reads=True)),
        _describe(CALL, ServerTool(CALL, "", use, schema_of(Call), reads=False)),
    ]


def details(server: Server, names: Sequence[str]) -> Json:
    if names:
        tools = [tool_of(server, name.removeprefix(f"{server.name}.")) for name in names]
        return {"tools": [_describe(f"{server.name}.{tool.name}", tool) for tool in tools]}
    lines = {f"{server.name}.{x.name}": one_line(x.description, 120) for x in server.offered}
    return {"instructions": server.instructions, "tools": lines}


def _names(server: Server, limit: int) -> str:
    return f"{server.name}: {one_line(', '.join(x.name for x in server.offered), max(limit, 20))}"


def _describe(name: str, tool: ServerTool) -> Json:
    return {
        "name": name,
        "description": tool.description,
        "inputSchema": tool.schema,
        "annotations": {"readOnlyHint": tool.reads},
    }
