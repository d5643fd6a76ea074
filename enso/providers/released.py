"""What releases before format 3 put into a provider's settings, and how it is taken out again."""

from typing import Any

from enso.providers.acp_agents import acp_agent

# The safe modes that they copied into `args`.
_COPIES = {
    "claude": ["--permission-mode", "acceptEdits", "--allowedTools=Bash(enso:*),mcp__enso"],
    "codex": ["--sandbox", "workspace-write", "-c", "sandbox_workspace_write.network_access=true"],
    "grok": [
        *("--permission-mode", "acceptEdits"),
        *("--allow", "Bash(enso*)", "--allow", "MCPTool(enso__*)"),
    ],
}


def remove_copied_flags(name: str, provider: dict[str, Any], settings: dict[str, Any]) -> None:
    """Leave only the owner's own flags in `settings`, which is `provider` or a workspace's."""
    copy = _COPIES.get(name, [])
    if provider.get("protocol"):
        copy = acp_agent(name, provider.get("path", "")).flags([])
    args = settings.get("args", [])
    for start in range(len(args)):
        if copy and args[start : start + len(copy)] == copy:
            del args[start : start + len(copy)]
            break
    if settings is provider and not args:  # A workspace's empty list still replaces the home's.
        settings.pop("args", None)
