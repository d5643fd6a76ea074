"""Listing and calling tools, for `enso tool` and `enso mcp` alike."""

from typing import Any

from attrs import Factory, evolve, frozen

from enso.core.documents import schema_of
from enso.core.errors import EnsoError
from enso.operations import ROUTINE, Caller, Env, Nothing, operation
from enso.operations.registry import Operation, perform, tools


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
    return list(map(_describe, offered))


@operation("tools.call", effect=ROUTINE, for_guests=True)
async def call_tool(request: CallTool, env: Env) -> object:
    found = tools().get(request.name)
    if found is None:
        names = ", ".join(tools())
        raise EnsoError(f"There is no tool {request.name[:80]!r}.", hint=f"The tools: {names}.")
    # Models send null for a parameter they mean to leave out.
    args = {name: value for name, value in request.args.items() if value is not None}
    return await perform(found.name, args, evolve(env, caller=_acting(request.principal, env)))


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
