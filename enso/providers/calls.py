"""Turning a CLI's permission request into a `ToolCall`."""

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path

from attrs import evolve

from enso.core.folders import is_inside, is_ordinary_file_in
from enso.core.loose_json import as_record
from enso.providers.launch import Launch
from enso.providers.model import ToolCall
from enso.sandbox.policy import Access

MAX_COMPARED = 2000  # Lines. Comparing more could hold up the event loop.
MAX_REPLACED = 200_000  # Bytes of a file that is about to be overwritten.


def show_arguments(arguments: object) -> str:
    """All of a call's arguments. Text is left as it is, since an escaped script cannot be read."""
    if not isinstance(arguments, dict):
        return json.dumps(arguments, ensure_ascii=False)
    command = ""
    lines = []
    for name, value in arguments.items():
        if name == "command" and isinstance(value, str):
            command = value
        elif isinstance(value, str):
            lines.append(f"{name}: {value}")
        elif value is not None:
            lines.append(f"{name}: {json.dumps(value, ensure_ascii=False)}")
    return "\n\n".join(filter(None, [command, "\n".join(lines)]))


def show_diff(path: str, old: str | None, new: str | None) -> str:
    """An edit as a unified diff. None stands for a file that does not exist on that side."""
    import difflib

    before = _lines(old)
    after = _lines(new)
    heading = [
        f"--- {'/dev/null' if old is None else path}",
        f"+++ {'/dev/null' if new is None else path}",
    ]
    if len(before) + len(after) > MAX_COMPARED:
        body = [*(f"-{line}" for line in before), *(f"+{line}" for line in after)]
    else:
        body = list(difflib.unified_diff(before, after, lineterm=""))[2:]
    # A CLI often sends only the part of the file that changes, so line numbers would mislead.
    body = ["@@" if line.startswith("@@") else line for line in body]
    if old and new and old.endswith("\n") != new.endswith("\n"):
        change = "removed" if old.endswith("\n") else "added"
        body.append(f"\\ The last newline is {change}")
    return "\n".join([*heading, *body])


def _lines(text: str | None) -> list[str]:
    """Only a newline ends a line, so that a carriage return stays in sight."""
    if not text:
        return []
    return text.removesuffix("\n").split("\n")


def show_overwrite(path: str, new: str) -> str:
    """Writing a whole file, as a diff against what is there now."""
    target = Path(path)
    try:
        if not target.is_absolute() or not target.exists():
            return show_diff(path, None, new)
        if target.is_file() and target.stat().st_size <= MAX_REPLACED:
            return show_diff(path, target.read_bytes().decode(), new)
    except (OSError, ValueError):
        pass
    return f"{show_diff(path, '', new)}\n\\ This replaces all that the file holds"


def with_other_arguments(diff: str, arguments: object, shown: Iterable[str]) -> str:
    """The diff, and below it each argument that is set and is not one of those `shown` in it."""
    if not isinstance(arguments, dict):
        return diff
    hidden = set(shown)
    rest = {name: value for name, value in arguments.items() if value and name not in hidden}
    return "\n\n".join(filter(None, [diff, show_arguments(rest)]))


def show_edit(arguments: object) -> str | None:
    """The arguments of the usual editing tools as a diff, or None if they have another shape."""
    match arguments:
        case {"file_path": str(path), "old_string": str(old), "new_string": str(new)}:
            diff = show_diff(path, old, new)
            return with_other_arguments(diff, arguments, ("file_path", "old_string", "new_string"))
        case {"file_path": str(path), "content": str(new)}:
            diff = show_overwrite(path, new)
            return with_other_arguments(diff, arguments, ("file_path", "content"))
        case {"file_path": str(path), "edits": [_, *_] as edits}:
            parts = [show_edit({**edit, "file_path": path}) for edit in edits]
            if all(parts):
                diff = "\n\n".join(filter(None, parts))
                return with_other_arguments(diff, arguments, ("file_path", "edits"))
        case {"diff": str(diff)}:
            return with_other_arguments(diff.strip("\n"), arguments, ("diff",))
    return None


def texts_at(arguments: object, *keys: str) -> tuple[str, ...]:
    """The values under these keys that are text."""
    values = map(as_record(arguments).get, keys)
    return tuple(value for value in values if isinstance(value, str))


def text_at(arguments: object, *keys: str) -> str:
    """The first value under these keys that is text, or else an empty one."""
    return next(iter(texts_at(arguments, *keys)), "")


def stays_in_own_folders(call: ToolCall, launch: Launch) -> bool:
    """Whether the call only reads or edits ordinary files of the run's own, or reads a skill."""
    folders = launch.folders
    if call.kind == "read":
        folders = [*folders, launch.home / "skills"]
    elif call.kind != "write":
        return False
    paths = paths_of(call, launch)
    return bool(paths) and all(is_ordinary_file_in(path, folders) for path in paths)


def gist(arguments: object) -> str:
    """The part of a tool's arguments that tells a person what it is doing."""
    keys = ("command", "CommandLine", "file_path", "filePath", "path", "url", "query")
    return text_at(arguments, *keys)


def web_call(call: ToolCall, arguments: object) -> ToolCall:
    """A fetch from the host of its address, or else a search. No rule covers an odd address."""
    url = text_at(arguments, "url")
    if not url:
        return evolve(call, kind="web" if text_at(arguments, "query") else "unruled")
    # Programs disagree on where the host is in an address with a backslash or a user's name.
    found = re.match(r"(?i)https?://([a-z0-9._-]+|\[[0-9a-f:]+\])(:\d+)?(?:[/?#]|$)", url)
    if found is None:
        return evolve(call, kind="unruled")
    return evolve(call, kind="web", host=found[1].strip("[]").lower())


def is_open_in_sandbox(call: ToolCall, launch: Launch) -> bool:
    """Whether the call does only what the sandbox lets any command do."""
    sandbox = launch.sandbox
    if sandbox is None or call.kind not in ("read", "write") or not call.paths:
        return False
    # A wrapped CLI's own files are open to it, but are no business of its tools.
    own = [path for path, access in sandbox.reach.more.items() if access == "write"]
    paths = paths_of(call, launch)
    access: Access = "read" if call.kind == "read" else "write"
    return all(sandbox.policy.allows(path, access) and not is_inside(path, own) for path in paths)


def is_protected(call: ToolCall, launch: Launch) -> bool:
    """Whether the call would write what a CLI or Git executes."""
    if launch.sandbox is None or call.kind != "write":
        return False
    policy = launch.sandbox.policy
    paths = paths_of(call, launch)
    return any(policy.access_to(x) != "write" and is_inside(x, policy.protected) for x in paths)


def paths_of(call: ToolCall, launch: Launch) -> list[Path]:
    return [launch.cwd / os.path.expanduser(path) for path in call.paths]
