"""Turning a CLI's permission request into a `ToolCall`."""

import json
from pathlib import Path

from enso.core.folders import is_ordinary_file_in
from enso.providers.base import Launch
from enso.providers.model import ToolCall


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


def texts_at(arguments: object, *keys: str) -> tuple[str, ...]:
    """The values under these keys that are text."""
    if not isinstance(arguments, dict):
        return ()
    return tuple(arguments[key] for key in keys if isinstance(arguments.get(key), str))


def stays_in_own_folders(call: ToolCall, launch: Launch) -> bool:
    """Whether the call only reads or edits ordinary files of the run's own, or reads a skill."""
    folders = launch.folders
    if call.kind == "read":
        folders = [*folders, Path(launch.env["ENSO_HOME"], "skills")]
    elif call.kind != "write":
        return False
    paths = [launch.cwd / Path(path).expanduser() for path in call.paths]
    return bool(paths) and all(is_ordinary_file_in(path, folders) for path in paths)
