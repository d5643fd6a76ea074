"""What makes a well-shaped config.json valid, whichever platforms and providers there are."""

import difflib
import logging
import re
from collections.abc import Iterator
from operator import attrgetter
from zoneinfo import ZoneInfo, available_timezones

from attrs import asdict

from enso.config.model import Config
from enso.config.projects import project_problems
from enso.core.text import KEBAB
from enso.schedules.quiet import quiet_problems

_MINIMUMS = {
    "agent.timeout": 1,
    "agent.max_parallel": 1,
    "agent.live_seconds": 0,
    "agent.max_live": 1,
    "agent.fresh_after": 0,
    "agent.approval_timeout": 1,
    "agent.daily_budget_usd": 0,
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
    yield from quiet_problems(config.quiet_hours)
    for path, least in _MINIMUMS.items():
        value = attrgetter(path)(config)
        if value is not None and value < least:
            yield f"{path}: must be at least {least}"
    if config.logging.level.upper() not in logging.getLevelNamesMapping():
        yield "logging.level: expected DEBUG, INFO, WARNING or ERROR"
    for key, days in asdict(config.retention).items():
        if days is not None and days < 1:
            yield f"retention.{key}: must be at least 1; leave it out to keep everything"
    if config.webhooks.port is not None and not 1 <= config.webhooks.port <= 65535:
        yield "webhooks.port: must be from 1 to 65535"
    if not re.fullmatch(r"[\w.:%-]+", config.webhooks.host):
        yield "webhooks.host: expected an address of this machine, like 127.0.0.1"
    for code in config.memory.languages or ():
        if not re.fullmatch(r"(?i)[a-z]{2}([-_].+)?", code):
            yield f"memory.languages: {code!r} is not an ISO 639-1 code; write it like de or pt"
    yield from _transports(config)
    for path, name in workspaces_named(config):
        if not KEBAB.fullmatch(name):
            yield f"{path}: {name!r} is not a workspace name (lowercase words joined by hyphens)"
    for key, project in config.projects.items():
        yield from project_problems(key, project)


def zone_problem(name: str) -> str | None:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        nearest = difflib.get_close_matches(name.title(), available_timezones(), 1)
        # No zone has a dot or a colon, but a token that was pasted at the wrong prompt does.
        shown = "that" if re.search(r"[.:]\S{20}|xox|xapp", name) else repr(name)
        return f"{shown} is not a time zone; write it like {(nearest or ['Europe/Berlin'])[0]}"
    return None


def workspaces_named(config: Config) -> Iterator[tuple[str, str]]:
    """Each mention of a workspace, with its path in the file."""
    yield from ((f"bindings.{key}", name) for key, name in config.bindings.items())
    yield from ((f"projects.{key}.workspace", p.workspace) for key, p in config.projects.items())
    for name, workspace in config.workspaces.items():
        yield f"workspaces.{name}", name
        yield from ((f"workspaces.{name}.memory_from", other) for other in workspace.memory_from)


def _transports(config: Config) -> Iterator[str]:
    for name, settings in config.transports.stated().items():
        for key, token in settings.tokens.items():
            if not re.fullmatch(r"[!-~]*", token):
                yield f"transports.{name}.{key}: needs the token, without spaces"
        if not re.match(r"https?://[^/\s]", settings.api_url):
            yield f"transports.{name}.api_url: expected an http or https address"
