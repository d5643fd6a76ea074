"""Preparing a home, and reading and changing its config.json."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve, frozen

from enso.config.agents import Agent
from enso.config.check import check_config, remarks
from enso.config.file import config_hash, config_text, edit_config, replace_config
from enso.config.model import Config
from enso.core.documents import parse_json, schema_of
from enso.core.errors import EnsoError
from enso.core.findings import Finding, Report
from enso.home.layout import prepare_home
from enso.jobs.bundled import install_bundled_jobs
from enso.operations import Env, Nothing, operation
from enso.providers.operations import first_config

HIDDEN = "[redacted]"


@frozen
class Prepared:
    ok: bool
    home: Path
    created: list[str]
    configured: bool


@frozen
class Shown:
    path: Path
    hash: str
    config: Any


@frozen
class Saved:
    ok: bool
    hash: str
    findings: list[Finding]


@frozen
class Apply:
    text: str
    expected_hash: str | None = None


@frozen
class Set:
    path: str
    value: str


@frozen
class Unset:
    path: str


@operation("service.settings.init", needs_db=False)
async def init(request: Nothing, env: Env) -> Prepared:
    created = prepare_home(env.home)
    with suppress(EnsoError):  # A broken config.json is for `config check` to explain.
        install_bundled_jobs(env.home, env.config)
    return Prepared(True, env.home.root, created, env.home.config.exists())


@operation("service.settings.begin", needs_db=False)
async def begin(request: Agent, env: Env) -> Saved:
    """Write a home's first config.json."""
    return _saved(env, replace_config(env.home, first_config(request), expected_hash=""))


@operation("service.settings.show", needs_db=False)
async def show(request: Nothing, env: Env) -> Shown:
    document = parse_json(config_text(env.home), "config.json")
    return Shown(env.home.config, config_hash(env.home), _hide_tokens(document))


@operation("service.settings.check", needs_db=False)
async def check(request: Nothing, env: Env) -> Report:
    return Report.of(check_config(env.home))


@operation("service.settings.schema", needs_db=False)
async def schema(request: Nothing, env: Env) -> dict[str, Any]:
    shape = schema_of(Config)
    stages = shape["properties"]["projects"]["additionalProperties"]["properties"]["stages"]
    stages["items"] = {"anyOf": [{"type": "string"}, stages["items"]]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **shape}


@operation("service.settings.apply", needs_db=False)
async def apply(request: Apply, env: Env) -> Saved:
    document = parse_json(request.text, "The new configuration")
    if HIDDEN in request.text:  # It came from `config show`; the tokens stay as they are.
        document = _restore_tokens(document, parse_json(config_text(env.home), "config.json"))
    return _saved(env, replace_config(env.home, document, request.expected_hash))


@operation("service.settings.set", needs_db=False)
async def set_value(request: Set, env: Env) -> Saved:
    def change(document: dict[str, Any]) -> None:
        parent, key = _descend(document, request.path, create=True)
        parent[key] = _typed(request)

    return _saved(env, edit_config(env.home, change))


@operation("service.settings.unset", needs_db=False)
async def unset_value(request: Unset, env: Env) -> Saved:
    def change(document: dict[str, Any]) -> None:
        parent, key = _descend(document, request.path, create=False)
        if key not in parent:
            raise EnsoError(f"{request.path} is not set.")
        del parent[key]

    return _saved(env, edit_config(env.home, change))


def _saved(env: Env, config: Config) -> Saved:
    prepare_home(env.home)
    env.home.offline.unlink(missing_ok=True)
    install_bundled_jobs(env.home, config)
    env.changed("config")
    advice = [evolve(finding, level="warning") for finding in remarks(env.home, config)]
    return Saved(True, config_hash(env.home), advice)


def _typed(request: Set) -> object:
    """The value as JSON, unless it is not JSON or the key holds text: a model may be `5.10`."""
    shape = schema_of(Config)
    for key in request.path.split("."):
        shape = shape.get("properties", {}).get(key) or shape.get("additionalProperties") or {}
    if shape.get("type") == "string" and not request.value.startswith('"'):
        return request.value
    try:
        return parse_json(request.value, "The value")
    except EnsoError:
        return request.value


def _descend(document: dict[str, Any], path: str, *, create: bool) -> tuple[dict[str, Any], str]:
    *parents, last = path.split(".")
    for key in parents:
        document = document.setdefault(key, {}) if create else document.get(key, {})
        if not isinstance(document, dict):
            raise EnsoError(f"{path} leads through {key}, which is not an object.")
    return document, last


def _hide_tokens(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {k: HIDDEN if "token" in k.lower() and v else _hide_tokens(v) for k, v in value.items()}


def _restore_tokens(value: Any, old: Any) -> Any:
    if isinstance(value, dict):
        known = old if isinstance(old, dict) else {}
        return {key: _restore_tokens(item, known.get(key)) for key, item in value.items()}
    return old if value == HIDDEN else value
