"""A reminder that a real CLI arranges on a new home's defaults."""

from datetime import timedelta

import pytest

from enso.core.times import now
from tests.real.person import enso_tool
from tests.support.bot_api import BotApi
from tests.support.harness import until

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]


def test_the_tool_arranges_it_unasked_and_it_comes_without_the_model(real):
    real.start_anew()
    with BotApi() as bot:
        real.configure(**bot.config())
        real.serve()
        at = (now() + timedelta(seconds=15)).isoformat()
        bot.say(enso_tool(real, "reminder_create", text="Call the bank", at=at))
        until(lambda: any("HB-001" in reply for reply in bot.replies()))
        requests = len(real.model.requests)
        until(lambda: "Snooze 1 hour" in bot.buttons())
        bot.press("Snooze 1 hour")
        until(lambda: not bot.buttons())
        bot.say("/today")
        until(lambda: "Spent today" in bot.replies()[-1])
        assert "“Call the bank”: 1 sent" in bot.replies()[-1]
    assert len(real.model.requests) == requests
    assert real.sql("SELECT 1 FROM _enso_outbox WHERE kind = 'question'") == []
