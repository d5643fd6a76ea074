"""The examples in docs/recipes.md, on a paired home."""

import json
import re

import httpx
import pytest

from tests.manual.reader import blocks, paste, play_the_model, put_enso_on_the_path
from tests.support.bot_api import OWNER
from tests.support.harness import eventually
from tests.support.wall_clock import WallClock
from tests.support.webhooks import free_port, signed
from tests.tasks.shop import Shop

GUEST = 555


@pytest.fixture(autouse=True)
def paired(enso, bot, monkeypatch):
    put_enso_on_the_path(enso)
    monkeypatch.setenv("PATH", enso.environ["PATH"])
    enso.configure(
        providers={"claude": {"path": "claude"}},
        transports={"telegram": {"notify": str(OWNER)}},
    )


def recipe(heading, language="sh"):
    (block,) = blocks("recipes.md", heading, language)
    return block


def exchanges(heading):
    """What a transcript has the reader type, each with the lines that it shows in answer."""
    found = re.findall(r"(?m)^> (.*)\n((?:[^>\n].*\n)*)", recipe(heading, "text"))
    return [(typed, shown.splitlines()) for typed, shown in found]


async def reply_to(bot, text, user=OWNER, chat=None):
    before = len(bot.replies(chat or user))
    bot.say(text, user=user, chat=chat)
    return (await eventually(lambda: bot.replies(chat or user)[before:]))[0]


async def test_the_morning_brief_comes_at_once_and_again_after_a_sleep(enso, bot):
    search = r'USE: WebSearch {\\"query\\": \\"weather\\"}'
    play_the_model(enso, {"weather in Berlin": [search, "SAY: Sunny"]})
    clock = WallClock("2030-03-11T06:00Z")
    async with clock.running(enso):
        await paste(enso, recipe("A morning brief"))
        assert await eventually(bot.replies) == ["Sunny"]
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_jobs WHERE name = 'brief'"))
        clock.set("2030-03-11T09:00Z")
        await eventually(lambda: bot.replies() == ["Sunny", "Sunny"])
    assert "Nothing needs you" in enso.calls()[0]["prompt"]


async def test_both_reminders_come_with_their_buttons_and_no_model(enso, bot):
    clock = WallClock("2030-03-12T08:00Z")
    async with clock.running(enso):
        await paste(enso, recipe("A reminder"))
        clock.set("2030-03-12T09:00Z")
        assert list(await eventually(bot.buttons))[:2] == ["Done", "Snooze 1 hour"]
        clock.set("2030-03-12T19:00Z")
        await eventually(lambda: len(bot.replies()) == 2)
    assert bot.replies() == ["Call the bank", "Put the bins out"]
    assert enso.calls() == []


async def test_a_bug_is_fixed_and_committed_as_the_transcript_shows(enso, bot):
    shop = Shop(enso)
    shop.commit("Makefile", "test:\n\tgrep -q 'a + b' total.py\n")
    shop.commit("total.py", "total = a - b\n")
    (enso.user_home / "src").mkdir()
    shop.repo = shop.repo.rename(enso.user_home / "src/shop")
    shop.git("init", "--quiet", "--bare", enso.user_home / "origin")
    shop.git("remote", "add", "origin", enso.user_home / "origin")
    fix = ["RUN: echo 'total = a + b' > total.py", "RUN: make test"]
    push = ["RUN: git commit -am Fix; enso outside 'git push origin main'"]
    play_the_model(enso, {"Fix it and run": fix, "Commit that": push})

    def replies():
        sql = "SELECT text FROM _enso_outbox WHERE kind = 'reply' AND state = 'delivered'"
        return [text.replace("`", "") for (text,) in enso.sql(f"{sql} ORDER BY id")]

    async with enso.running():
        for count, (typed, shown) in enumerate(exchanges("Coding from the phone")):
            bot.say(typed)
            if shown[0].startswith("["):
                labels = re.findall(r"\[(.*?)\]", shown.pop(0))
                await eventually(lambda labels=labels: set(labels) <= set(bot.buttons()))
                bot.press(labels[1])
            (reply,) = await eventually(lambda count=count: replies()[count:])
            for line in shown:
                assert line.replace("/home/me", str(enso.user_home)).rstrip("…") in reply
    assert shop.git("log", "-1", "--format=%s", "origin/main") == "Fix"


async def test_the_github_hook_reports_a_new_issue_and_nothing_else(enso, bot):
    play_the_model(enso, {"this new issue": ["SAY: It leaks."]})
    port = str(free_port())
    async with enso.running(), httpx.AsyncClient(trust_env=False, verify=False) as github:
        printed = await paste(enso, recipe("A GitHub hook").replace("8790", port))
        hook = await enso.call("webhooks.show", name="triage")
        assert hook["secret"] in printed
        for kind, action in (("ping", "opened"), ("issues", "closed"), ("issues", "opened")):
            body = json.dumps({"action": action, "title": "Leak"}, separators=(",", ":"))
            headers = {"X-GitHub-Event": kind} | signed(hook["secret"], body)
            posted = await github.post(hook["url"], content=body, headers=headers, timeout=60)
            assert posted.status_code == 202
        assert await eventually(bot.replies) == ["It leaks."]
    (call,) = enso.calls()
    assert '"action":"opened","title":"Leak"' in call["prompt"]


async def test_the_family_shares_a_memory_that_is_not_the_owners(enso, bot):
    play_the_model(enso, {"When is it": ["RUN: enso memory search boiler"]})
    group = bot.add_group(-100, "Family")
    async with enso.running():
        await reply_to(bot, "The boiler money is in the teapot.")
        printed = await paste(enso, recipe("A shared family group"))
        code = re.search(r"\?start=(\w+)", printed)[1]
        assert "Welcome" in await reply_to(bot, f"/start {code}", GUEST)
        for typed, _ in exchanges("A shared family group"):
            await reply_to(bot, typed, chat=group)
        in_the_group = await reply_to(bot, "@enso_bot When is it?", GUEST, group)
        in_private = await reply_to(bot, "When is it?", GUEST)
    for answer in (in_the_group, in_private):
        assert "10 March" in answer
        assert "teapot" not in answer
