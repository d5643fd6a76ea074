"""What releases before format 3 put into a provider's settings, and how it is taken out again."""

import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from enso.core.errors import EnsoError
from enso.core.files import read_text
from enso.providers.acp_agents import AcpAgent, Copilot, acp_agent
from enso.providers.catalog import BUILT_IN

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


def name_secrets(name: str, settings: dict[str, Any], secrets: Collection[str]) -> None:
    """Replace `withhold` by naming those of the secrets by which the CLI signed in until now."""
    withheld = settings.pop("withhold", [])
    provider = BUILT_IN.get(name)
    if provider is None or settings.get("protocol"):
        provider = acp_agent(name, settings.get("path", ""))
    prefixes = provider.variable_prefixes
    if any(each.startswith(("CLAUDE_CODE_USE_", "GOOGLE_GENAI_USE_")) for each in secrets):
        prefixes += ("AWS_", "GOOGLE_", "CLOUD_ML_", "AZURE_")
    mentioned = set()
    for path in provider.settings_files():
        with suppress(EnsoError):
            mentioned.update(re.findall(r"\w+", read_text(path)))
    takes_any_key = provider.takes_any_maker or isinstance(provider, AcpAgent)
    if isinstance(provider, Copilot):
        mentioned.update(("GH_TOKEN", "GITHUB_TOKEN"))
    its_own = [
        each
        for each in sorted(secrets)
        if each.startswith(prefixes)
        or each in mentioned
        or (takes_any_key and each.endswith(("_API_KEY", "_BEDROCK")))
    ]
    if its_own:
        settings["secrets"] = [each for each in its_own if each not in withheld]
