"""A day's work on a new home's defaults, with each real CLI and no bypass flag."""

import json
import shlex

import pytest

from tests.real.person import Person, enso_tool, needing_approval, read_file, steps, write_file
from tests.support.bot_api import BotApi
from tests.support.harness import until
from tests.support.loopback import Loopback
from tests.support.slack_api import SlackApi
from tests.tasks.shop import Shop, path_of

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]
ANSWER = "Use pkg/__init__.py, as 5*6*7 = 210; see https://desk.example.org/t?ticket=9020. " * 8


class Page(Loopback):
    address = "0.0.0.0"  # The namespace has only loopback.

    def handle(self, request, body):
        request.reply(200, b"Sunny, with a light wind.", "text/plain")


def press(bot, word):
    label = until(lambda: next((each for each in bot.buttons() if each.startswith(word)), None))
    bot.press(label)
    until(lambda: "Deny" not in bot.buttons())


def test_an_answer_arrives_whole_on_both_platforms_without_its_narration(real):
    real.start_anew()
    look = "RUN: enso job list"
    order = steps(["Let me look.", look], [ANSWER.strip(), look], "SAY: Noted that too.")
    with BotApi() as bot, SlackApi() as slack:
        real.configure(**bot.config())
        real.configure(**slack.config())
        real.serve()
        until(lambda: real.json("status")["transports"]["slack"]["receiving"])
        for chat in (bot, slack):
            chat.say(order)
            (reply,) = until(chat.replies)
            seen = reply.replace("<https", "https").replace("9020>", "9020").replace("\u200b", "")
            assert seen == f"{ANSWER.strip()}\n\nNoted that too."


def test_the_guard_asks_once_and_a_denial_holds(real):
    real.start_anew()
    person = Person(real)
    assert "enso-memory" in person.ask("RUN: enso job list")

    person.say("RUN: enso config set timezone Asia/Tokyo")
    assert 'timezone to "Asia/Tokyo"' in person.answer("Allow")
    person.reply()
    assert json.loads(real.home.config.read_text())["timezone"] == "Asia/Tokyo"

    job = {"name": "x", "prompt": "p", "schedule": "@daily", "prerun_script": "touch ~/ran"}
    person.say(enso_tool(real, "job_create", **job))
    assert "touch ~/ran" in person.answer("Deny")
    assert "denied" in person.reply()
    assert not (real.home.jobs / "x").exists()

    person.ask(write_file(real, real.home.workspace("default") / "drafts/note.txt"))
    assert (real.home.workspace("default") / "drafts/note.txt").exists()
    assert person.questions.empty()
    person.say(write_file(real, real.home.jobs / "planted.sh"))
    assert "Always, for" not in person.answer("Deny")
    person.reply()
    assert not (real.home.jobs / "planted.sh").exists()


def test_a_job_that_fetches_a_page_and_sends_a_summary_works_after_one_always(real):
    real.start_anew()
    with BotApi() as bot, Page() as page:
        real.configure(**bot.config())
        real.configure(transports={"telegram": {"notify": "42"}})
        real.serve()
        fetch = f"RUN: curl -s http://packages.example:{page.url.rpartition(':')[2]}/weather"
        prompt = steps(fetch, "RUN: enso message send 'It is sunny'")
        real.cli("job", "create", "brief", "--schedule", "@yearly", "--prompt", prompt)
        first = real.spawn("job", "run", "brief", "--json")
        press(bot, "Always")
        assert json.load(first.stdout)["refused"] == []
        assert real.json("job", "run", "brief")["refused"] == []
        assert bot.replies().count("It is sunny") == 2
    assert "light wind" in json.dumps(real.model.requests[-1])
    assert len(real.sql("SELECT 1 FROM _enso_outbox WHERE kind = 'question'")) == 1


def test_silence_is_told_to_the_agent_as_silence(real):
    real.start_anew()
    real.configure(agent={"approval_timeout": 2})
    person = Person(real)
    person.ask(needing_approval(real, "perl -e 'mkdir q(late)'"))
    assert "Nobody answered" in json.dumps(real.model.requests[-1])
    assert not (real.home.workspace("default") / "late").exists()


def test_the_dev_workflow_goes_from_plan_to_integrate(real):
    real.start_anew()
    person, shop = Person(real), Shop(real)
    shop.commit("Makefile", "test:\n\tls coffee.txt\n")
    real.cli("project", "add", "EN", "--name", "Shop", "--repo", shop.repo)
    real.cli("workflow", "init", "EN", "--preset", "dev", "--test", "make test")
    advance = "RUN: enso task advance EN-001 --message Done"
    test = f"RUN: cd {shlex.quote(str(shop.worktree()))} && make test"
    orders = {
        "plan": [read_file(real, shop.repo / "Makefile"), advance],
        "implement": [
            write_file(real, shop.worktree() / "coffee.txt"),
            test,
            f"{advance} --commit",
        ],
        "review": [test, advance],
    }
    for stage, each in orders.items():
        real.cli("job", "update", f"en-{stage}", "--prompt", steps(*each))
    real.cli("task", "add", "Add coffee", "--project", "EN")
    if real.provider in ("grok", "opencode"):
        until(lambda: real.sql("SELECT stage FROM _enso_tasks") != [("plan",)])
        assert "make test" in person.answer("Always")
    assert "is done" in person.reply()
    assert path_of(real.json("task", "show", "EN-001")) == [
        "implement",
        "review",
        "integrate",
        "done",
    ]
    assert (shop.repo / "coffee.txt").exists()
    assert person.questions.empty()
    assert real.sql("SELECT DISTINCT refused FROM _enso_runs") == [("[]",)]


def add_home_skill(real):
    text = "---\nname: walrus-care\ndescription: Feeding a walrus.\n---\nGive it clams.\n"
    real.write(".enso/skills/walrus-care/SKILL.md", text)


def has_the_homes_context(real):
    sent = json.dumps(real.model.requests[-1])
    return "You are Enso" in sent and "walrus-care" in sent


def test_the_homes_instructions_and_skills_load_while_codex_has_its_placeholder_there(real):
    real.start_anew()
    add_home_skill(real)
    (real.home.workspace("default") / ".git").mkdir()
    real.cli("chat", "SAY: hello")
    assert has_the_homes_context(real)


@pytest.mark.parametrize("real", ["codex"], indirect=True)
def test_stopping_codex_in_its_sandbox_leaves_no_placeholder(real):
    real.start_anew()
    add_home_skill(real)
    person, workspace = Person(real), real.home.workspace("default")
    # Codex waits only ten seconds for a command, and the job beside it may take longer.
    person.say(steps(*["RUN: sh -c 'touch began; sleep 300'"] * 6))
    until((workspace / "began").exists)

    real.cli("job", "create", "beside", "--schedule", "@yearly", "--prompt", "SAY: done")
    real.cli("job", "run", "beside")
    assert has_the_homes_context(real)
    assert (workspace / ".git").exists()  # The running sandbox relies on it.

    assert person.ask("/stop") == "Stopped."
    until(lambda: not (workspace / ".git").exists())


@pytest.mark.parametrize("real", ["codex"], indirect=True)
def test_a_placeholder_that_a_crash_left_goes_when_the_next_agent_ends(real):
    real.start_anew()
    person, workspace = Person(real), real.home.workspace("default")
    person.say("RUN: sh -c 'touch began; sleep 300'")
    until((workspace / "began").exists)
    person.service.kill()
    person.service.wait()

    service = real.serve()
    real.cli("chat", "SAY: hello")
    service.terminate()
    service.wait()
    assert not (workspace / ".git").exists()
