import json
import os
import time

import pytest

from enso.providers.model import Usage
from enso.providers.models import price_of
from enso.wiring import open_env
from tests.support.loopback import Loopback

EFFORTS = [{"type": "toggle"}, {"type": "effort", "values": ["low", "high"]}]


def catalog(newest):
    facts = {"cost": {"input": 3, "output": 15}, "limit": {"context": 200000}}
    anthropic = {
        newest: {"tool_call": True, "reasoning_options": EFFORTS, **facts},
        "retired": {"tool_call": True, "status": "deprecated"},
        "odd": {"tool_call": False, "cost": "free", "reasoning_options": 1},
    }
    router = {"lab/model": {"tool_call": True}}
    return {"anthropic": {"models": anthropic}, "router": {"models": router}, "broken": None}


class ModelsDev(Loopback):
    answer = (200, catalog("fetched"))
    asked = 0

    def handle(self, request, body):
        self.asked += 1
        request.reply(*self.answer)


@pytest.fixture
def site(enso, monkeypatch):
    enso.env = open_env(enso.home, "command")
    with ModelsDev() as server:
        monkeypatch.setenv("ENSO_MODELS_URL", f"{server.url}/api.json")
        monkeypatch.setenv("XDG_CACHE_HOME", "")
        yield server


def cache(path, content, hours_old):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    os.utime(path, (time.time() - hours_old * 3600,) * 2)
    return path


async def ids(enso, **args):
    return [each["model"] for each in (await enso.call("providers.models.list", **args))["models"]]


async def test_the_catalog_is_fetched_once_and_narrowed_to_the_providers_in_use(enso, site):
    assert await ids(enso) == ["fetched", "opus"]
    assert {"retired", "odd", "anthropic/fetched", "router/lab/model"} < set(
        await ids(enso, all=True)
    )
    enso.configure(providers={"opencode": {"models": ["router/mine"]}})
    assert await ids(enso) == ["fetched", "opus", "router/lab/model", "router/mine"]
    assert site.asked == 1
    printed = enso.cli("models", env={"ENSO_MODELS_URL": site.url}).stdout
    assert "claude fetched 200,000 $3 / $15 low high" in " ".join(printed.split())


@pytest.mark.parametrize("variable", ["", "elsewhere"])
async def test_opencodes_cache_is_reused_and_never_written(enso, site, monkeypatch, variable):
    folder = enso.user_home / (variable or ".cache")
    monkeypatch.setenv("XDG_CACHE_HOME", variable and str(folder))
    theirs = cache(folder / "opencode/models.json", catalog("borrowed"), hours_old=1)
    assert (await ids(enso), site.asked) == (["borrowed", "opus"], 0)
    assert list(enso.home.cache.iterdir()) == []

    before = cache(theirs, catalog("borrowed"), hours_old=30).stat()
    assert await ids(enso) == ["fetched", "opus"]
    assert theirs.stat().st_mtime_ns == before.st_mtime_ns
    assert json.loads((enso.home.cache / "models.json").read_text()) == catalog("fetched")


@pytest.mark.parametrize("answer", [(503, {}), (200, b"<html>Sign in"), (200, {"error": "no"})])
async def test_without_the_site_any_readable_copy_serves(enso, site, answer):
    site.answer = answer
    found = await enso.call("providers.models.list")
    assert "only what is configured" in found["warning"]
    assert [each["model"] for each in found["models"]] == ["opus"]

    cache(enso.home.cache / "models.json", catalog("old"), hours_old=900)
    cache(enso.user_home / ".cache/opencode/models.json", ["damaged"], hours_old=0)
    assert "earlier copy" in (await enso.call("providers.models.list"))["warning"]
    assert await ids(enso) == ["old", "opus"]


async def test_prices_are_fetched_only_under_a_budget_and_not_for_every_turn(enso, site):
    assert await price_of(enso.env, "anthropic", "fetched") is None
    assert site.asked == 0
    enso.configure(agent={"daily_budget_usd": 5})
    site.answer = (503, {})
    for _ in range(2):
        assert await price_of(enso.env, "anthropic", "fetched") is None
    assert site.asked == 1

    site.answer = (200, catalog("fetched"))
    cache(enso.home.cache / "models.tried", "", hours_old=2)
    price = await price_of(enso.env, "anthropic", "fetched")
    assert price.applied_to(Usage(1000, 2000, 100)).cost_usd == pytest.approx(0.0105)
    assert price.applied_to(Usage()) == Usage()
    assert await price_of(enso.env, "anthropic", "odd") is None
    assert site.asked == 2


async def test_without_a_catalog_each_provider_still_has_a_model_to_offer(enso, site):
    site.answer = (503, {})
    enso.configure(providers={"codex": {}})
    assert await ids(enso) == ["opus", "gpt-6.2-sol"]
