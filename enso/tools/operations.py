"""Listing and calling tools, for `enso tool` and `enso mcp` alike."""

import json
from typing import Any

from attrs import Factory, evolve, frozen

from enso.core.documents import schema_of, structure
from enso.core.errors import EnsoError
from enso.operations import ROUTINE, Caller, Env, operation
from enso.operations.registry import Operation, perform, tools
from enso.servers import offering, store

MAX_SCHEMA = 2000  # Characters. Every request pays for a schema, so a longer one is abridged.
_ABRIDGED = "First call it with no arguments, which returns all that it takes."


@frozen
class ListTools:
    abridged: bool = False


@frozen
class CallTool:
    name: str
    args: dict[str, Any] = Factory(dict)
    principal: str = "me"


@operation("tools.list", effect=ROUTINE, needs_db=False, for_guests=True)
async def list_tools(request: ListTools, env: Env) -> list[dict[str, object]]:
    """The tools on offer, as MCP describes them."""
    remembers = env.config.memory.enabled
    offered = [each for name, each in tools().items() if remembers or "memory_" not in name]
    described = [_describe(each, may_abridge=request.abridged) for each in offered]
    return [*described, *offering.offers(store.for_caller(env), tools())]


@operation("tools.call", effect=ROUTINE, for_guests=True)
async def call_tool(request: CallTool, env: Env) -> object:
    env = evolve(env, caller=_acting(request.principal, env))
    found = tools().get(request.name)
    if found is None:
        return await _call_a_servers(request.name, request.args, env)
    if not request.args and _is_long(schema_of(found.request)):
        return _describe(found, may_abridge=False)
    return await perform(found.name, _without_nulls(request.args), env)


async def _call_a_servers(name: str, args: dict[str, Any], env: Env) -> object:
    from enso.servers import calling

    if name == offering.DETAILS:
        wanted = structure(_without_nulls(args), offering.Details, "The request")
        return offering.details(calling.served(wanted.server, env), wanted.tools)
    if name == offering.CALL:
        call = structure(_without_nulls(args), offering.Call, "The request")
        name = call.tool
        args = call.args
    name = offering.aliases(store.for_caller(env), tools()).get(name, name)
    if "." not in name:
        hint = f"The tools: {', '.join(tools())}, and a server's as SERVER.TOOL."
        raise EnsoError(f"There is no tool {name[:80]!r}.", hint=hint)
    return await calling.call(name, args, env)


def _without_nulls(args: dict[str, Any]) -> dict[str, Any]:
    """Models send null for a parameter that they mean to leave out."""
    return {name: value for name, value in args.items() if value is not None}


def _acting(principal: str, env: Env) -> Caller:
    caller = env.caller
    if principal in ("me", caller.workspace):
        return caller
    if not caller.is_operator:
        raise EnsoError(
            f"A turn or run in {caller.workspace} cannot act as {principal[:80]!r}.",
            hint="Leave out --principal.",
        )
    return Caller(caller.variables | {"ENSO_WORKSPACE": principal})


def _describe(offered: Operation, *, may_abridge: bool) -> dict[str, object]:
    assert offered.tool is not None
    description = offered.tool.description
    schema = schema_of(offered.request)
    if may_abridge and _is_long(schema):
        description = f"{description} {_ABRIDGED}"
        required = {name: schema["properties"][name] for name in schema["required"]}
        schema = {"type": "object", "properties": required, "additionalProperties": True}
    return {
        "name": offered.tool.name,
        "description": description,
        "inputSchema": schema,
        "annotations": {"readOnlyHint": offered.tool.read_only},
    }


def _is_long(schema: dict[str, Any]) -> bool:
    return len(json.dumps(schema)) > MAX_SCHEMA
