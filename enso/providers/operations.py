"""Which agent CLIs this machine has."""

import os
import shutil
from typing import Any

from attrs import frozen

from enso.config.agents import PROVIDERS, Agent
from enso.operations import Env, Nothing, operation
from enso.providers.catalog import CATALOG


@frozen
class ProviderReport:
    name: str
    title: str
    configured: bool
    path: str | None  # None when it is not on this process's PATH.
    models: list[str]
    suggested: Agent
    safe_args: list[str]
    safe_means: str


@operation("providers.list", needs_db=False)
async def list_providers(request: Nothing, env: Env) -> list[ProviderReport]:
    config = env.config
    return [
        ProviderReport(
            name,
            CATALOG[name].title,
            name in config.provider_names,
            shutil.which(os.path.expanduser(config.provider(name).path or name)),
            config.provider(name).models,
            Agent(name, CATALOG[name].suggested_model, "high"),
            list(CATALOG[name].safe_args),
            CATALOG[name].safe_means,
        )
        for name in PROVIDERS
    ]


def first_config(agent: Agent) -> dict[str, Any]:
    """A new home's config.json: this agent, in its CLI's own safe mode, asking about the rest."""
    provider = CATALOG.get(agent.provider)
    settings = {"path": agent.provider, "args": list(provider.safe_args) if provider else []}
    return {
        "version": 1,
        "defaults": {"provider": agent.provider, "model": agent.model, "effort": agent.effort},
        "providers": {agent.provider: settings},
        "agent": {"approvals": True},
    }
