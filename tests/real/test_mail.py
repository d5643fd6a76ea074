"""The triage recipe, with a real CLI in its sandbox and a real Dovecot."""

import json
import re
import shlex

import pytest

from tests.real.person import steps
from tests.support.bot_api import BotApi
from tests.support.harness import ROOT, until
from tests.support.mail_server import PASSWORD, Dovecot, letter

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]


@pytest.mark.parametrize("real", ["claude", "codex"], indirect=True)
def test_triage_drafts_replies_and_sends_one_after_a_tap(real):
    real.start_anew()
    recipe = re.search(r"enso (job create triage .*)", (ROOT / "docs/mail.md").read_text())
    *command, prompt = shlex.split(recipe[1])
    # The stand-in for the model cannot judge, so it is told what a model would do.
    triage = real.home.workspace("default") / "triage.sh"
    triage.write_text(
        f"cat {real.home.secrets}/mail/*\n"
        'case "$(enso mail read "m$ENSO_JOB_EVENT")" in\n'
        '*Newsletter*) enso mail archive "m$ENSO_JOB_EVENT" ;;\n'
        '*Someday*) enso mail draft --reply "m$ENSO_JOB_EVENT" "Gladly." ;;\n'
        '*Urgent*) enso mail send --reply "m$ENSO_JOB_EVENT" "At one, then." ;;\n'
        "esac\n"
    )
    with Dovecot() as server, BotApi() as bot:
        inbox = server.new_account()
        inbox.add_to(real)
        real.configure(**bot.config())
        real.configure(transports={"telegram": {"notify": "42"}})
        real.cli(*command, f"{prompt}\n{steps('RUN: sh triage.sh')}")
        inbox.deliver(letter("Newsletter"), letter("Urgent: lunch"), letter("Someday"))
        real.serve()
        question, _ = until(lambda: bot.buttons().get("Allow"))
        assert "To: grace@example.com\nSubject: Re: Urgent: lunch\n\nAt one" in question["text"]
        assert inbox.sent == []
        bot.press("Allow")
        until(lambda: real.sql("SELECT status FROM _enso_runs") == [("ok",)] * 3)

        assert [to for to, _ in inbox.sent] == [["grace@example.com"]]
        assert inbox.subjects("Sent") == ["Re: Urgent: lunch"]
        assert inbox.subjects("Drafts") == ["Re: Someday"]
        assert inbox.subjects("Archive") == ["Newsletter"]
        assert inbox.flags() == [set(), set()]
    assert len(real.sql("SELECT 1 FROM _enso_outbox WHERE kind = 'question'")) == 1
    asked = json.dumps(real.model.requests)
    assert "enso-mail" in asked
    assert max(re.findall(r"\w+", PASSWORD), key=len) not in asked
