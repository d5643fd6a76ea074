"""Buttons that outlast a restart, act once and obey only allowed people."""

import pytest

from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.outbox import button_store
from enso.outbox.model import Action, Offer
from enso.outbox.notices import tell_once
from enso.outbox.store import add_background, add_reply
from tests.support.harness import eventually
from tests.support.slack_api import DM, GENERAL, GUEST

OWNER = Place("telegram", "42")
GRANT = Action("Grant", "authority.add", {"rule": "web"})
FAIL = Action("Fail", "authority.revoke", {"id": 99})
OFFER = Offer("May it **browse**?", [GRANT, FAIL], subject="browsing")


def grants(enso):
    return enso.sql("SELECT rule FROM _enso_grants")


async def answer_to(bot, press):
    return await eventually(lambda: bot.answers.get(press))


async def test_a_button_works_after_a_restart_and_only_the_first_press_counts(enso, bot):
    async with enso.running() as env:
        await env.db.write(tell_once, "browsing", "first", OWNER, OFFER)
        showing = await eventually(bot.buttons)
    async with enso.running():
        presses = [bot.press_data(*showing[label]) for label in ("Grant", "Grant", "Fail")]
        answers = [await answer_to(bot, press) for press in presses]
        await eventually(lambda: not bot.buttons())
    assert answers == ["You pressed Grant.", *["That button is no longer active."] * 2]
    assert grants(enso) == [("web",)]
    assert [each["text"] for each in bot.showing.values()] == [
        "May it browse?\n\nGrant was pressed."
    ]


async def test_strangers_other_chats_unbound_chats_and_agents_cannot_press(enso, bot):
    enso.configure(transports={"telegram": {"allowed_users": [42, 43]}})
    async with enso.running() as env:
        await env.db.write(add_reply, Place("telegram", "43"), OFFER, None)
        message, data = (await eventually(bot.buttons))["Grant"]
        assert "not allowed" in await answer_to(bot, bot.press_data(message, data, user=7))
        assert "not for you" in await answer_to(
            bot, bot.press_data(message | {"chat_id": 42}, data)
        )
        assert "no longer bound" in await answer_to(bot, bot.press_data(message, data, user=43))
        with pytest.raises(EnsoError, match="Only a person"):
            await enso.call("chat.press", {"ENSO_JOB": "x"}, workspace="default", data=data)
        assert "not for you" in await enso.call("chat.press", workspace="default", data=data)
    assert enso.sql("SELECT DISTINCT state FROM _enso_buttons") == [("open",)]


@pytest.mark.parametrize(("state", "done"), [("pressed", [("web",)]), ("started", [])])
async def test_after_a_kill_a_press_is_performed_unless_it_had_begun(enso, bot, state, done):
    async with enso.offline() as env:
        await env.db.write(add_background, OWNER, Offer("May it?", [GRANT]), "test")
    enso.sql("UPDATE _enso_buttons SET state = ?", state)
    async with enso.running():
        await eventually(lambda: not enso.sql("SELECT 1 FROM _enso_buttons"))
    assert grants(enso) == done
    assert ("does not repeat it" in bot.replies()[-1]) == (state == "started")


async def test_slack_shows_a_failure_and_takes_withdrawn_buttons_away(enso, slack):
    enso.configure(transports={"slack": {"allowed_users": ["*"]}})
    async with enso.running() as env:
        await eventually(lambda: slack.sockets.open)
        await env.db.write(add_background, Place("slack", "U01"), OFFER, "test")
        await eventually(slack.buttons)
        await env.db.write(button_store.withdraw, "browsing", "Too late.")
        await eventually(lambda: not slack.buttons())

        long = Offer("word " * 500, [FAIL], user_id="U01")
        await env.db.write(add_background, Place("slack", GENERAL), long, "test")
        await eventually(slack.buttons)
        slack.press("Fail", user=GUEST)
        await eventually(lambda: slack.ephemeral)
        slack.press("Fail")
        await eventually(lambda: len(slack.replies(GENERAL)) == 3 and not slack.buttons())
    assert slack.replies(DM) == ["May it *browse*?\n\nToo late."]
    assert slack.ephemeral[0]["text"] == "That button is not for you."
    _, follower, failure = slack.replies(GENERAL)
    assert follower == "For the message above:\n\nFail was pressed."
    assert "99" in failure
