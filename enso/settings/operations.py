"""Preparing a home, and reading and changing its config.json."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import trio
from attrs import evolve, frozen

from enso.config.agents import Agent
from enso.config.file import config_document, config_hash
from enso.config.model import Config
from enso.core.documents import parse_json, schema_of, to_json
from enso.core.errors import EnsoError
from enso.core.findings import Finding, Report
from enso.core.times import now
from enso.engine.wakeups import ConfigChanged
from enso.home.layout import prepare_home
from enso.jobs.bundled import install_bundled_jobs
from enso.operations import ROUTINE, Change, Env, Nothing, needs_consent, operation
from enso.providers.operations import first_config
from enso.settings.check import check_config, remarks
from enso.settings.format import FORMAT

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


_ONE_OFFS_STAY = Finding(
    "warning",
    "timezone",
    "What repeats follows the new zone. A reminder or beat that comes once keeps its moment.",
    "To see those in the new zone: enso heartbeat list",
)


@frozen
class Saved:
    ok: bool
    hash: str
    findings: list[Finding]


@frozen
class Zone:
    name: str
    time: str


@frozen
class Apply:
    text: str
    expected_hash: str | None = None


@frozen
class Set:
    path: str
    value: str


@frozen
class Key:
    path: str


@operation("settings.init", effect=ROUTINE, needs_db=False)
async def init(request: Nothing, env: Env) -> Prepared:
    created = prepare_home(env.home)
    with suppress(EnsoError):  # A broken config.json is for `config check` to explain.
        install_bundled_jobs(env.home, env.config)
    return Prepared(True, env.home.root, created, env.home.config.exists())


@operation("settings.begin", effect=needs_consent("Write the first config.json"), needs_db=False)
async def begin(request: Agent, env: Env) -> Saved:
    """Write a home's first config.json."""
    return await _saved(env, await env.source.replace(first_config(request), expected_hash=""))


@operation("settings.show", effect=ROUTINE, needs_db=False)
async def show(request: Nothing, env: Env) -> Shown:
    document = config_document(env.home)
    return Shown(env.home.config, config_hash(env.home), _hide_tokens(document))


@operation("settings.get", effect=ROUTINE, needs_db=False)
async def get_value(request: Key, env: Env) -> object:
    """The value that is in force, which is the default where the file has none."""
    in_force = json.loads(to_json(env.config)) | {"timezone": str(env.config.zone)}
    stated = config_document(env.home) if env.home.config.exists() else {}
    value = _hide_tokens(_overlaid(in_force, stated))
    for key in filter(None, request.path.split(".")):
        if value is None:
            break
        keys = list(value) if isinstance(value, dict) else []
        if key not in keys:
            raise EnsoError(
                f"config.json has no {request.path}.",
                hint=f"At that level it has: {', '.join(keys) or 'no keys'}",
            )
        value = value[key]
    return value


def _overlaid(defaults: Any, stated: Any) -> Any:
    if not (isinstance(defaults, dict) and isinstance(stated, dict)):
        return defaults if stated is None else stated
    return defaults | {key: _overlaid(defaults.get(key), item) for key, item in stated.items()}


@operation("settings.zone", effect=ROUTINE, needs_db=False)
async def zone(request: Nothing, env: Env) -> Zone:
    """The home's time zone, and the day and time that it is there."""
    found = env.config.zone
    return Zone(str(found), f"{now().astimezone(found):%A %H:%M}")


@operation("settings.check", effect=ROUTINE, needs_db=False)
async def check(request: Nothing, env: Env) -> Report:
    return Report.of(check_config(env.home))


@operation("settings.schema", effect=ROUTINE, needs_db=False)
async def schema(request: Nothing, env: Env) -> dict[str, Any]:
    shape = schema_of(FORMAT.shape)
    stages = shape["properties"]["projects"]["additionalProperties"]["properties"]["stages"]
    stages["items"] = {"anyOf": [{"type": "string"}, stages["items"]]}
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **shape}


async def _apply_changes(request: Apply, env: Env) -> list[Change]:
    new = _flattened(parse_json(request.text, "The new configuration"), "")
    old = {}
    with suppress(EnsoError):
        old = _flattened(config_document(env.home), "")
    lines = [f"Remove {path}" for path in old if path not in new]
    for path, value in new.items():
        if value != HIDDEN and (path not in old or old[path] != value):
            lines.append(_describe_setting(path, value))
    text = "\n".join(["Replace config.json:", *(lines or ["No value changes."])])
    return [Change(text, lasting="the new config.json")]


async def _set_changes(request: Set, env: Env) -> list[Change]:
    text = f"Change config.json:\n{_describe_setting(request.path, _typed(request))}"
    return [Change(text, lasting=f"the setting {request.path}")]


def _describe_setting(path: str, value: object) -> str:
    (shown,) = _hide_tokens({path.rpartition(".")[2]: value}).values()
    return f"Set {path} to {json.dumps(shown, ensure_ascii=False)}"


def _flattened(value: object, path: str) -> dict[str, object]:
    if not isinstance(value, dict) or not value:
        return {path.removeprefix("."): value}
    flat: dict[str, object] = {}
    for key, item in value.items():
        flat |= _flattened(item, f"{path}.{key}")
    return flat


@operation("settings.apply", effect=_apply_changes, needs_db=False)
async def apply(request: Apply, env: Env) -> Saved:
    document = parse_json(request.text, "The new configuration")
    if HIDDEN in request.text:  # It came from `config show`; the tokens stay as they are.
        document = _restore_tokens(document, config_document(env.home))
    return await _saved(env, await env.source.replace(document, request.expected_hash))


@operation("settings.set", effect=_set_changes, needs_db=False)
async def set_value(request: Set, env: Env) -> Saved:
    def change(document: dict[str, Any]) -> None:
        parent, key = _descend(document, request.path, create=True)
        parent[key] = _typed(request)

    saved = await _saved(env, await env.source.edit(change))
    if request.path == "timezone":
        return evolve(saved, findings=[*saved.findings, _ONE_OFFS_STAY])
    return saved


@operation("settings.unset", effect=needs_consent("Remove a key from config.json"), needs_db=False)
async def unset_value(request: Key, env: Env) -> Saved:
    def change(document: dict[str, Any]) -> None:
        parent, key = _descend(document, request.path, create=False)
        if key not in parent:
            raise EnsoError(f"{request.path} is not set.")
        del parent[key]

    return await _saved(env, await env.source.edit(change))


async def _saved(env: Env, config: Config) -> Saved:
    await trio.to_thread.run_sync(prepare_home, env.home)
    env.home.offline.unlink(missing_ok=True)
    await trio.to_thread.run_sync(install_bundled_jobs, env.home, config)
    env.source.current()  # A receiver that waits for its tokens hears of them through this.
    env.wakeups.send(ConfigChanged())
    advice = [evolve(finding, level="warning") for finding in remarks(env.home, config)]
    return Saved(True, config_hash(env.home), advice)


def _typed(request: Set) -> object:
    """The value as JSON, unless it is not JSON or the key holds text: a model may be `5.10`."""
    shape = schema_of(FORMAT.shape)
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
        if create:
            document = document.setdefault(key, {})
        else:
            document = document.get(key, {})
        if not isinstance(document, dict):
            raise EnsoError(f"{path} leads through {key}, which is not an object.")
    return document, last


def _hide_tokens(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    shown = {}
    for key, item in value.items():
        # Only text is a token. A provider that is named like one must not hide its settings.
        is_token = "token" in key.lower() and isinstance(item, str) and item
        shown[key] = HIDDEN if is_token else _hide_tokens(item)
    return shown


def _restore_tokens(value: Any, old: Any) -> Any:
    if isinstance(value, dict):
        known = old if isinstance(old, dict) else {}
        return {key: _restore_tokens(item, known.get(key)) for key, item in value.items()}
    return old if value == HIDDEN else value
