"""What makes a well-shaped config.json valid."""

import difflib
import logging
import re
from collections.abc import Iterable, Iterator
from operator import attrgetter
from zoneinfo import ZoneInfo, available_timezones

from enso.config.agents import OFFLINE, PROVIDERS, Agent, effort_problem
from enso.config.model import Config
from enso.config.projects import project_problems
from enso.core.text import KEBAB

_BINDING = re.compile(r"slack:(dm:)?[A-Z0-9]+|telegram:-?\d+")
_MINIMUMS = {
    "agent.timeout": 1,
    "agent.max_parallel": 1,
    "agent.live_seconds": 0,
    "agent.max_live": 1,
    "agent.approval_timeout": 1,
    "heartbeat.retention_days": 0,
    "runs.keep": 1,
    "runs.max_age_days": 1,
    "logging.max_bytes": 1,
    "logging.backups": 0,
    "web.port": 0,
}


def problems(config: Config) -> Iterator[str]:
    if config.timezone and (problem := zone_problem(config.timezone)):
        yield f"timezone: {problem}"
    for path, least in _MINIMUMS.items():
        if attrgetter(path)(config) < least:
            yield f"{path}: must be at least {least}"
    if config.logging.level.upper() not in logging.getLevelNamesMapping():
        yield "logging.level: expected DEBUG, INFO, WARNING or ERROR"
    yield from _provider_names("providers", config.providers)
    yield from (f"defaults: {problem}" for problem in agent_problems(config, config.defaults))
    for index, agent in enumerate(config.agent.fallback):
        yield from (f"agent.fallback[{index}]: {p}" for p in agent_problems(config, agent))
    if (config.agent.daily_budget_usd or 0) < 0:
        yield "agent.daily_budget_usd: must be at least 0"
    yield from _transports(config)
    for key in config.bindings:
        if not _BINDING.fullmatch(key):
            yield f"bindings.{key}: write slack:CHANNEL_ID, slack:dm:USER_ID or telegram:CHAT_ID"
    for path, name in workspaces_named(config):
        if not KEBAB.fullmatch(name):
            yield f"{path}: {name!r} is not a workspace name (lowercase words joined by hyphens)"
    for name, workspace in config.workspaces.items():
        yield from _provider_names(f"workspaces.{name}.providers", workspace.providers)
        if workspace.agent:
            yield from (
                f"workspaces.{name}.agent: {p}" for p in agent_problems(config, workspace.agent)
            )
    for key, project in config.projects.items():
        yield from project_problems(key, project)


def agent_problems(config: Config, agent: Agent) -> Iterator[str]:
    """Why this triple cannot run, wherever it was stated."""
    if agent == OFFLINE and config.defaults is OFFLINE:  # Only a home without config.json has it.
        return
    if agent.provider not in PROVIDERS:
        yield f"provider {agent.provider!r} is not one of {', '.join(PROVIDERS)}"
    elif agent.provider not in config.provider_names:
        yield f"provider {agent.provider} is not set up; add it under providers in config.json"
    elif not agent.model.strip() or not agent.effort.strip() or agent.model.startswith("-"):
        yield "an agent needs a provider, a model and an effort"
    elif (models := config.provider(agent.provider).models) and agent.model not in models:
        listed = ", ".join(models)
        yield f"model {agent.model!r} is not in providers.{agent.provider}.models ({listed})"
    if problem := effort_problem(agent):
        yield problem


def zone_problem(name: str) -> str | None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        nearest = difflib.get_close_matches(name.title(), available_timezones(), 1)
        return f"{name!r} is not a time zone; write it like {(nearest or ['Europe/Berlin'])[0]}"
    return None


def workspaces_named(config: Config) -> Iterator[tuple[str, str]]:
    """Each mention of a workspace, with its path in the file."""
    yield from ((f"bindings.{key}", name) for key, name in config.bindings.items())
    yield from ((f"projects.{key}.workspace", p.workspace) for key, p in config.projects.items())
    for name, workspace in config.workspaces.items():
        yield f"workspaces.{name}", name
        yield from ((f"workspaces.{name}.memory_from", other) for other in workspace.memory_from)


def _provider_names(path: str, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        if name not in PROVIDERS:
            nearest = difflib.get_close_matches(name.lower(), PROVIDERS, 1, cutoff=0)[0]
            yield f'{path}.{name}: unknown provider; did you mean "{nearest}"?'


def _transports(config: Config) -> Iterator[str]:
    for name in ("slack", "telegram"):
        if settings := getattr(config.transports, name):
            for key, token in config.transports.tokens(name).items():
                if not re.fullmatch(r"[!-~]*", token):
                    yield f"transports.{name}.{key}: needs the token, without spaces"
            if not re.match(r"https?://[^/\s]", settings.api_url):
                yield f"transports.{name}.api_url: expected an http or https address"
