"""The models to choose from, and their prices, according to the models.dev catalog."""

import json
import logging
import math
import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Any

import trio
from attrs import Factory, evolve, frozen

from enso.config.agents import DEFAULT_MODEL, OFFLINE
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.files import decode, read_text, write_atomic
from enso.core.loose_json import as_list, as_record
from enso.core.times import now
from enso.network.download import download
from enso.operations import ROUTINE, Env, operation
from enso.providers.base import Provider
from enso.providers.catalog import PROVIDERS
from enso.providers.model import Price

URL = "https://models.dev/api.json"
FRESH = timedelta(hours=24)
MAX_CATALOG = 32 * 1024 * 1024
FETCH_SECONDS = 20
PRICES_FRESH = timedelta(days=7)
RETRY_AFTER = timedelta(hours=1)
log = logging.getLogger(__name__)


@frozen
class ListModels:
    all: bool = False
    refresh: bool = False


@frozen
class Model:
    """`provider` and `model` are as an agent triple writes them. Costs are USD a million tokens."""

    provider: str
    model: str
    configured: bool = False
    name: str | None = None
    context: float | None = None
    input_cost: float | None = None
    output_cost: float | None = None
    efforts: list[str] = Factory(list)
    tools: bool | None = None
    deprecated: bool = False


@frozen
class Models:
    models: list[Model]
    source: Path | None
    fetched_at: datetime | None
    warning: str | None


@frozen
class _Catalog:
    makers: dict[str, dict[str, Any]]
    path: Path
    fetched_at: datetime


@operation("providers.models.list", effect=ROUTINE, needs_db=False)
async def list_models(request: ListModels, env: Env) -> Models:
    own = _own_cache(env)
    warning = None
    catalog = await trio.to_thread.run_sync(_newest, own, _opencode_cache())
    if request.refresh or not catalog or abs(now() - catalog.fetched_at) > FRESH:
        try:
            catalog = await _refresh(env, own)
        except EnsoError as error:
            if catalog:
                fallback = "an earlier copy of the catalog"
            else:
                fallback = "only what is configured or suggested"
            warning = f"{error.message} Showing {fallback}."
    models = _select(catalog.makers if catalog else {}, env.config, request.all)
    if catalog is None:
        return Models(models, None, None, warning)
    return Models(models, catalog.path, catalog.fetched_at, warning)


async def price_of(env: Env, maker: str, model: str) -> Price | None:
    """What a model's tokens cost, if known. The catalog is fetched for this only under a budget."""
    own = _own_cache(env)
    if env.config.agent.daily_budget_usd is not None:
        await _keep_prices_fresh(env, own)
    copies = tuple((path, _written(path)) for path in (own, _opencode_cache()) if path.is_file())
    if not copies:
        return None
    return await trio.to_thread.run_sync(_price_in, copies, maker, model)


async def _keep_prices_fresh(env: Env, own: Path) -> None:
    """A turn waits for this, so a catalog that cannot be reached is not tried for every turn."""
    tried = own.with_suffix(".tried")
    for path, enough in ((own, PRICES_FRESH), (tried, RETRY_AFTER)):
        if path.is_file() and abs(now() - _written(path)) < enough:
            return
    try:
        await trio.to_thread.run_sync(write_atomic, tried, "")
        await _refresh(env, own)
    except (EnsoError, OSError) as error:
        log.warning("The prices of models were not fetched: %s", error)


@lru_cache(maxsize=32)
def _price_in(copies: tuple[tuple[Path, datetime], ...], maker: str, model: str) -> Price | None:
    """Read a price from the newest copy. The times are given so that a change is read anew."""
    catalog = _newest(*(path for path, _ in copies))
    cost = _at(catalog and catalog.makers, maker, model, "cost")
    fresh, cached, output = (_number(_at(cost, key)) for key in ("input", "cache_read", "output"))
    if fresh is None or output is None:
        return None
    return Price(fresh, fresh if cached is None else cached, output)


def _written(path: Path) -> datetime:
    return datetime.fromtimestamp(path.stat().st_mtime, UTC)


def _own_cache(env: Env) -> Path:
    return env.home.cache / "models.json"


def _opencode_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "opencode/models.json")


def _newest(*paths: Path) -> _Catalog | None:
    """The most recent of the caches that can be read."""
    for path in sorted(filter(os.path.isfile, paths), key=os.path.getmtime, reverse=True):
        with suppress(EnsoError):
            return _Catalog(_parse(read_text(path, MAX_CATALOG), str(path)), path, _written(path))
    return None


async def _refresh(env: Env, own: Path) -> _Catalog:
    url = env.variable("ENSO_MODELS_URL") or URL
    data = await download(url, MAX_CATALOG, FETCH_SECONDS)
    makers = await trio.to_thread.run_sync(_parse, decode(data, url), url)
    with suppress(OSError):  # The answer is as good without a cache.
        if env.home.root.is_dir():
            await trio.to_thread.run_sync(write_atomic, own, data)
    return _Catalog(makers, own, now())


def _parse(text: str, what: str) -> dict[str, dict[str, Any]]:
    """Each maker's models, by id."""
    with suppress(ValueError, RecursionError):
        listed = {name: _at(it, "models") for name, it in as_record(json.loads(text)).items()}
        makers = {name: models for name, models in listed.items() if as_record(models)}
        if makers:
            return makers
    raise EnsoError(f"{what} is not a catalog of models.")


def _select(makers: dict[str, dict[str, Any]], config: Config, everything: bool) -> list[Model]:
    """By default: what is configured, and what else those CLIs could use as an agent."""
    configured = _configured(config)
    found = {key: Model(*key, configured=True) for key in configured}
    for provider, maker in _pairs(makers, config, configured, everything):
        if not makers and provider.suggested_model != DEFAULT_MODEL:
            key = (provider.name, provider.suggested_model)
            found.setdefault(key, Model(*key))
        for name, entry in makers.get(maker, {}).items():
            key = (provider.name, f"{maker}/{name}" if provider.takes_any_maker else name)
            model = _describe(found.get(key) or Model(*key), entry)
            if everything or model.configured or (model.tools and not model.deprecated):
                found[key] = model
    return [found[key] for key in sorted(found)]


def _configured(config: Config) -> set[tuple[str, str]]:
    agents = config.agents().values()
    listed = {(name, model) for name, each in config.providers.items() for model in each.models}
    chosen = {(each.provider, each.model) for each in agents if each.provider != OFFLINE.provider}
    return listed | chosen


def _pairs(
    makers: dict[str, Any], config: Config, configured: set[tuple[str, str]], everything: bool
) -> Iterator[tuple[Provider, str]]:
    """Each provider to list, with a maker whose models it takes."""
    in_use = {*config.provider_names, *(provider for provider, _ in configured)}
    in_use.discard(OFFLINE.provider)
    for provider in PROVIDERS:
        is_wanted = everything or provider.name in in_use
        if provider.maker and (is_wanted or not in_use):
            yield provider, provider.maker
        elif provider.takes_any_maker and is_wanted:
            models = [model for name, model in configured if name == provider.name]
            named = {model.partition("/")[0] for model in models if "/" in model}
            for maker in makers if everything else named or [provider.name]:
                yield provider, maker


def _describe(model: Model, entry: object) -> Model:
    """The catalog is not ours, so a field of an unexpected shape counts as absent."""
    options = as_list(_at(entry, "reasoning_options"))
    name = _at(entry, "name")
    ladders = (_at(option, "values") for option in options if _at(option, "type") == "effort")
    return evolve(
        model,
        name=name if isinstance(name, str) else None,
        context=_number(_at(entry, "limit", "context")),
        input_cost=_number(_at(entry, "cost", "input")),
        output_cost=_number(_at(entry, "cost", "output")),
        efforts=[rung for ladder in ladders for rung in as_list(ladder) if isinstance(rung, str)],
        tools=_at(entry, "tool_call") is True,
        deprecated=_at(entry, "status") == "deprecated",
    )


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = as_record(value).get(key)
    return value


def _number(value: object) -> float | None:
    if isinstance(value, int | float) and abs(value) < math.inf:
        return value
    return None
