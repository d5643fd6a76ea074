"""A typed answer counts only for the question that its writer had seen and meant."""

import os
import pty
import subprocess
from contextlib import asynccontextmanager, contextmanager

import pytest
import trio

from enso.authority.answers import UNCLEAR
from enso.authority.forms import Permission
from enso.authority.questions import Question
from enso.core.place import Place
from enso.outbox.buttons import Addressee
from tests.chat.test_approvals import made, read_until
from tests.chat.test_asking import asking, proposing
from tests.support import discord_api, discord_world, slack_api
from tests.support.bot_api import BotApi
from tests.support.harness import eventually, until

MILK = "Shall I add milk to the list?"


class Telegram(BotApi):
    place = Place("telegram", "42")

    def id_of(self, words):
        return next((m["message_id"] for m in list(self.sent) if words in m["text"]), None)

    def answer(self, text, to):
        self.say(text, reply_to_message={"message_id": to, "text": self.showing[to]["text"]})

    def say_unheard(self, text):
        id = next(self._ids)
        return lambda: self.say(text, message_id=id, date=2**32)  # Its clock is far ahead.


class Slack(slack_api.SlackApi):
    place = Place("slack", slack_api.OWNER)

    def id_of(self, words):
        said = list(self.messages[slack_api.DM])
        return next((m["ts"] for m in said if "bot_id" in m and words in m["text"]), None)

    def answer(self, text, to):
        self.say(text, thread=to)

    def say_unheard(self, text):
        ts = self._ts()
        return lambda: self.say(text, ts=ts)


class Discord(discord_api.DiscordApi):
    place = Place("discord", discord_world.OWNER)

    def id_of(self, words):
        return next((m["id"] for m in list(self.sent) if words in m["content"]), None)

    def answer(self, text, to):
        self.reply(text, self.dm(), to)

    def say_unheard(self, text):
        id = self._new_id()
        return lambda: self.say(text, id=id)


@pytest.fixture(params=[Telegram, Slack, Discord])
def chat(enso, request, monkeypatch):
    monkeypatch.setattr("enso.transports.remote.CHAT_BURST", 50)
    with request.param() as api:
        enso.configure(**api.config())
        yield api


def only_on(platform):
    return pytest.mark.parametrize("chat", [platform], indirect=True)


@asynccontextmanager
async def serving(enso, chat):
    """Gives a function that puts a question as a job does, and returns its form."""
    async with enso.running() as env, trio.open_nursery() as nursery:
        await eventually(lambda: env.parts.transports.get(chat.place.transport).health.receiving)

        async def job_asks(command, place=chat.place, timeout=60):
            form = Permission(f"Run this command?\n\n{command}")
            question = Question(Addressee(place), form, "job:tidy")
            nursery.start_soon(env.parts.questions.ask, question, timeout)
            sql = "SELECT 1 FROM _enso_outbox WHERE state = 'delivered' AND instr(text, ?)"
            await eventually(lambda: enso.sql(sql, command))
            return form

        yield job_asks
        nursery.cancel_scope.cancel()


async def hears(chat, words):
    return await eventually(lambda: chat.id_of(words))


async def agent_gets(enso, words):
    await eventually(lambda: any(f"\n{words}\n" in f"{c['prompt']}\n" for c in enso.calls()))


def answer_before_the_receipt(telegram, words, typed):
    def send(**message):
        sent = BotApi.sendMessage(telegram, **message)
        if message["text"].startswith(words):
            telegram.say(typed)
            telegram._changed.wait_for(lambda: False, 0.3)
        return sent

    telegram.sendMessage = send


async def test_a_yes_to_the_agent_is_no_yes_to_a_job(enso, chat):
    async with serving(enso, chat) as job_asks:
        chat.say(f"SAY: {MILK}")
        milk = await hears(chat, MILK)
        removal = await job_asks("rm photos")
        chat.say("yes")
        await hears(chat, UNCLEAR[:40])
        chat.answer("yes", to=milk)
        await agent_gets(enso, "yes")
        assert removal.answer is None
        chat.answer("yes", to=chat.id_of("rm photos"))
        assert await eventually(lambda: removal.answer) == "allow"


@only_on(Telegram)
@pytest.mark.parametrize("typed", ["yes", "No, oat milk"])
async def test_what_the_agent_said_below_a_jobs_question_gets_the_answer(enso, chat, typed):
    async with serving(enso, chat) as job_asks:
        removal = await job_asks("rm photos")
        answer_before_the_receipt(chat, MILK, typed)
        chat.say(f"SAY: {MILK}")
        await agent_gets(enso, typed)
        assert removal.answer is None


@only_on(Telegram)
@pytest.mark.parametrize(
    ("typed", "answer"),
    [("yes", "allow"), ("No, keep them", "deny"), ("Don't forget the milk", None)],
)
async def test_a_jobs_question_that_stands_alone_takes_only_an_answer(enso, chat, typed, answer):
    async with serving(enso, chat) as job_asks:
        removal = await job_asks("rm photos")
        chat.say(typed)
        await eventually(lambda: removal.answer or enso.calls())
        assert removal.answer == answer


async def test_a_yes_that_was_held_up_does_not_answer_the_next_question(enso, chat):
    async with serving(enso, chat) as job_asks:
        await job_asks("ls photos", timeout=0.5)
        arrive = chat.say_unheard("yes")
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_outbox WHERE verdict NOT NULL"))
        removal = await job_asks("rm photos")
        arrive()
        await agent_gets(enso, "yes")
        assert removal.answer is None


@only_on(Telegram)
async def test_a_yes_may_be_for_a_question_that_has_just_given_way_to_another(enso, chat):
    async with serving(enso, chat) as job_asks:
        await job_asks("ls photos", timeout=0.3)
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_outbox WHERE verdict NOT NULL"))
        removal = await job_asks("rm photos")
        chat.say("yes")
        chat.say("yes")
        await eventually(lambda: chat.replies().count(UNCLEAR) == 2)
        assert removal.answer is None


@only_on(Telegram)
async def test_a_reply_chooses_among_questions_and_a_forward_answers_none(enso, chat):
    async with serving(enso, chat) as job_asks:
        first = await job_asks("rm photos")
        second = await job_asks("rm music")
        chat.say("yes")
        await hears(chat, UNCLEAR)
        chat.answer("No, keep them", to=chat.id_of("rm photos"))
        await eventually(lambda: first.answer)
        assert (first.answer, first.reason, second.answer) == ("deny", "No, keep them", None)
        chat.say("yes", external_reply={"origin": {"sender_user_name": "Ann"}})
        await agent_gets(enso, "yes")
        assert second.answer is None


async def test_a_no_with_words_denies_at_once_and_the_agent_gets_them(enso, chat):
    async with serving(enso, chat):
        chat.say("ASK: touch made-1\nSLEEP: 0.2")
        await hears(chat, "Run this command?")
        chat.say("no, use node instead\nSAY: with node")
        await eventually(lambda: "with node" in chat.replies())
        chat.say("ASK: touch made-2")
        await hears(chat, "touch made-2\n")
        chat.say("yes, but in another folder")
        await hears(chat, "Only a plain yes")
        assert made(enso) == []
        chat.say("Yes!")
        await eventually(lambda: made(enso))
    assert made(enso) == ["made-2"]


@only_on(Telegram)
async def test_an_answer_that_is_quicker_than_the_receipt_counts(enso, chat):
    answer_before_the_receipt(chat, "Run this command?", "yes")
    async with serving(enso, chat):
        chat.say("ASK: touch made-1")
        await eventually(lambda: made(enso))


@only_on(Telegram)
async def test_a_message_from_before_the_agents_question_is_not_its_answer(enso, chat):
    async with serving(enso, chat):
        chat.say(asking("Red", "Blue"))
        arrive = chat.say_unheard("SAY: one more thing")
        await hears(chat, "Which?")
        arrive()
        chat.say("blue")
        await eventually(lambda: chat.replies()[-2:] == ["Blue", "one more thing"])


@only_on(Telegram)
async def test_a_reply_to_the_plan_revises_it(enso, chat):
    async with serving(enso, chat):
        chat.say(f"/plan {proposing('Paint it red.')}")
        await eventually(lambda: "Go ahead" in chat.buttons())
        chat.answer("Make it blue", to=chat.id_of("Paint it red."))
        await eventually(lambda: "To be revised: Make it blue" in str(chat.showing))


@only_on(Slack)
async def test_in_a_channel_a_jobs_question_is_answered_only_in_its_thread(enso, chat):
    general = slack_api.GENERAL
    async with serving(enso, chat) as job_asks:
        lunch = chat.say("Lunch?", general, user=slack_api.GUEST)
        removal = await job_asks("rm photos", Place("slack", general))
        asked = chat.messages[general][-1]["ts"]
        chat.say("yes", general)
        await eventually(lambda: UNCLEAR in chat.replies(general))
        chat.say("yes", general, thread=lunch)
        await agent_gets(enso, "yes")
        assert removal.answer is None
        chat.say("yes", general, thread=asked)
        assert await eventually(lambda: removal.answer) == "allow"


@contextmanager
def terminal(enso, *argv):
    ours, theirs = pty.openpty()
    ends = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen([*enso.command, *argv], env=enso.environ, **ends) as process:
        try:
            yield ours
        finally:
            process.kill()
            os.close(ours)
            os.close(theirs)


def test_in_a_terminal_only_a_line_begun_at_the_questions_prompt_answers_it(enso):
    go = enso.user_home / "go"
    wait = f"RUN: until [ -e {go} ]; do sleep 0.05; done"
    enso.serve()
    with terminal(enso, "chat", f"{wait}\nASK: touch made-1\nSLEEP: 0.2") as keys:
        until(enso.calls)
        os.write(keys, b"y\n")
        read_until(keys, b"y")
        go.touch()
        read_until(keys, b"Allow? [y/")
        os.write(keys, b"no, use node\n")
        read_until(keys, b"Added to the running turn.")
        until(lambda: not enso.sql("SELECT 1 FROM _enso_turns WHERE ended_at IS NULL"))
    with terminal(enso, "chat") as keys:
        read_until(keys, b"> ")
        os.write(keys, b"ye")
        read_until(keys, b"ye")
        enso.spawn("chat", "ASK: touch made-2")
        read_until(keys, b"touch made-2")
        os.write(keys, b"s\n")
        read_until(keys, b"Allow? [y/")
        until(lambda: enso.sql("SELECT 1 FROM _enso_turns WHERE state = 'queued'"))
        assert made(enso) == []
        os.write(keys, b"y\n")
        assert until(lambda: made(enso)) == ["made-2"]
