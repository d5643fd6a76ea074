"""The providers Enso can drive, and what config.json may say about them."""

import difflib
from collections.abc import Iterator

from enso.config.agents import DEFAULT_MODEL, OFFLINE, Agent
from enso.config.model import Config
from enso.core.text import KEBAB
from enso.providers.acp_agents import WELL_KNOWN, acp_agent
from enso.providers.agy import Antigravity
from enso.providers.base import Provider
from enso.providers.claude import Claude
from enso.providers.codex import Codex
from enso.providers.grok import Grok
from enso.providers.offline import Offline
from enso.providers.opencode import OpenCode

PROVIDERS: tuple[Provider, ...] = (Claude(), Codex(), Grok(), Antigravity(), OpenCode())

BUILT_IN = {provider.name: provider for provider in PROVIDERS}
OFFERED = BUILT_IN | {agent.name: agent for agent in WELL_KNOWN}  # What setup can configure.
_OFFLINE = Offline()


def provider_for(config: Config, name: str) -> Provider:
    settings = config.provider(name)
    if name == OFFLINE.provider:
        return _OFFLINE
    if settings.protocol is None and name in BUILT_IN:
        return BUILT_IN[name]
    return acp_agent(name, settings.path)


def effective(config: Config, agent: Agent) -> Agent:
    """The agent with the effort that its provider will really use."""
    ceiling = config.provider(agent.provider).max_effort.get(agent.model)
    return provider_for(config, agent.provider).effective(agent, ceiling)


def agent_problems(config: Config, agent: Agent) -> Iterator[str]:
    """Why this triple cannot run, wherever it was stated."""
    if agent == OFFLINE and config.defaults is OFFLINE:  # Only a home without config.json has it.
        return
    known = _known_names(config)
    models = config.provider(agent.provider).models
    if agent.provider not in known:
        yield f"provider {agent.provider!r} is not one of {', '.join(known)}"
    elif agent.provider not in config.provider_names:
        yield f"provider {agent.provider} is not set up; add it under providers in config.json"
    elif not agent.model.strip() or not agent.effort.strip() or agent.model.startswith("-"):
        yield "an agent needs a provider, a model and an effort"
    elif models and agent.model not in (*models, DEFAULT_MODEL):
        listed = ", ".join(models)
        yield f"model {agent.model!r} is not in providers.{agent.provider}.models ({listed})"
    problem = provider_for(config, agent.provider).effort_problem(agent)
    if problem:
        yield problem


def config_problems(config: Config) -> Iterator[str]:
    """What is wrong with the providers and agents in config.json, each with its path."""
    for name, settings in config.providers.items():
        if settings.protocol and (not KEBAB.fullmatch(name) or name == OFFLINE.provider):
            yield f"providers.{name}: use lowercase letters, digits and hyphens, like pilot"
    known = _known_names(config)
    for path, name in _providers_named(config):
        if name not in known:
            nearest = difflib.get_close_matches(name.lower(), known, 1, cutoff=0)[0]
            acp = f'For an ACP agent, add "protocol": "acp" to providers.{name}'
            yield f'{path}: unknown provider; did you mean "{nearest}"? {acp}'
    for path, agent in config.agents().items():
        for problem in agent_problems(config, agent):
            yield f"{path}: {problem}"


def _known_names(config: Config) -> list[str]:
    declared = [name for name, settings in config.providers.items() if settings.protocol]
    return list(dict.fromkeys([*BUILT_IN, *declared]))


def _providers_named(config: Config) -> Iterator[tuple[str, str]]:
    for name in config.providers:
        yield f"providers.{name}", name
    for workspace, settings in config.workspaces.items():
        for name in settings.providers:
            yield f"workspaces.{workspace}.providers.{name}", name
