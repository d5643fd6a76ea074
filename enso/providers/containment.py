"""Telling the owner whether their agents are really in a sandbox, and what to do if not."""

from enso.config.model import Config
from enso.core.findings import Finding
from enso.providers.catalog import provider_for
from enso.sandbox import probe


async def audit(config: Config) -> list[Finding]:
    """Try the sandbox, with what each CLI that is in use needs for it."""
    found = []
    helpers: set[str] = set()
    confined = []
    for workspace in dict.fromkeys(["default", *config.workspaces]):
        provider = provider_for(config, config.agent_for(workspace).provider)
        if not provider.needs_sandbox:
            continue
        lead = f"The agent of {workspace} can reach all that you can, since"
        if not config.has_sandbox(workspace):
            key = f"workspaces.{workspace}.agent" if config.agent.sandbox else "agent"
            fix = f"Run: enso config set {key}.sandbox true"
            found.append(Finding("warning", "sandbox", f"{lead} its sandbox is off", fix))
        elif provider.is_bypassed(config.args_for(workspace, provider.name)):
            fix = f"Take that flag out of the args of {provider.name} in config.json."
            found.append(Finding("warning", "sandbox", f"{lead} its CLI has a bypass flag", fix))
        else:
            helpers.update(provider.sandbox_helpers)
            confined.append(provider)
    if not confined:
        return found
    obstacle = await probe.obstacle(sorted(helpers))
    if obstacle is None:
        return [*found, Finding("ok", "sandbox", "It works: a marker file was hidden from it")]
    if all(provider.asks_before_anything for provider in confined):
        effect = "The agent asks before each command, and guests and checks are refused"
    else:
        effect = "Agents that do not ask first are refused, and so are guests and checks"
    problem = f"No sandbox works here: {obstacle.cause}. {effect}"
    return [*found, Finding("error", "sandbox", problem, f"Run: {obstacle.fix}")]
