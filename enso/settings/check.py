"""Everything worth saying about config.json, including what does not stop it from loading."""

import shutil
from collections.abc import Iterator

from enso.config.file import config_document
from enso.config.model import Config
from enso.config.rules import workspaces_named
from enso.core.errors import EnsoError, Invalid
from enso.core.findings import Finding
from enso.home.paths import Home
from enso.home.secrets import read_secrets
from enso.providers.catalog import provider_for
from enso.settings.format import FORMAT
from enso.transports.catalog import PLATFORMS


def check_config(home: Home) -> list[Finding]:
    try:
        config = FORMAT.validate(config_document(home))
    except Invalid as error:
        return [Finding("error", "config", p, f"Edit {home.config}") for p in error.problems]
    except EnsoError as error:
        return [Finding("error", "config", error.message, error.hint)]
    return list(remarks(home, config))


def remarks(home: Home, config: Config) -> Iterator[Finding]:
    """Where a valid configuration and this machine disagree."""
    for path, name in workspaces_named(config):
        if not (home.workspaces / name).is_dir():
            problem = f"{path}: there is no workspace named {name}"
            yield Finding("error", "config", problem, f"Run: enso workspace create {name}")
    secrets, unreadable = read_secrets(home)
    yield from (Finding("warning", "secrets", problem, "Edit that file.") for problem in unreadable)
    for name in config.provider_names:
        yield from _provider_remarks(config, name, secrets)
    for name, settings in config.transports.stated().items():
        platform = PLATFORMS[name]
        blank = [key for key, token in settings.tokens.items() if not token]
        if blank:
            problem = f"transports.{name}.{blank[0]} is empty, so {platform.title} is off"
            yield Finding("warning", "config", problem, "Fill it in, or run: enso setup")
            continue
        if not settings.is_open and not config.has_owner_on(name):
            key = f"transports.{name}.allowed_users"
            problem = f"{key} names nobody, so {platform.title} answers no owner"
            yield Finding("warning", "config", problem, "Pair your account: enso connect start")
        yield from platform.check(settings)


def _provider_remarks(config: Config, name: str, secrets: dict[str, str]) -> Iterator[Finding]:
    settings = config.provider(name)
    program = config.program(name)
    if not shutil.which(program):
        fix = f"Install it, or run: enso config set providers.{name}.path PATH"
        yield Finding("warning", "providers", f"{program} is not on the PATH", fix)
    key = provider_for(config, name).metered_key
    if key in secrets and settings.secrets is None:
        problem = f"{key} in secrets/ does not reach {name}, which goes on with its own sign-in"
        fix = f"""To be billed by it: enso config set providers.{name}.secrets '["{key}"]'"""
        yield Finding("warning", "secrets", problem, fix)
    for missing in sorted(set(settings.secrets or ()) - secrets.keys()):
        problem = f"providers.{name}.secrets names {missing}, which is not in secrets/"
        yield Finding("warning", "secrets", problem, "Add it there, or take it off the list.")
