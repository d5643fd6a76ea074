"""What an operation would do that an agent needs consent for. Each operation declares this."""

from collections.abc import Awaitable, Callable
from typing import Any, Literal

from attrs import asdict

from enso.core.folders import is_inside, is_ordinary_file_in, resolved
from enso.engine.callers import Change, own_folders
from enso.engine.env import Env

Effect = Callable[[Any, Env], Awaitable[list[Change]]]
Access = Literal["read", "write"]


async def ROUTINE(request: object, env: Env) -> list[Change]:
    """The effect of everyday work, which always goes ahead."""
    return []


def needs_consent(action: str) -> Effect:
    """The effect of an operation that always needs consent. Its arguments are shown with it."""

    async def effect(request: Any, env: Env) -> list[Change]:
        given = asdict(request, recurse=False, filter=lambda field, value: bool(field.repr))
        lines = [f"{name}: {value}" for name, value in given.items() if value not in (None, [])]
        return [Change("\n".join([action, *lines]), lasting=action)]

    return effect


def path_changes(path: str, access: Access, env: Env) -> list[Change]:
    """Nothing for a path inside the caller's own folders, and otherwise what it would do there."""
    folders = own_folders(env.home, env.caller.variables)
    agent = env.caller.agent
    if agent and agent.temporary:
        folders.append(agent.temporary)
    target = resolved(path)
    if access == "write":
        if is_ordinary_file_in(target, folders):
            return []
        return [Change(f"Write {target}, replacing what is there")]
    if is_inside(target, folders):
        return []
    return [Change(f"Read {target}, outside its own folders", reads=str(target))]
