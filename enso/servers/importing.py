"""The servers that Claude Code, Codex and Claude Desktop already have."""

import os
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import frozen

from enso.core.documents import structure
from enso.core.errors import EnsoError
from enso.core.loose_json import as_record
from enso.home.secrets import is_sensitive
from enso.providers.base import user_folder
from enso.providers.session_files import read_json
from enso.servers.model import Json, Server

_DESKTOP = ("~/Library/Application Support/Claude", "~/.config/Claude")
_VARIABLE = re.compile(r"\$\{(\w+)(?::-([^}]*))?\}")


@frozen
class Found:
    source: str
    server: Server


def find_all() -> dict[str, Found]:
    """By name. Of two with the same name, the first is offered."""
    found: dict[str, Found] = {}
    for source, entries in _settings():
        for name, entry in as_record(entries).items():
            with suppress(EnsoError, AttributeError, TypeError):  # It is not a server's entry.
                server = _server(name, entry)
                if server.url or (server.command and Path(server.command[0]).name != "enso"):
                    found.setdefault(server.name, Found(source, server))
    return found


def _settings() -> Iterator[tuple[str, Any]]:
    claude = as_record(read_json(user_folder("CLAUDE_CONFIG_DIR", "~") / ".claude.json"))
    yield "Claude Code", claude.get("mcpServers")
    with suppress(AttributeError):
        for project in claude.get("projects", {}).values():
            yield "Claude Code", project.get("mcpServers")
    with suppress(OSError, ValueError):
        text = (user_folder("CODEX_HOME", "~/.codex") / "config.toml").read_text("utf-8")
        yield "Codex", tomllib.loads(text).get("mcp_servers")
    for folder in _DESKTOP:
        path = Path(os.path.expanduser(folder), "claude_desktop_config.json")
        yield "Claude Desktop", as_record(read_json(path)).get("mcpServers")


def _server(name: str, entry: Json) -> Server:
    variables = {key: _expanded(str(value)) for key, value in entry.get("env", {}).items()}
    secrets = {key: value for key, value in variables.items() if is_sensitive(key, value)}
    for key in filter(None, [*entry.get("env_vars", ()), entry.get("bearer_token_env_var")]):
        secrets[key] = os.environ.get(key, "")
    headers = entry.get("headers") or entry.get("http_headers") or {}
    command = [entry["command"], *entry.get("args", ())] if "command" in entry else []
    described = {
        "name": re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-"),
        "command": command,
        "url": entry.get("url", ""),
        "variables": {key: value for key, value in variables.items() if key not in secrets},
        "secrets": secrets,
        "headers": {key: _expanded(value) for key, value in headers.items()},
        "only": entry.get("enabled_tools", []),
    }
    return structure(described, Server, name)


def _expanded(text: str) -> str:
    """With Claude Code's ${NAME} and ${NAME:-default} filled in."""
    return _VARIABLE.sub(lambda found: os.environ.get(found[1], found[2] or ""), text)
