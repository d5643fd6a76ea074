import sys

import pytest

from tests.support.harness import ROOT


@pytest.mark.parametrize("model", ["default", "one-that-it-cannot-be-given"])
async def test_four_methods_are_enough_and_a_replayed_history_stays_out_of_the_chat(enso, model):
    args = ["-IS", str(ROOT / "tests/support/minimal_acp.py")]
    enso.configure(
        providers={"tiny": {"protocol": "acp", "path": sys.executable, "args": args}},
        defaults={"provider": "tiny", "model": model},
    )
    async with enso.running():
        assert [await enso.ask("hello") for _ in range(3)] == [f"Answer {n}." for n in (1, 2, 3)]
        await enso.call("jobs.create", name="count", schedule="@yearly", prompt="Go on")
        assert (await enso.call("jobs.run", name="count"))["output"] == "Answer 1."


async def test_an_agent_that_cannot_load_a_session_is_not_asked_to(enso):
    args = ["-IS", str(ROOT / "tests/support/minimal_acp.py"), "--no-load"]
    enso.configure(
        providers={"tiny": {"protocol": "acp", "path": sys.executable, "args": args}},
        defaults={"provider": "tiny", "model": "default"},
        agent={"live_seconds": 0},
    )
    async with enso.running():
        await enso.ask("hello")
        assert (await enso.ask("again")).endswith("this is a new one.)\n\nAnswer 1.")
