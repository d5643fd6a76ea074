"""Refusing a `tool:` rule that could never cover a call."""

import re

from enso.core.errors import EnsoError
from enso.home.paths import Home
from enso.servers import store

# A CLI's own tools that Enso knows by what they do, so that another kind of rule covers them.
_BY_OTHER_RULES = {
    "shell:WORDS": ("Bash",),
    "read:PATH": ("Read", "Glob", "Grep"),
    "write:PATH": ("Edit", "MultiEdit", "Write", "NotebookEdit"),
    "web": ("WebFetch", "WebSearch"),
}


def check_tool_rule(home: Home, value: str) -> None:
    name, dot, tool = value.partition(".")
    if dot and not value.startswith("mcp__"):
        server = store.find(home, name)
        if tool != "*":
            store.tool_of(server, tool)
        return
    useless = f"tool:{value[:80]} would cover nothing."
    for rule, tools in _BY_OTHER_RULES.items():
        if value in tools:
            raise EnsoError(useless, hint=f"Use the rule {rule}.")
    server_name = value.removeprefix("mcp__").partition("__")[0]
    if server_name in store.accounts(home).names():
        raise EnsoError(useless, hint=f"Write tool:{server_name}.TOOL or tool:{server_name}.*")
    is_whole_server = value.startswith("mcp__") and "__" not in value.removeprefix("mcp__")
    if is_whole_server or value.startswith("mcp__enso__") or re.search(r"[*(]", value):
        raise EnsoError(
            useless,
            hint="Name one tool of the CLI in full. For all of a server's, add the server with "
            "`enso mcp add NAME`, and write tool:NAME.*",
        )
