"""What every memory operation checks first."""

from enso.core.errors import EnsoError
from enso.engine import Env
from enso.memory.model import OPERATOR, Reader
from enso.memory.store import messages, spoken


async def as_principal(env: Env) -> Reader:
    """Return the reader for a tool call: one workspace, and those that lend it memory just now."""
    config = env.config
    workspace = env.caller.workspace
    if not config.memory.enabled:
        raise EnsoError(
            "Memory is turned off (memory.enabled is false).",
            hint="Its owner can turn it on: enso config set memory.enabled true",
        )
    # Imported history may belong to a workspace that has no directory yet.
    if not await env.db.read(messages.has_any, workspace):
        env.home.workspace(workspace)
    await update_index(env)
    return Reader.of(workspace, config)


async def as_caller(env: Env) -> Reader:
    """Return the reader for `enso memory`.

    The operator can look and forget even with memory off.
    """
    if not env.caller.is_operator:
        return await as_principal(env)
    await update_index(env)
    return OPERATOR


async def update_index(env: Env) -> None:
    """Rebuild the index, if it was made for other languages or another way of cutting words."""
    while not await env.db.read(spoken.is_indexed, env.config):
        await env.db.write(spoken.index_some, env.config)
