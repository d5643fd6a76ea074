"""Reading the app server protocol's permission requests."""

import re
import shlex
from contextlib import suppress

from attrs import evolve

from enso.providers.calls import show_arguments, show_diff, text_at, texts_at
from enso.providers.model import CallKind, ToolCall
from enso.providers.protocols.base import Message

_USERS_SHELL = re.compile(r"(/usr|/usr/local|/opt/homebrew)?/bin/(ba|z)?sh")


def show(params: Message, *names: str) -> str:
    """These parameters of a request, and the reason that it gives."""
    return show_arguments({name: params.get(name) for name in (*names, "reason")})


def command_call(params: Message, *, is_confined: bool) -> ToolCall:
    """In Enso's sandbox it asks about a command only in order to leave that."""
    shown = show(params, "command", "cwd", "additionalPermissions")
    host = text_at(params.get("networkApprovalContext"), "host")
    if host:
        return ToolCall("shell", show(params, "command"), "host", host=host.lower())
    if params.get("kind") not in (None, "command"):  # Such as input for a command that is running.
        return ToolCall("shell", shown, "unruled")
    command = text_at(params, "command")
    with suppress(ValueError):
        match shlex.split(command):  # The CLI wraps what the model wrote in its user's shell.
            case [shell, "-c" | "-lc", script] if _USERS_SHELL.fullmatch(shell):
                command = script
    kind: CallKind = "outside" if is_confined else "shell"
    return ToolCall("shell", shown, kind, command, cwd=text_at(params, "cwd"))


def _show_change(change: Message) -> str:
    """The `diff` of a file that is added or deleted is just its contents."""
    path = change["path"]
    match change["kind"]:
        case {"type": "add"}:
            return show_diff(path, None, change["diff"])
        case {"type": "delete"}:
            return show_diff(path, change["diff"], None)
    (new_path, *_) = [*texts_at(change["kind"], "move_path", "movePath"), path]
    return f"--- {path}\n+++ {new_path}\n{change['diff']}".removesuffix("\n")


def edit_call(params: Message, changes: list[Message]) -> ToolCall:
    parts = [*map(_show_change, changes), show(params, "grantRoot")]
    call = ToolCall("edit", "\n\n".join(filter(None, parts)), "write")
    if params.get("grantRoot"):  # Accepting would open a whole folder, which no grant foresaw.
        return call
    paths: list[str] = []
    for change in changes:
        paths += [change["path"], *texts_at(change["kind"], "move_path", "movePath")]
    return evolve(call, paths=tuple(paths))
