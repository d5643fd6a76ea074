from datetime import timedelta

import pytest

from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.times import now, parse_instant, to_ms
from enso.providers.model import Turn
from enso.runs.agent import BackgroundWork, ask_agent
from enso.runs.budget import background_held


def spend(enso, at, cost, kind="job", name="digest", model="opus"):
    row = (to_ms(at), kind, name, "default", "claude", model, 80, 20, 10, cost)
    enso.sql("INSERT INTO _enso_usage VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *row)


def brief(lines):
    return [(line["name"], line["turns"], line["cost_usd"], line["unpriced"]) for line in lines]


async def test_totals_follow_the_zones_days_and_unknown_cost_stays_unknown(enso):
    enso.configure(timezone="Europe/Berlin")
    async with enso.offline() as env:
        # The 26th has 25 hours.
        for at, cost in (("25T23:59", 0.1), ("26T00:00", 0.2), ("26T23:59", 0.1), ("24T12:00", 9)):
            spend(enso, parse_instant(f"2025-10-{at}", env.config.zone), cost)
        spend(enso, parse_instant("2025-10-27", env.config.zone), None, "chat", "slack:C01", "m")
        spent = await enso.call("usage.report", since="2025-10-25")
        with pytest.raises(EnsoError, match="not a valid date"):
            await enso.call("usage.report", since="lately")
    days = [("2025-10-25", 1, 0.1, 0), ("2025-10-26", 2, 0.3, 0), ("2025-10-27", 1, None, 1)]
    assert brief(spent["days"]) == days
    assert brief(spent["jobs"]) == [("job:digest", 3, 0.4, 0), ("chat", 1, None, 1)]
    assert brief(spent["models"]) == [("claude opus", 3, 0.4, 0), ("claude m", 1, None, 1)]
    assert brief(spent["workspaces"]) == [("default", 4, 0.4, 1)]
    table = enso.cli("usage", "--since", "2025-10-25").stdout
    assert "2025-10-27 1 80 20 10 unknown" in " ".join(table.split())
    assert table.endswith("Cost since 2025-10-25 00:00: $0.40 + 1 unknown\n")


async def test_the_budget_holds_background_work_with_one_notice_and_chat_goes_on(enso):
    enso.configure(agent={"daily_budget_usd": 0.02})
    async with enso.running() as env:
        assert (await enso.ask("/usage")).startswith("No agent has run since ")
        spend(enso, now() - timedelta(hours=25), 5)
        await enso.ask("hello")
        assert await background_held(env) is None
        turn = Turn(env.config.defaults, "default", "hello", 60, {"ENSO_RUN_ID": "1"})
        await ask_agent(
            env, turn, BackgroundWork("job", "digest", 0, "Job", Place("terminal", "default"))
        )
        for _ in range(3):
            assert "daily budget of $0.02" in await background_held(env)
        assert await enso.ask("SAY: still here") == "still here"
        assert "- `chat`: 2 turns, 220 tokens, cost $0.02" in await enso.ask("/usage 2d")
        enso.configure(agent={"daily_budget_usd": 1})
        assert await background_held(env) is None
    assert len(enso.sql("SELECT 1 FROM _enso_outbox WHERE text LIKE '%daily budget%'")) == 1
