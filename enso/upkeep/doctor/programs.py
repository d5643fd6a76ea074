"""The doctor's check that each agent CLI can be started."""

import json
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from enso.config.agents import OFFLINE
from enso.config.model import Config
from enso.core.findings import Finding
from enso.home.paths import Home
from enso.install.managers import manager_for
from enso.install.units import SERVICE, own_unit
from enso.providers.catalog import provider_for
from enso.providers.operations import survey_providers


def search_path(home: Home) -> str | None:
    """Return the PATH of the service's unit, if the home has one."""
    unit = own_unit(manager_for(SERVICE), home)
    return unit.environment.get("PATH", os.defpath) if unit else None


def in_use(config: Config) -> dict[str, str]:
    """Return each provider that answers by default somewhere, with one workspace where it does."""
    workspaces = reversed(["default", *config.workspaces])
    found = {config.agent_for(workspace).provider: workspace for workspace in workspaces}
    found.setdefault(config.defaults.provider, "default")
    found.pop(OFFLINE.provider, None)
    return found


def providers(home: Home, config: Config) -> Iterator[Finding]:
    units_path = search_path(home)
    path = units_path or os.environ.get("PATH", os.defpath)
    whose = "the service's" if units_path else "the"
    needed = in_use(config)
    for name in sorted({*needed, *config.providers} - {OFFLINE.provider}):
        program = config.program(name)
        found = shutil.which(program, path=path)
        if found:
            missing = _interpreter(Path(found), path)
        else:
            missing = program
        if not missing:
            yield Finding("ok", "providers", f"{name} is {found}")
            continue
        fix = f"Install it, or run: enso config set providers.{name}.path PATH"
        if units_path and shutil.which(missing):
            fix = "It is on this shell's. Run: enso service install"
        problem = f"{name} cannot start: {missing} is not on {whose} PATH"
        yield Finding("error" if name in needed else "warning", "providers", problem, fix)
    for name in config.providers:
        provider = provider_for(config, name)
        for problem, fix in provider.warnings(config.provider(name).args):
            yield Finding("warning", "providers", problem, fix)
    for offer in survey_providers(config, path):
        if offer.path and not offer.configured:
            found = f"{offer.title} is installed and could be used. It needs {offer.needs}"
            fix = f"enso config set providers.{offer.name} '{json.dumps(offer.settings)}'"
            yield Finding("ok", "providers", found, f"To add it: {fix}")


def _interpreter(program: Path, path: str | None) -> str | None:
    """The interpreter that a script such as an npm-installed CLI needs, if it cannot be found."""
    with program.open("rb") as file:
        line = file.readline(200).decode(errors="replace")
    words = [word for word in line[2:].split() if not word.startswith("-") and "=" not in word]
    if words and words[0].endswith("/env"):
        needed = words[1:2]
    else:
        needed = words[:1]
    absent = (name for name in needed if not shutil.which(name, path=path))
    if line.startswith("#!"):
        return next(absent, None)
    return None
