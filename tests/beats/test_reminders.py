"""Reminders, which need no model, and times that have passed."""

import pytest
from attrs import evolve

from enso.core.errors import EnsoError
from enso.core.place import Origin
from enso.engine.callers import CallingAgent
from enso.operations import Caller, find
from tests.support.harness import eventually
from tests.support.wall_clock import WallClock

CHAT = Origin("telegram", "42", "", "42", "dm").variables()


def showing(bot):
    return [message["text"] for message in list(bot.showing.values())]


async def test_it_comes_without_a_provider_or_a_budget_and_can_be_snoozed_after_a_restart(
    enso, bot
):
    enso.configure(providers={"claude": {"path": "/nowhere"}}, agent={"daily_budget_usd": 0})
    clock = WallClock("2027-03-09T08:59Z")
    async with clock.running(enso):
        await enso.call("beats.remind", CHAT, text="Call the **bank**", at="2027-03-09 09:00")
        clock.set("2027-03-09T09:00Z")
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_outbox WHERE state = 'delivered'"))
    assert list(bot.buttons()) == ["Done", "Snooze 1 hour", "This evening", "Tomorrow"]
    async with clock.running(enso):
        bot.press("Snooze 1 hour")
        await eventually(lambda: not bot.buttons())
        clock.set("2027-03-09T12:30Z")
        await eventually(bot.buttons)
        bot.press("Done")
        await eventually(lambda: not bot.buttons())
        history = await enso.call("beats.history", ref="HB-001")
    assert showing(bot) == [
        "Call the bank\n\nSnoozed until 10:00.",
        "Call the bank\n\n(This was due at 10:00.)\n\nDone.",
    ]
    sent = ["reminded", "fulfilled"]
    assert [event["kind"] for event in history] == ["created", *sent, "snoozed", *sent, "done"]


async def test_a_schedule_can_be_reworded_and_cancelling_takes_its_buttons(enso, bot):
    clock = WallClock("2027-03-09T08:00Z")
    async with clock.running(enso):
        await enso.call("beats.remind", CHAT, text="Pills", schedule="0 9 * * *")
        await enso.call("beats.update", ref="HB-001", changes={"instructions": "Two pills"})
        clock.set("2031-01-01T10:00Z")
        await eventually(bot.replies)
        clock.set("2031-01-02T09:00Z")
        await eventually(lambda: len(bot.replies()) == 2)
        cancelled = await enso.call("beats.cancel", ref="HB-001")
        await eventually(lambda: not bot.buttons())
    assert "over 100 times, from Tue 9 Mar 2027 09:00 to 09:00" in bot.replies()[0]
    assert bot.replies()[1] == cancelled["title"] == "Two pills"


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"text": " \n", "schedule": "@daily"}, "empty"),
        ({"text": "x" * 70_000, "schedule": "@daily"}, "70,000 bytes"),
        ({"text": "x"}, "either"),
        ({"text": "x", "at": "2099-01-01", "schedule": "@daily"}, "either"),
        ({"text": "x", "at": "tomorrow"}, "no time of day"),
        ({"text": "x", "at": "2020-01-01"}, "2020-01-01T00:00:00.* has passed"),
        ({"text": "x", "schedule": "0 9 30 2 *"}, "never runs"),
        ({"text": "x", "schedule": "@daily", "to": "slack:C01"}, "not configured"),
    ],
)
async def test_a_reminder_that_could_not_come_is_refused(enso, request_, words):
    async with enso.offline():
        with pytest.raises(EnsoError, match=words):
            await enso.call("beats.remind", **request_)
    assert enso.sql("SELECT * FROM _enso_beats") == []


async def test_only_a_new_or_changed_time_must_not_have_passed(enso, beats):
    async with enso.offline():
        with pytest.raises(EnsoError, match="has passed"):
            await beats.create(at=beats.soon(-330))
        await beats.create(at=beats.soon(-240))
        enso.sql("UPDATE _enso_beats SET at = at - 86400000")
        shown = await beats.do("show")
        await beats.do("update", changes=shown | {"title": "Renamed"})
        with pytest.raises(EnsoError, match="has passed"):
            await beats.do("update", changes={"at": beats.soon(-3600)})
        kept = await beats.do("show")
    assert (kept["title"], kept["at"], kept["revision"]) == ("Renamed", shown["at"], 2)


async def test_an_agent_needs_consent_for_a_strange_chat_and_cannot_add_a_gate(enso, bot):
    remind = find("beats.remind")
    async with enso.offline() as env:
        as_agent = evolve(env, caller=Caller(CHAT, CallingAgent(CHAT)))
        assert await remind.effect(remind.request("x", "2099-01-01"), as_agent) == []
        strange = remind.request("secret", "2099-01-01", to="telegram:7")
        (change,) = await remind.effect(strange, as_agent)
        assert "telegram:7" in change.text and "secret" in change.text
        await enso.call("beats.remind", text="x", at="2099-01-01")
        with pytest.raises(EnsoError, match="only sends its text"):
            await enso.call("beats.update", ref="HB-001", changes={"gate_script": "id"})
