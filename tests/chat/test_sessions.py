"""Sessions that move between the desk and a chat, and the commands that look after one."""

import json
import os
import re
import uuid

import pytest

from enso.chat.commands.catalog import suggestion
from tests.chat.test_control import add_grok
from tests.chat.test_turns import say
from tests.support.bot_api import OWNER
from tests.support.harness import eventually, is_running


def write_at_desk(enso, *records, id=None):
    """Add to a transcript as Claude Code does in the default workspace. Returns its id."""
    id = id or str(uuid.uuid4())
    name = re.sub(r"[^A-Za-z0-9]", "-", str(enso.home.workspace("default")))
    folder = enso.user_home / ".claude/projects" / name
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / f"{id}.jsonl").open("a") as file:
        file.writelines(f"{json.dumps(record)}\n" for record in records)
        file.write('{"lastPrompt": "a line that was cut sho\n')
    return id


def open_at_desk(enso, id):
    folder = enso.user_home / ".claude/sessions"
    folder.mkdir(exist_ok=True)
    (folder / "desk.json").write_text(json.dumps({"pid": os.getpid(), "sessionId": id}))


@pytest.mark.slow
async def test_a_desks_session_is_resumed_by_its_button_even_after_a_restart(enso, bot):
    id = write_at_desk(enso, {"customTitle": "*Fix* the total"}, {"lastPrompt": "thanks"})
    write_at_desk(enso, {"lastPrompt": "[Job nightly] Tidy up."})
    async with enso.running():
        bot.say("/sessions")
        await eventually(bot.buttons)
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_outbox WHERE state = 'delivered'"))
    assert list(bot.buttons()) == ["Resume 1"]
    assert "*Fix* the total" in bot.replies()[0]
    async with enso.running():
        bot.press("Resume 1")
        await eventually(lambda: "carries on" in bot.replies()[-1])
        bot.say("hello")
        (call,) = await eventually(enso.calls)
    assert call["session"] == id


async def test_a_session_that_is_open_at_the_desk_is_forked(enso):
    id = write_at_desk(enso, {"lastPrompt": "Fix the total"})
    open_at_desk(enso, id)
    async with enso.running():
        assert "There is no session" in await enso.ask("/resume ../../elsewhere")
        assert "so this is a fork" in await enso.ask(f"/resume {id[:8]}")
        await enso.ask("hello")
    fork, turn = enso.calls()
    assert fork["session"] == id and "--fork-session" in fork["argv"]
    assert turn["session"] == fork["argv"][fork["argv"].index("--session-id") + 1] != id


async def test_desk_ends_the_warm_process_and_lets_go_of_the_session(enso):
    async with enso.running():
        assert "no session to hand over" in await enso.ask("/desk")
        await enso.ask("hello")
        reply = await enso.ask("/desk")
        assert not is_running(enso.calls()[0]["pid"])
        await enso.ask("hello")
    handed, fresh = enso.calls()
    assert f"cd {handed['cwd']} && " in reply
    assert f"claude --resume {handed['session']}`" in reply
    assert fresh["session"] != handed["session"]


async def test_a_warm_process_is_replaced_once_the_desk_has_taken_a_turn(enso):
    async with enso.running():
        await enso.ask("hello")
        for entrypoint in ("sdk-cli", "cli"):
            record = {"type": "assistant", "entrypoint": entrypoint}
            write_at_desk(enso, record, id=enso.calls()[0]["session"])
            await enso.ask("hello")
    first, second, third = enso.calls()
    assert first["pid"] == second["pid"] != third["pid"]
    assert third["session"] == first["session"]


@pytest.mark.slow
async def test_a_session_from_one_persons_direct_messages_is_not_offered_to_another(enso, bot):
    enso.configure(
        transports={"telegram": {"allowed_users": [OWNER, 77]}},
        bindings={"telegram:77": "default"},
    )
    async with enso.running():
        bot.say("A surprise party")
        await eventually(bot.replies)
        id = write_at_desk(enso, {"lastPrompt": "[Chat origin]"}, id=enso.calls()[0]["session"])
        bot.say("/sessions", user=77)
        bot.say(f"/resume {id}", user=77)
        await eventually(lambda: len(bot.replies(77)) == 2)
        assert "A surprise party" in await enso.ask("/sessions")
    assert all(reply.startswith(("There are no", "There is no")) for reply in bot.replies(77))


async def test_status_shows_the_context_until_the_session_is_compacted(enso):
    counts = {"input_tokens": 1000, "cache_read_input_tokens": 500}
    line = {"type": "assistant", "message": {"content": [], "usage": counts}}
    async with enso.running():
        assert await enso.ask("/compact") == "There is no session to compact yet."
        await enso.ask(f"EMIT: {json.dumps(line)}")
        assert "Context: 1,500 tokens" in await enso.ask("/status")
        assert (await enso.ask("/compact keep the plan")).startswith("Compacted.")
        assert "Context: not reported yet" in await enso.ask("/status")
        assert (await enso.ask("/compact it\nFAIL: too short")).startswith("Not compacted.")
    turn, compaction, _ = enso.calls()
    assert compaction["prompt"] == "/compact keep the plan"
    assert compaction["session"] == turn["session"]


async def test_stop_ends_a_compaction_and_keeps_the_session(enso):
    async with enso.running():
        await enso.ask("hello")
        await say(enso, "/compact slowly\nSLEEP: 600")
        await eventually(lambda: len(enso.calls()) == 2)
        assert await enso.ask("/stop") == "Stopped."
        assert await enso.ask("SAY: next") == "next"
        await eventually(lambda: not is_running(enso.calls()[1]["pid"]))
    assert len({call["session"] for call in enso.calls()}) == 1


async def test_one_word_changes_the_model_and_the_provider_only_if_another_lists_it(enso):
    add_grok(enso)
    async with enso.running():
        assert "claude · sonnet · high" in await enso.ask("/model sonnet")
        enso.configure(defaults={"effort": "low"})
        assert "grok · spare · high" in await enso.ask("/model Spare")
        assert (await enso.ask("/model other")).startswith("Not changed: ")
        assert "claude · opus · low" in await enso.ask("/model default")
        assert await enso.ask("/stauts") == "There is no `/stauts`. Did you mean `/status`?"
    assert enso.calls() == []


@pytest.mark.parametrize(
    ("text", "meant"),
    [("!STPO", "!stop"), ("/session", "/sessions"), ("/modle sonnet", "/model")],
)
def test_a_slip_of_the_finger_gets_the_likely_command(text, meant):
    assert suggestion(text, "/!").endswith(f"Did you mean `{meant}`?")


@pytest.mark.parametrize(
    "text",
    ["/etc/hosts", "/tmp", "/review", "/report", "stauts", "/stop the server", "/stats of x"],
)
def test_other_words_go_to_the_agent(text):
    assert suggestion(text, "/!") == ""


async def test_a_slow_command_holds_up_no_other_chat_and_can_be_stopped(enso, bot):
    silent = enso.script("silent", "touch $HOME/started; exec sleep 300")
    enso.configure(providers={"silent": {"protocol": "acp", "path": str(silent)}})
    async with enso.running():
        bot.say("/sessions")
        await eventually((enso.user_home / "started").exists)
        assert "Workspace: default" in await enso.ask("/status")
        assert bot.replies() == []
        bot.say("/stop")
        bot.say("/status")
        await eventually(lambda: len(bot.replies()) == 2)
    assert bot.replies()[0] == "Stopped."
