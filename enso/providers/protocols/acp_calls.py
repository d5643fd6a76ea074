"""Reading ACP's tool calls and content, and answering its permission requests."""

import re
import shlex

from attrs import evolve

from enso.providers.calls import show_arguments, show_diff, show_edit, text_at, texts_at, web_call
from enso.providers.model import CallKind, Decision, ToolCall
from enso.providers.protocols.base import Message

_KINDS: dict[object, CallKind] = {
    "execute": "shell",
    "read": "read",
    "search": "read",
    "edit": "write",
    "delete": "write",
    "move": "write",
    "fetch": "web",
}
_PATH_KEYS = ("path", "file_path", "filePath", "filepath", "fileName")
_FOLDER_KEYS = ("cwd", "workdir", "dir_path", "directory")
# Each agent joins the server's name to the tool's in a way of its own.
_ENSO_TOOL = re.compile(r"(mcp_{1,2})?enso[-_/.]{1,2}[a-z]+_[a-z]+")


def read_call(fields: Message) -> ToolCall:
    """The title may be the model's own description, so it is never taken for a command."""
    arguments = fields.get("rawInput")
    # An agent may ask to leave its folder, as `other`, on the way to reading or editing a file.
    named = fields.get("kind") if fields.get("kind") in _KINDS else fields.get("firstKind")
    kind = _KINDS.get(named, "other")
    title = str(fields.get("title") or "")
    shown = _show(fields)
    if kind == "other":
        return ToolCall(fields.get("firstTitle") or title or "tool", shown)
    call = ToolCall(str(named), shown, kind)
    if kind == "web":
        return web_call(call, arguments)
    if fields.get("kind") == "search" and not texts_at(arguments, *_PATH_KEYS, "pattern"):
        return web_call(call, arguments)
    if kind == "shell":
        folder = text_at(arguments, *_FOLDER_KEYS)
        return evolve(call, tool="shell", command=_command(arguments), cwd=folder)
    paths = list(texts_at(arguments, *_PATH_KEYS))
    for item in [*(fields.get("locations") or ()), *(fields.get("content") or ())]:
        paths += texts_at(item, "path")
    return evolve(call, paths=tuple(dict.fromkeys(paths)))


def is_enso_tool(call: ToolCall) -> bool:
    return call.kind == "other" and bool(_ENSO_TOOL.fullmatch(call.tool))


def _command(arguments: object) -> str:
    match arguments:
        case {"command": str(command)} | {"CommandLine": str(command)}:
            return command
        case {"command": list(words)}:
            return shlex.join(map(str, words))
    return ""


def _show(fields: Message) -> str:
    if fields.get("kind") == "edit":
        diff = _show_edit(fields)
        if diff is not None:
            return diff
    if fields.get("rawInput"):
        return show_arguments(fields["rawInput"])
    parts = [str(fields.get("title") or "")]
    for item in fields.get("content") or ():
        if item.get("type") == "diff":
            parts.append(_show_diff_item(item))
        elif item.get("type") == "content":
            parts.append(text_of(item["content"]))
    for location in fields.get("locations") or ():
        parts += texts_at(location, "path")
    return "\n\n".join(dict.fromkeys(filter(None, parts)))


def _show_edit(fields: Message) -> str | None:
    """The arguments are what will be run, so they come before the agent's own picture of them."""
    diff = show_edit(fields.get("rawInput"))
    if diff is not None:
        return diff
    items = [item for item in fields.get("content") or () if item.get("type") == "diff"]
    if not items:
        return None
    parts = [_show_diff_item(item) for item in items]
    arguments = fields.get("rawInput")
    if isinstance(arguments, dict):
        in_sight = [item.get(key) for item in items for key in ("path", "oldText", "newText")]
        rest = {name: value for name, value in arguments.items() if value not in in_sight}
        parts.append(show_arguments(rest))
    return "\n\n".join(filter(None, parts))


def _show_diff_item(item: Message) -> str:
    return show_diff(str(item.get("path")), item.get("oldText"), item.get("newText"))


def text_of(content: Message) -> str:
    """A content block as text. One that has none is named rather than dropped."""
    match content:
        case {"text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"uri": str(uri)} | {"resource": {"uri": str(uri)}}:
            return f"`{uri}`"
    return f"(The agent sent {content.get('type')} content, which Enso cannot pass on.)"


def outcome_for(decision: Decision, options: list[Message]) -> Message:
    """Prefer the option for this call alone, so that the agent saves no rule of its own."""
    if decision.allowed:
        wanted = ["allow_once", "allow_always"]
    else:
        wanted = ["reject_once"]
    for kind in wanted:
        for option in options:
            if option.get("kind") == kind:
                return {"outcome": "selected", "optionId": option.get("optionId")}
    return {"outcome": "cancelled"}
