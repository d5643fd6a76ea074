import pytest

from tests.support.bot_api import TOKEN
from tests.support.harness import eventually, is_running, until


async def test_a_message_is_answered_once_and_strangers_are_ignored(enso, bot):
    async with enso.running():
        bot.say("SAY: intruder", user=7)
        first = bot.say("SAY: one")
        bot.say("SAY: one", message_id=first)
        bot.say("SAY: two")
        await eventually(lambda: "two" in bot.replies())
        assert (await enso.call("service.status"))["transports"]["telegram"]["receiving"]
    assert bot.replies() == ["one", "two"]
    assert bot.replies(7) == []
    assert 'Sender: "Owner" (42)\nLocation: direct message (42)\n\n' in enso.calls()[0]["prompt"]


async def test_a_long_turn_shows_a_silent_status_and_answers_in_a_new_message(enso, bot):
    async with enso.running():
        bot.say("RUN: while [ ! -e go ]; do sleep 0.02; done; echo done")
        status = (await eventually(lambda: bot.sent))[0]
        (enso.home.workspace("default") / "go").touch()
        await eventually(lambda: bot.replies() and bot.deleted)
    assert status["text"].startswith("claude · opus · high · ")
    assert (bot.replies(), bot.deleted) == (["done"], [status["message_id"]])


async def test_an_allowed_but_unbound_user_is_told_once(enso, bot):
    enso.configure(transports={"telegram": {"allowed_users": [42, 43]}})
    async with enso.running():
        bot.say("hello", user=43)
        bot.say("hello again", user=43)
        bot.say("SAY: last")
        await eventually(lambda: bot.replies() and bot.replies(43))
    (notice,) = bot.replies(43)
    assert "bindings.telegram:43" in notice


def test_after_a_kill_the_provider_is_reaped_and_the_queue_runs(enso, bot):
    service = enso.serve()
    bot.say("SLEEP: 300")
    bot.say("SAY: queued")
    until(lambda: enso.calls() and not bot.pending)
    service.kill()
    service.wait()
    enso.serve()
    until(lambda: len(bot.replies()) == 2)
    assert "interrupted" in bot.replies()[0] and bot.replies()[1] == "queued"
    assert not is_running(enso.calls()[0]["pid"])


@pytest.mark.slow
def test_a_restart_that_is_delivered_again_restarts_once(enso, bot):
    enso.serve()
    message = bot.say("/restart")
    until(lambda: enso.home.log.read_text().count("Enso is starting") == 2)
    bot.say("/restart", message_id=message)
    bot.say("SAY: back")
    until(lambda: "back" in bot.replies())
    assert bot.replies() == ["Restarting.", "back"]
    assert enso.home.log.read_text().count("Enso is starting") == 2
    assert TOKEN not in enso.home.log.read_text()
