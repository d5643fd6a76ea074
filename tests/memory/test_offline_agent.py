import pytest

from enso.providers import offline_agent
from tests.support.harness import eventually


async def test_it_recalls_and_reminds_through_the_real_commands(enso):
    enso.home.config.unlink()
    async with enso.running("chat"):
        assert "no model" in await enso.ask("The café on Elm Street opens at nine")
        await enso.ask("Something else")
        assert "nothing" in await enso.ask("what did I say about zebras?")
        quotes = (await enso.ask("What did I say about the Elm cafe?")).splitlines()[2:]
        assert [quote.partition("“")[2] for quote in quotes] == [
            "The café on Elm Street opens at nine”"
        ]

        promise = await enso.ask("remind me in 1 second to stretch")
        assert "HB-001" in promise and "No lasting Enso service" in promise
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_beats WHERE state = 'fulfilled'"))
        sent = enso.sql("SELECT place, text FROM _enso_outbox WHERE source = 'beat:HB-001'")
        assert sent == [("terminal:default", "Reminder: stretch")]


@pytest.mark.parametrize(
    ("text", "understood"),
    [
        ("Remind me in 10 minutes to call Omar.", (10, "minute", "call Omar")),
        ("please remind me in an hour to check in", (1, "hour", "check in")),
        ("remind me to log in in 1.5h", (1.5, "hour", "log in")),
        ("remind me in 30 secs about tea", (30, "second", "about tea")),
        ("remind me in 2 months to renew", offline_agent.NO_MODEL),
    ],
)
def test_ways_to_ask_for_a_reminder(monkeypatch, text, understood):
    monkeypatch.delenv("ENSO_BEAT", raising=False)
    monkeypatch.setattr(offline_agent, "remind", lambda *parts: parts)
    assert offline_agent.reply_to(f"[Chat origin]\n\n[Message]\n{text}") == understood
