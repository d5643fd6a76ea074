"""What the real CLIs send to the model, since that is what their owner pays for."""

import json
import subprocess

import pytest

from tests.providers.test_models import cache
from tests.real.person import Person, enso_tool

pytestmark = [pytest.mark.real, pytest.mark.timeout(300)]
FOR_CODING = ("ReportFindings", "code-review", "Co-Authored-By")


def texts_of(request):
    """Its tools and then each text, without the marks that say how far to cache."""
    yield json.dumps([request.get("tools"), request.get("instructions")])
    yield from (block["text"] for block in request.get("system", ()))
    for item in request.get("messages") or request["input"]:
        content = item.get("content") or json.dumps(item)
        if isinstance(content, str):
            yield content
        else:
            yield from (block.get("text") for block in content)


def test_a_new_process_sends_the_same_opening_and_adds_little(real):
    real.start_anew()
    real.configure(agent={"live_seconds": 0})
    person = Person(real)
    for word in ("one", "two"):
        assert person.ask(f"SAY: {word}") == word
    first, second = (list(texts_of(request)) for request in real.model.requests)
    assert second[: len(first)] == first
    # Codex names a new folder of its own among its paths, and so lists them all again.
    assert len("".join(second[len(first) :])) < (5000 if real.provider == "codex" else 500)
    assert "enso-heartbeat" in "".join(first)


@pytest.mark.parametrize("real", ["claude"], indirect=True)
def test_claude_code_has_what_coding_needs_only_in_a_repository(real):
    real.start_anew()
    person = Person(real)
    explained = person.ask(enso_tool(real, "job_create"))
    assert "inputSchema" in explained and '"description"' in explained
    subprocess.run(["git", "init", "-q", real.user_home / "shop"], check=True)
    person.ask("/repo ~/shop")
    person.ask("SAY: there")
    in_workspace, *_, in_repository = map(json.dumps, real.model.requests)
    assert [word for word in FOR_CODING if word in in_workspace] == []
    assert [word for word in FOR_CODING if word not in in_repository] == []
    assert "ScheduleWakeup" not in in_workspace + in_repository


@pytest.mark.parametrize("real", ["codex"], indirect=True)
def test_the_budget_holds_codex_by_the_catalogs_prices(real):
    real.start_anew()
    model = real.json("config", "show")["config"]["defaults"]["model"]
    cost = {"input": 1000, "cache_read": 100, "output": 5000}
    cache(real.home.cache / "models.json", {"openai": {"models": {model: {"cost": cost}}}}, 1)
    real.configure(agent={"daily_budget_usd": 0.2})
    person = Person(real)
    for _ in range(2):
        person.ask("SAY: hi")
    # Each turn has 80 fresh tokens, 20 cached ones and 10 of output.
    assert real.sql("SELECT round(cost_usd, 6) FROM _enso_usage") == [(0.132,), (0.132,)]
    assert "daily budget" in real.cli("today").stdout
