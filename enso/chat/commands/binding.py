"""The command `bind`, by which an owner binds a chat without looking for its id."""

from typing import Any

from enso.chat.commands.base import Command, Result, prefix_of, words_of
from enso.chat.model import ChatTurn
from enso.core.errors import EnsoError
from enso.core.place import Origin
from enso.engine import Env
from enso.engine.wakeups import ConfigChanged
from enso.home.layout import ensure_workspace


@Command(
    "bind",
    "bind this chat to a workspace, which is created if need be",
    takes_words=True,
    listed_as=None,
)
async def bind(env: Env, turn: ChatTurn) -> Result:
    """It changes config.json, but doing so again after a restart changes nothing more."""
    origin = turn.message.origin
    if origin.account not in env.config.owners:
        raise EnsoError("Only someone whom `allowed_users` names can bind a chat.")
    name = words_of(turn).lower()
    if not name:
        names = ", ".join(env.home.workspace_names())
        return Result(
            f"Send `{prefix_of(turn)}bind WORKSPACE`, with a new name or one of: {names}."
        )
    is_new = ensure_workspace(env.home, name)

    def add_binding(document: dict[str, Any]) -> None:
        document.setdefault("bindings", {})[origin.binding] = name

    await env.source.edit(add_binding)
    env.wakeups.send(ConfigChanged())
    return Result(_confirmation(origin, name, is_new))


def _confirmation(origin: Origin, workspace: str, is_new: bool) -> str:
    if is_new:
        return f"This chat is bound to the new workspace {workspace}."
    if origin.is_direct:
        return f"This chat is bound to the workspace {workspace}."
    return (
        f"This chat is bound to the workspace {workspace}. I bring nothing here from private "
        "chats unasked, but can search them and its files, and everyone here can read my answers."
    )
