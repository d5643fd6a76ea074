import json
from datetime import timedelta

import pytest

from enso.core.times import now
from tests.support.bot_api import BotApi
from tests.support.harness import until

pytestmark = pytest.mark.real


def test_a_beat_made_through_the_shell_tool_speaks_in_the_same_chat(real):
    real.use(bypass=False)
    reminder = {
        "title": "Call the bank",
        "instructions": "RUN: enso message send 'Time to call the bank' --action-key remind"
        " && enso heartbeat complete HB-001 --message Reminded",
        "completion": "The reminder was sent",
        "allowed_actions": "Message the user",
        "at": (now() + timedelta(seconds=20)).isoformat(),
    }
    (real.home.workspace("default") / "beat.json").write_text(json.dumps(reminder))
    with BotApi() as bot:
        real.configure(**bot.config())
        real.serve()
        bot.say("RUN: enso heartbeat create --file beat.json")
        assert "HB-001 is active" in until(bot.replies)[0]
        until(lambda: "Time to call the bank" in bot.replies())
        until(lambda: real.json("heartbeat", "show", "HB-001")["state"] == "fulfilled")
        assert bot.replies().count("Time to call the bank") == 1
    assert real.sql("SELECT key, status FROM _enso_beat_actions") == [("remind", "succeeded")]
