import json
import uuid

import pytest
import trio

from enso.chat.turn import RunningTurn
from tests.memory.support import on_disk
from tests.support.harness import eventually, is_running


async def say(enso, text, workspace="default"):
    await enso.call("chat.say", workspace=workspace, text=text)


def replies(enso):
    return [text for (text,) in enso.sql("SELECT text FROM _enso_outbox ORDER BY id")]


async def test_a_turn_runs_in_the_workspace_and_the_next_resumes_its_session(enso):
    enso.configure(agent={"live_seconds": 0})
    async with enso.running():
        assert await enso.ask("SAY: one") == "one"
        assert await enso.ask("RUN: command -v enso") == str(enso.home.bin / "enso")
    first, second = enso.calls()
    assert first["cwd"] == str(enso.home.workspace("default"))
    assert first["prompt"].startswith("[Chat origin — written by Enso for this turn;")
    assert first["env"]["ENSO_ORIGIN_TRANSPORT"] == "terminal"
    assert "--session-id" in first["argv"] and "--resume" in second["argv"]
    assert second["session"] == first["session"]
    assert enso.sql("SELECT input_tokens, cost_usd FROM _enso_usage") == [(80, 0.01), (80, 0.01)]


async def test_clear_during_a_turn_still_forgets_that_turns_session(enso):
    gate = enso.home.workspace("default") / "go"
    async with enso.running():
        await say(enso, "RUN: while [ ! -e go ]; do sleep 0.02; done")
        await eventually(enso.calls)
        await enso.ask("/new")
        gate.touch()
        await enso.ask("hello")
    assert "--session-id" in enso.calls()[1]["argv"]


async def test_stop_ends_a_child_that_ignores_term_drops_the_queue_and_keeps_the_session(enso):
    pid_file = enso.home.workspace("default") / "pid"
    async with enso.running():
        await say(enso, """RUN: setsid -f sh -c 'trap "" TERM; echo $$ >pid; sleep 300'""")
        await say(enso, "SAY: never")
        pid = int(await eventually(lambda: pid_file.exists() and pid_file.read_text()))
        assert await enso.ask("!STOP") == "Stopped. Dropped 1 queued message."
        assert await enso.ask("SAY: after") == "after"
    assert not is_running(pid)
    assert len({call["session"] for call in enso.calls()}) == 1
    assert "never" not in replies(enso)


async def test_a_message_that_stop_dropped_can_be_forgotten(enso):
    async with enso.running():
        await say(enso, "SLEEP: 300")
        await say(enso, "The pin is zwqxkv")
        await enso.ask("!stop")
        (dropped,) = (await enso.call("memory.search", query="pin"))["items"]
        await enso.call("memory.forget", id=dropped["id"])
        assert b"qxkv" not in on_disk(enso)


async def test_a_restart_reports_the_running_turn_runs_the_queue_and_retry_runs_it_again(enso):
    async with enso.running():
        await say(enso, "RUN: [ -e seen ] && echo redone || { touch seen; sleep 300; }")
        await say(enso, "SAY: second")
        await say(enso, "SAY: third")
        await eventually((enso.home.workspace("default") / "seen").exists)
    async with enso.running():
        await eventually(lambda: len(replies(enso)) == 3)
        assert "`!retry`" in replies(enso)[0]
        assert replies(enso)[1:] == ["second", "third"]
        assert await enso.ask("/retry") == "redone"
        assert (await enso.ask("/retry")).startswith("There is no interrupted")


async def test_a_crash_in_one_conversation_leaves_the_others_running(enso, monkeypatch):
    run = RunningTurn.run

    async def faulty(self):
        if self.claim.turn.message.text == "boom":
            raise RuntimeError("injected")
        await run(self)

    monkeypatch.setattr(RunningTurn, "run", faulty)
    async with enso.running():
        await enso.call("workspaces.create", name="other")
        await say(enso, "RUN: while [ ! -e go ]; do sleep 0.02; done; echo survived", "other")
        await eventually(enso.calls)
        assert "interrupted" in await enso.ask("boom")
        assert await enso.ask("SAY: recovered") == "recovered"
        (enso.home.workspace("other") / "go").touch()
        await eventually(lambda: "survived" in replies(enso))
        assert "RuntimeError: injected" in json.dumps(await enso.call("service.status"))


async def test_a_forgotten_session_is_replaced_once_and_a_rate_limit_keeps_it(enso):
    async with enso.running():
        await enso.ask("hello")
        assert "rate or usage limit" in await enso.ask("FAIL: API Error: 429")
        (enso.home.root / "sessions-are-gone").touch()
        assert (await enso.ask("SAY: fresh")).endswith("this is a new one.)\n\nfresh")
    first, limited, refused, fresh = (call["session"] for call in enso.calls())
    assert first == limited == refused != fresh
    assert enso.sql("SELECT id FROM _enso_sessions") == [(fresh,)]


@pytest.mark.parametrize("session", ["../../etc", str(uuid.UUID(int=7))])
async def test_a_session_id_that_breaks_the_contract_is_reported_and_not_stored(enso, session):
    line = json.dumps({"type": "system", "subtype": "init", "session_id": session})
    async with enso.running():
        assert "protocol error" in await enso.ask(f"EMIT: {line}")
    assert enso.sql("SELECT * FROM _enso_sessions") == []


async def test_a_300_kb_prompt_and_a_12_mb_line_both_work(enso):
    async with enso.running():
        big = "RUN: head -c 12000000 /dev/zero | tr '\\0' y"
        assert await enso.ask(f"{'x' * 300_000}\n{big}\nSAY: fine") == "fine"
    assert "x" * 300_000 in enso.calls()[0]["prompt"]


async def test_each_way_of_failing_is_one_plain_sentence(enso):
    async with enso.running():
        assert await enso.ask("SAY: ") == "The agent finished with no answer."
        assert await enso.ask("FAIL: Not logged in") == (
            "Claude Code is not signed in: run `claude auth login` on Enso's machine."
        )
        enso.configure(agent={"timeout": 1})
        assert "after 1s, the time limit" in await enso.ask("SLEEP: 300")
        enso.configure(providers={"claude": {"path": "/nowhere/claude"}})
        assert "providers.claude.path" in await enso.ask("hello")


async def test_config_is_reread_each_turn_and_the_last_valid_one_stays(enso, caplog):
    agent = {"provider": "claude", "model": "sonnet", "effort": "ultra"}
    override = {"agent": agent, "providers": {"claude": {"args": ["--mine"]}}}
    async with enso.running():
        enso.configure(providers={"claude": {"args": ["--global"]}})
        enso.configure(workspaces={"default": override})
        await enso.ask("hello")
        enso.home.config.write_text("{,}")
        await enso.ask("hello")
        # The notice about the file must not be the last word in the next exchange.
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_notices WHERE subject = 'config'"))
        assert "Agent: claude · sonnet · max" in await enso.ask("/status")
    for call in enso.calls():
        assert call["argv"][-1] == "--mine" and "--global" not in call["argv"]
        assert "--model sonnet --effort max" in " ".join(call["argv"])
    assert caplog.text.count("line 1, column 2") == 1


async def test_a_closed_gate_keeps_messages_until_it_opens(enso):
    enso.home.maintenance.write_text("{}")
    async with enso.running():
        await say(enso, "SAY: later")
        await trio.sleep(0.2)
        assert enso.calls() == []
        enso.home.maintenance.unlink()
        await eventually(lambda: replies(enso) == ["later"])
