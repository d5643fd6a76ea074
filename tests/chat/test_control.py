"""Warm processes, steering, the choice of agent, fallback and voice notes."""

import json
import os

import pytest

from tests.chat.test_turns import replies, say
from tests.support.bot_api import BotApi
from tests.support.harness import eventually, is_running

WAIT = "RUN: while [ ! -e go ]; do sleep 0.02; done; echo waited"
SPARE = {"provider": "grok", "model": "spare", "effort": "low"}


def release(enso):
    (enso.home.workspace("default") / "go").touch()


def pids(enso):
    return [call["pid"] for call in enso.calls()]


def add_grok(enso, answer="from grok"):
    """A second provider, which keeps its prompts in a file. Returns a reader of the last one."""
    result = json.dumps({"type": "result", "result": answer})
    script = enso.script("grok", f"cat > \"$ENSO_HOME/grok-prompt\"; echo '{result}'")
    enso.configure(
        providers={"grok": {"path": str(script), "models": ["spare"], "args": ["--once"]}}
    )
    enso.configure(agent={"sandbox": False})
    return (enso.home.root / "grok-prompt").read_text


async def test_a_warm_process_takes_the_next_turn_and_a_dead_one_is_resumed(enso):
    async with enso.running():
        assert [await enso.ask(f"SAY: {word}") for word in ("a", "b")] == ["a", "b"]
        os.kill(pids(enso)[0], 9)
        assert await enso.ask("SAY: c") == "c"
        assert "failed" in await enso.ask("RUN: kill -9 $PPID")
        assert await enso.ask("SAY: d") == "d"
    first, second, third, fourth, fifth = pids(enso)
    assert first == second != third == fourth != fifth
    assert not is_running(fifth)
    assert len({call["session"] for call in enso.calls()}) == 1
    assert enso.sql("SELECT round(cost_usd, 2) FROM _enso_usage LIMIT 3") == [(0.01,)] * 3


async def test_a_change_to_what_a_process_started_with_ends_it(enso):
    async with enso.running():
        await enso.ask("hello")
        for change in (
            lambda: enso.configure(providers={"claude": {"args": ["--mine"]}}),
            lambda: enso.configure(memory={"enabled": False}),
            lambda: enso.configure(defaults={"effort": "low"}),
            lambda: (enso.home.workspace("default") / "AGENTS.md").write_text("Be brief."),
        ):
            change()
            await enso.ask("hello")
        await enso.ask("/clear")
        await enso.ask("hello")
        assert [is_running(pid) for pid in pids(enso)] == [False] * 5 + [True]


async def test_warm_processes_are_capped_and_expire(enso):
    enso.configure(agent={"live_seconds": 300, "max_live": 1})
    async with enso.running():
        await enso.call("workspaces.create", name="other")
        await enso.ask("hello")
        enso.configure(agent={"live_seconds": 1})
        await enso.ask("hello", "other")
        await eventually(lambda: not any(map(is_running, pids(enso))))


async def test_what_a_warm_process_sends_is_not_shown_to_its_next_turn(enso):
    async with enso.running():
        await enso.ask("hello")
        await enso.ask("RUN: enso message send heron")
        await enso.ask("hello")
    assert "heron" in replies(enso)
    assert len(set(pids(enso))) == 1
    assert "heron" not in enso.calls()[2]["prompt"]


async def test_a_steer_joins_a_live_turn(enso):
    async with enso.running():
        await say(enso, WAIT)
        await eventually(enso.calls)
        assert await enso.ask("/steer SAY: turned") == "Added to the running turn."
        release(enso)
        await eventually(lambda: "turned" in replies(enso))
        assert await enso.ask("/steer SAY: nothing was running") == "nothing was running"
        assert await enso.ask("/steer") == "Say what to add: `/steer TEXT`"
    assert len(enso.calls()) == 2


async def test_a_steer_that_cannot_be_taken_says_so_and_runs_next(enso):
    enso.run_once_per_turn()
    async with enso.running():
        await say(enso, WAIT)
        await eventually(enso.calls)
        await say(enso, "!steer SAY: later")
        await eventually(lambda: replies(enso))
        release(enso)
        await eventually(lambda: len(replies(enso)) == 3)
    queued = "The running turn cannot be steered, so this is queued as the next one."
    assert replies(enso) == [queued, "waited", "later"]


async def test_model_switches_this_conversation_and_each_provider_hears_what_it_missed(enso):
    grok_prompt = add_grok(enso)
    async with enso.running():
        await enso.ask("The word is otter.\nSAY: noted")
        assert "- `grok`: `spare`" in await enso.ask("/model")
        for bad in ("grok other low", "nobody m low", "grok spare very"):
            assert (await enso.ask(f"/model {bad}")).startswith("Not changed: ")
        assert "grok · spare · xhigh" in await enso.ask("/model Grok spare ultra")
    async with enso.running():
        assert "Agent: grok · spare · xhigh" in await enso.ask("/status")
        assert await enso.ask("Now heron.") == "from grok"
        assert "User:\n    The word is otter.\n    SAY: noted\nAgent:\n    noted" in grok_prompt()
        await enso.ask("/model default")
        await enso.ask("hello")
        await enso.ask("hello")
        await enso.ask("/clear")
        await enso.ask("/model grok spare low")
        await enso.ask("hello")
    first, back, again = enso.calls()
    assert back["session"] == first["session"]
    assert "Now heron." in back["prompt"] and "otter" not in back["prompt"]
    assert "Recent exchanges" not in again["prompt"] + grok_prompt()


async def test_a_fallback_answers_a_limit_but_never_after_a_tool_has_run(enso):
    add_grok(enso)
    also_limited = {"provider": "claude", "model": "sonnet", "effort": "high"}
    enso.configure(agent={"fallback": [also_limited, SPARE]})
    async with enso.running():
        assert await enso.ask("FAIL: API Error: 429") == (
            "(Claude Code (opus) hit a usage limit, so this went to claude · sonnet · high.)\n\n"
            "(Claude Code (sonnet) hit a usage limit, so this went to grok · spare · low.)\n\n"
            "from grok"
        )
        assert "usage limit" in await enso.ask("RUN: true\nFAIL: API Error: 429")
        assert "not signed in" in await enso.ask("FAIL: Not logged in")
    models = [model for (model,) in enso.sql("SELECT model FROM _enso_usage")]
    assert models == ["opus", "sonnet", "spare", "opus", "opus"]


@pytest.mark.parametrize(
    ("command", "heard", "attached"),
    [
        ("cat", "[Message]\n[Voice note, transcribed]\nSAY: spoken", False),
        ("sh -c 'cat \"$1\"' - {file}", "[Voice note, transcribed]\nSAY: spoken", False),
        ("false", "with agent.transcribe: It exited with status 1.", True),
        (None, "[Attachments]", True),
    ],
)
async def test_a_voice_note_becomes_its_transcript_or_stays_a_file(enso, command, heard, attached):
    with BotApi() as bot:
        enso.configure(**bot.config(), agent={"transcribe": command})
        async with enso.running():
            bot.say(voice=bot.file(b"SAY: spoken\n"))
            await eventually(lambda: ("ok" if attached else "spoken") in bot.replies())
        assert ("Install" in bot.buttons()) == (len(bot.replies()) == 2) == (not command)
    (call,) = enso.calls()
    assert heard in call["prompt"]
    assert ("/uploads/" in call["prompt"]) == attached
    ((stored,),) = enso.sql("SELECT message ->> 'text' FROM _enso_turns")
    assert ("spoken" in stored) != attached
