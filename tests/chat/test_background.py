"""Background work, and asking before a command ends what an agent has left running."""

import json

import pytest

from enso.core.errors import EnsoError
from tests.chat.test_control import WAIT, release
from tests.chat.test_turns import replies, say
from tests.guests.test_guests import GUEST, guest, says  # noqa: F401
from tests.jobs.test_limits import Subscription, assert_goes_on
from tests.memory.support import on_disk
from tests.support.harness import eventually, is_running


async def reported(enso, opening):
    return await eventually(lambda: next((x for x in replies(enso) if x.startswith(opening)), ""))


async def running(enso, text):
    """Wait for the call whose message begins in this way, and return it."""
    return await eventually(
        lambda: next((x for x in enso.calls() if f"[Message]\n{text}" in x["prompt"]), None)
    )


def variables(call):
    return {name: value for name, value in call["env"].items() if name.startswith("ENSO_")}


def exposed(enso, call):
    subject = f"turn:{call['env']['ENSO_TURN_ID']}"
    return bool(enso.sql("SELECT 1 FROM _enso_exposed WHERE subject = ?", subject))


async def test_it_runs_beside_the_chat_whose_next_turn_knows_the_result(enso):
    async with enso.running():
        await enso.ask("SAY: Lisbon, then")
        assert "Started background work 1." in await enso.ask(f"/bg {WAIT}; touch found")
        work = await running(enso, WAIT)
        assert await enso.ask("SAY: still here") == "still here"
        assert "Background work 1, running: `RUN: while" in await enso.ask("/status")
        release(enso)
        assert await reported(enso, "Background work 1 is") == (
            "Background work 1 is done.\n\nwaited"
        )
        await enso.ask("And?")
        await enso.ask("Thanks")
        assert "found" in await enso.ask("/undo")
    first, _, _, told, later = enso.calls()
    assert "Agent:\n    Lisbon, then" in work["prompt"] and "[Recalled" not in work["prompt"]
    assert work["session"] != first["session"] == told["session"]
    assert "    waited" in told["prompt"] and "waited" not in later["prompt"]


async def test_it_is_bounded_and_can_be_stopped_and_run_again(enso):
    enso.configure(agent={"max_parallel": 2})
    async with enso.running():
        for _ in range(3):
            await enso.ask(f"/bg {WAIT}")
        work = await running(enso, WAIT)
        assert "which is the most" in await enso.ask("/bg SAY: a fourth")
        with pytest.raises(EnsoError, match="cannot start more"):
            await enso.call("chat.background.start", caller=variables(work), request="more")
        assert await enso.ask("SAY: free") == "free"  # A slot is kept for the chat.
        assert "Background work goes on" in await enso.ask("/stop")
        assert await enso.ask("/bg stop 3") == "Stopped background work 3."
        assert await enso.ask("/bg stop") == "Stopped background work 1, 2."
        await eventually(lambda: not is_running(work["pid"]))
        assert await enso.call("chat.background.list") == []
        release(enso)
        await say(enso, "/retry")
        await reported(enso, "Background work 1 is done.")


async def test_a_restart_reports_it_as_interrupted(enso):
    async with enso.running():
        await enso.ask(f"/bg {WAIT}")
        await running(enso, WAIT)
    async with enso.running():
        await reported(enso, "Background work 1 was interrupted while working on “RUN: while")
    assert len(enso.calls()) == 1


async def test_an_agent_starts_it_with_its_own_limits_and_not_in_the_persons_name(enso):
    async with enso.running():
        await say(enso, WAIT)
        turn = await running(enso, WAIT)
        enso.sql("INSERT INTO _enso_exposed VALUES (?, 0)", f"turn:{turn['env']['ENSO_TURN_ID']}")
        await enso.call("chat.background.start", caller=variables(turn), request="SAY: a secret")
        await reported(enso, "Background work 1 is done.")
        release(enso)
        await enso.ask("/clear")
        await enso.ask("And?")
        with pytest.raises(EnsoError, match="belongs to a chat"):
            await enso.call("chat.background.start", caller={"ENSO_JOB": "x"}, request="more")
    _, work, later = enso.calls()
    assert exposed(enso, work) and not exposed(enso, later)
    assert "may quote mail" in later["prompt"] and "a secret" not in later["prompt"]
    said = enso.sql("SELECT text FROM _enso_messages WHERE role = 'user'")
    assert said == [(WAIT,), ("And?",)]


async def test_an_agent_reaches_only_the_work_of_its_own_chat(enso):
    async with enso.running():
        await enso.call("workspaces.create", name="other")
        await enso.ask(f"/bg {WAIT}")
        await enso.ask("hello", workspace="other")
        stranger = variables(await running(enso, "hello"))
        assert await enso.call("chat.background.list", caller=stranger) == []
        with pytest.raises(EnsoError, match="No such background work"):
            await enso.call("chat.background.stop", caller=stranger, number=1)
        assert [each["number"] for each in await enso.call("chat.background.list")] == [1]


@pytest.mark.parametrize("how", [{"id": "1"}, {"words": "zanzibar"}])
async def test_forgetting_its_request_stops_it_and_leaves_no_copy(enso, how):
    async with enso.running():
        await enso.ask(f"/bg Zanzibar\n{WAIT}")
        work = await running(enso, "Zanzibar")
        assert "Zanzibar" in await enso.ask("/bg")
        await enso.call("memory.forget" if "id" in how else "memory.forget_matching", **how)
        await eventually(lambda: not is_running(work["pid"]))
        await reported(enso, "Background work 1 was stopped, since")
    assert b"Zanzibar" not in on_disk(enso)


@pytest.mark.slow
def test_a_single_message_waits_for_the_work_that_its_agent_starts(enso):
    printed = enso.cli("chat", "RUN: enso bg 'SAY: found it'").stdout
    assert "Started background work 1." in printed and "found it" in printed
    assert enso.json("bg", "list") == []
    assert "No such background work" in enso.cli("bg", "stop", 1, code=1).stderr


@pytest.mark.slow
async def test_it_goes_on_after_a_usage_limit_and_is_listed_meanwhile(enso):
    subscription = Subscription(enso)
    subscription.spend()
    async with enso.running():
        await enso.ask("/bg SAY: at last")
        assert "`!bg stop 1`" in await reported(enso, "Background work 1 has not finished.")
        assert "1, waiting for a usage limit" in await enso.ask("/bg")
        subscription.reset()
        await reported(enso, "Background work 1 is done.")
    assert_goes_on(*enso.calls(), "SAY: at last")
    assert enso.sql("SELECT * FROM _enso_sessions") == []


@pytest.mark.slow
@pytest.mark.usefixtures("guest")
async def test_a_guests_work_takes_their_file_asks_the_owner_and_stops_by_its_button(enso, bot):
    def is_asked():
        return "Allow" in bot.buttons()

    async with enso.running():
        document = bot.file(b"three quotes", file_name="quotes.txt")
        bot.say(user=GUEST, caption="/bg ASK: cat /etc/shells", document=document)
        await eventually(is_asked)
        assert await says(bot, "SAY: free") == "free"
        bot.press("Stop", user=GUEST)
        await eventually(lambda: not is_asked())
        assert await enso.call("chat.background.list") == []
    work = enso.calls()[0]
    assert "quotes.txt" in work["prompt"] and work["env"]["ENSO_WORKSPACE"] == "partner"
    ((chat, question),) = enso.sql("SELECT chat, text FROM _enso_outbox WHERE kind = 'question'")
    assert chat == "telegram:42"
    assert question.startswith("Background work 1 in the guest workspace partner asks:")


LEAVE_RUNNING = "EMIT: " + json.dumps(
    {"type": "system", "subtype": "background_tasks_changed", "tasks": [{"task_id": "1"}]}
)


async def test_a_command_that_would_end_what_the_agent_left_running_asks_first(enso):
    async with enso.running():
        await enso.ask(LEAVE_RUNNING)
        (call,) = enso.calls()
        for command in ("/repo off", "/new", "/model sonnet", "/compact", "/resume 1234", "/desk"):
            assert "has left a command running" in await enso.ask(command)
        assert "works in its workspace" in await enso.ask("/repo")
        assert is_running(call["pid"])
        ((button,),) = enso.sql("SELECT data FROM _enso_buttons")
        await enso.call("chat.press", workspace="default", data=button)
        await reported(enso, "The session is yours.")
        assert not is_running(call["pid"])
