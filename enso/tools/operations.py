"""Listing and calling tools, for `enso tool` and `enso mcp` alike."""

from typing import Any

from attrs import Factory, evolve, frozen

from enso.core.documents import schema_of, structure
from enso.core.errors import EnsoError
from enso.operations import ROUTINE, Caller, Env, Nothing, operation
from enso.operations.registry import Operation, perform, tools
from enso.servers import offering, store


@frozen
class CallTool:
    name: str
    args: dict[str, Any] = Factory(dict)
    principal: str = "me"


@operation("tools.list", effect=ROUTINE, needs_db=False, for_guests=True)
async def list_tools(request: Nothing, env: Env) -> list[dict[str, object]]:
    """The tools on offer, as MCP describes them."""
    remembers = env.config.memory.enabled
    offered = [each for name, each in tools().items() if remembers or "memory_" not in name]
    return [*map(_describe, offered), *offering.offers(store.for_caller(env), tools())]


@operation("tools.call", effect=ROUTINE, for_guests=True)
async def call_tool(request: CallTool, env: Env) -> object:
    env = evolve(env, caller=_acting(request.principal, env))
    found = tools().get(request.name)
    if found is None:
        return await _call_a_servers(request.name, request.args, env)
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


def _describe(offered: Operation) -> dict[str, object]:
    assert offered.tool is not None
    return {
        "name": offered.tool.name,
        "description": offered.tool.description,
        "inputSchema": schema_of(offered.request),
        "annotations": {"readOnlyHint": offered.tool.read_only},
    }
