import json
import threading
from datetime import timedelta

import pytest

from enso.connect.model import Pairing
from enso.core.errors import EnsoError
from enso.core.place import Origin
from enso.core.times import now
from tests.support import bot_api, slack_api
from tests.support.harness import eventually, until


def pairing_file(enso):
    path = enso.home.cache / "connect/pairing.json"
    return json.loads(path.read_text()) if path.exists() else {}


@pytest.mark.parametrize(
    ("text", "place", "minutes", "accepted"),
    [
        ("ABCD2345", "dm", 0, True),
        (" abcd-2345\n", "dm", 0, True),
        ("/start ABCD2345", "dm", 0, True),
        ("ABCD2346", "dm", 0, False),
        ("ABCD2345", "#general", 0, False),
        ("ABCD2345", "dm", 11, False),
    ],
)
def test_only_the_code_in_private_and_in_time_pairs(text, place, minutes, accepted):
    pairing = Pairing("slack", {}, "bot", "ABCD2345", now() + timedelta(minutes=10))
    origin = Origin("slack", "U1", "", "C1", place)
    assert pairing.accepts(origin, text, now() + timedelta(minutes=minutes)) is accepted


async def test_the_milestones_are_reached_one_by_one(enso):
    with bot_api.BotApi() as bot:
        async with enso.offline():
            with pytest.raises(EnsoError) as refused:
                await enso.call("connect.start", bot_token="7654321:" + "w" * 35, api_url=bot.url)
            assert "w" * 35 not in str(refused.value)
            started = await enso.call("connect.start", bot_token=bot_api.TOKEN, api_url=bot.url)
            assert list(started["milestones"].values()) == [True, False, True, False]
            bot.say("WRONG234", user=7)
            bot.say(started["code"])
            bot.say(started["code"], user=7)
            await eventually(lambda: pairing_file(enso)["owner"])

            working = json.loads(enso.home.config.read_text())["providers"]
            enso.configure(providers={"claude": {"path": "/nowhere/claude"}})
            with pytest.raises(EnsoError, match="could not be started"):
                await enso.call("connect.finish")
            paired = await enso.call("connect.status")
            assert list(paired["milestones"].values()) == [True, True, True, False]

            enso.configure(providers=working)
            assert all((await enso.call("connect.finish"))["milestones"].values())
            config = enso.env.config
    assert config.transports.telegram.allowed_users == ["42"]
    assert (config.bindings, str(config.notify)) == ({"telegram:42": "default"}, "telegram:42")
    assert (bot.replies()[-1], bot.replies(7)) == ("ok", [])
    assert pairing_file(enso) == {}


@pytest.mark.slow
def test_the_wizard_ends_with_an_answer_in_slack_and_admits_only_the_owner(enso):
    enso.home.config.unlink()
    with slack_api.SlackApi() as slack:
        settings = slack.config()["transports"]["slack"]

        def owner():
            code = until(lambda: slack.sockets.open and pairing_file(enso).get("code"))
            slack.say(code, channel=slack_api.DM)

        threading.Thread(target=owner, daemon=True).start()
        answers = ["", "", "", "", "slack", settings["bot_token"], settings["app_token"], "n", ""]
        path = {"PATH": f"{enso.user_home}/bin:/usr/bin:/bin"}
        done = enso.cli(
            "setup", "--api-url", settings["api_url"], input="\n".join(answers), env=path
        )
        assert "[x] Provider replied" in done.stdout
        assert slack.replies(slack_api.DM)[-1] == "ok"
    saved = json.loads(enso.home.config.read_text())
    assert saved["transports"]["slack"]["allowed_users"] == [slack_api.OWNER]
    assert saved["bindings"] == {f"slack:dm:{slack_api.OWNER}": "default"}
