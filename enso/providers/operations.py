"""Which agent CLIs this machine has."""

import os
import shutil
from typing import Any

from attrs import frozen

from enso.config.agents import Agent
from enso.config.model import Config
from enso.core.findings import Finding
from enso.operations import ROUTINE, Env, Nothing, operation
from enso.providers import containment
from enso.providers.base import Provider
from enso.providers.catalog import BUILT_IN, OFFERED, provider_for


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
    settings: dict[str, Any]  # Its entry under `providers`, for a home that has none yet.
    needs: str


@operation("providers.list", effect=ROUTINE, needs_db=False)
async def list_providers(request: Nothing, env: Env) -> list[ProviderReport]:
    return survey_providers(env.config)


@operation("providers.check_sandbox", effect=ROUTINE, needs_db=False)
async def check_sandbox(request: Nothing, env: Env) -> list[Finding]:
    return await containment.audit(env.config)


def survey_providers(config: Config, path: str | None = None) -> list[ProviderReport]:
    """The built-in providers, those in config.json, and the well-known ACP agents on the PATH."""
    reports = [_report(config, provider, path) for provider in BUILT_IN.values()]
    for name in config.providers.keys() - BUILT_IN.keys():
        reports.append(_report(config, provider_for(config, name), path))
    listed = {report.path for report in reports} | {report.name for report in reports}
    for provider in OFFERED.values():
        report = _report(config, provider, path)
        if report.path and not listed & {report.path, report.name}:
            reports.append(report)
    return reports


def _report(config: Config, provider: Provider, path: str | None) -> ProviderReport:
    configured = config.provider(provider.name)
    settings = provider.first_settings()
    program = os.path.expanduser(configured.path or settings.get("path", provider.name))
    needs = [provider.needs, f"a sign-in ({provider.sign_in or 'see its own manual'})"]
    return ProviderReport(
        provider.name,
        provider.title,
        provider.name in config.provider_names,
        shutil.which(program, path=path),
        configured.models,
        Agent(provider.name, provider.suggested_model, "high"),
        provider.flags([]),
        provider.safe_means,
        settings,
        " and ".join(filter(None, needs)),
    )


def first_config(agent: Agent) -> dict[str, Any]:
    """A new home's config.json. Whatever it leaves out is safe."""
    provider = OFFERED.get(agent.provider)
    return {
        "version": 1,
        "defaults": {"provider": agent.provider, "model": agent.model, "effort": agent.effort},
        "providers": {agent.provider: provider.first_settings() if provider else {}},
        "retention": {"days": 90},
    }
