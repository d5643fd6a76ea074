"""A real CLI does damage from Telegram, and it is put back."""

import json

import pytest

from tests.real.person import steps, write_file
from tests.support.bot_api import BotApi
from tests.support.harness import until

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]


def say(bot, text):
    before = len(bot.replies())
    bot.say(text)
    return until(lambda: bot.replies()[before:])[-1]


@pytest.mark.parametrize("real", ["claude", "codex"], indirect=True)
def test_the_button_and_the_agent_itself_put_a_turn_back(real):
    real.start_anew()
    workspace = real.home.workspace("default")
    real.cli("knowledge", "create", "Own", "Mine.", "--workspace", "default")
    real.cli("knowledge", "create", "Boiler", "Serviced in May.")
    real.cli("table", "exec", "CREATE TABLE spent (v); INSERT INTO spent VALUES (12)")
    real.cli("job", "create", "brief", "--schedule", "@yearly", "--prompt", "Mine")
    damage = steps(
        write_file(real, workspace / "drafts/new.txt"),
        "RUN: rm -r knowledge",
        "RUN: enso knowledge update Boiler --append Wrong",
        "RUN: enso table exec 'DROP TABLE spent'",
        "RUN: enso job delete brief",
        "RUN: enso heartbeat remind Nag --at 2040-01-01T09:00",
    )

    def state():
        return (
            sorted(path.name for path in workspace.glob("[dk]*/*")),
            (real.home.knowledge / "Boiler.md").read_text(),
            real.sql("SELECT sql FROM sqlite_schema WHERE name = 'spent'"),
            (real.home.jobs / "brief/JOB.md").exists(),
            real.json("heartbeat", "list"),
        )

    before = state()
    with BotApi() as bot:
        real.configure(**bot.config())
        real.serve()
        say(bot, damage)
        assert all(now != earlier for now, earlier in zip(state(), before, strict=True))
        shown = say(bot, "/undo")
        assert "Created reminder HB-001, drafts/new.txt" in shown
        until(lambda: "Undo" in bot.buttons())
        bot.press("Undo")
        until(lambda: real.json("undo", "list")[1]["undone"])
        assert state() == before

        say(bot, damage)
        assert "The person has undone" in json.dumps(real.model.requests[-1])
        deed, *_ = real.json("undo", "list")
        assert len(deed["changes"]) == 6
        say(bot, f"RUN: enso undo {deed['id']}")
        assert state() == before
    assert real.sql("SELECT v FROM spent") == [(12,)]
    assert real.sql("SELECT text FROM _enso_outbox WHERE kind = 'question'") == []
