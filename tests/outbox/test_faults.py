"""The delivery guarantee, under kills, outages and a network that fails in every way at once.

The seed fixes the script of messages and kills; where each lands is up to the scheduler.
The long storm also has the work of `side_work`, and is restored from a backup halfway.
"""

import itertools
import os
import random
import re
import shutil
import time
from collections import Counter, defaultdict
from contextlib import suppress

import psutil
import pytest

from tests.outbox.side_work import Events, TypedAnswers
from tests.support.bot_api import BotApi
from tests.support.chat_server import DROP, LOSE_ANSWER
from tests.support.discord_api import DiscordApi
from tests.support.harness import PATIENCE, is_running, until
from tests.support.slack_api import BOT, SlackApi

OPTIONS = dict(os.environ)  # Now, as the `enso` fixture clears every ENSO_ variable.
FAULTS = (429, 500, 502, DROP, LOSE_ANSWER)
DELIVERED = """
    SELECT count(*) FROM _enso_outbox WHERE state = 'delivered' AND text GLOB '*m[0-9][0-9][0-9]*'
"""
NAME = re.compile(r"\bm\d{5}\b")

# What a message may get in place of its answer, by the words that give it away.
NOTICES = {"interrupted": "interrupted", "529": "outage", "restored from a backup": "not run"}
# While ~/outage exists, a provider that starts fails each order before it has done anything.
WITH_OUTAGES = r"""
[ -e "$HOME/outage" ] || exec "$HOME/bin/working" "$@"
sed -uE 's/(SAY|RUN|ASK): [^\\]*([meq][0-9]{5})[^\\"]*/FAIL: API Error: 529 for \2/g' |
    "$HOME/bin/working" "$@"
"""


class Storm:
    """People writing in many chats over three platforms, while things break."""

    def __init__(self, enso, bot, slack, discord, seed, people):
        self.enso, self.bot, self.slack, self.discord = enso, bot, slack, discord
        self.random = random.Random(seed)
        self.people = range(100, 100 + people)
        self.said = defaultdict(list)  # Names, by conversation.
        self.long = set()
        self.faults = Counter()
        self.numbers = itertools.count()
        self.side_work = []
        self.before_restore = set()  # The names of the messages that were sent by then.
        self._heard_from_original = {}  # How many texts, by conversation.
        self._topics = {}
        self._again, self._roots, self._threads = [], {}, {}

    def configure(self):
        everyone = [*self.people, TypedAnswers.PERSON]
        self.slack.users |= {f"U{n}": f"Person {n}" for n in everyone}
        self.slack.channels |= {f"C{n}": f"room-{n}" for n in self.people}
        for person in self.people:
            self.bot.add_group(-person, f"forum-{person}")
            for chat in (person, -person):
                self._topics[chat] = [self.bot.add_topic(chat, name, person) for name in "ab"]
            self.discord.dm(str(person))
            self.discord.add_channel(f"8{person}", f"room-{person}")
        kinds = ("telegram:", "telegram:-", "slack:dm:U", "slack:C", "discord:dm:", "discord:8")
        places = [f"{kind}{n}" for n in everyone for kind in kinds]
        allowed = {"allowed_users": everyone}
        self.enso.configure(**self.discord.config())
        self.enso.configure(**self.bot.config())
        self.enso.configure(**self.slack.config())
        self.enso.configure(
            bindings=dict.fromkeys(places, "default"),
            transports={"telegram": allowed | {"notify": "42"}, "discord": allowed},
            agent={"live_seconds": 30 if OPTIONS.get("ENSO_SOAK_LIVE") else 0},
        )
        provider = self.enso.user_home / "bin/claude"
        provider.rename(provider.with_name("working"))
        self.enso.script("claude", WITH_OUTAGES)

    def set_outage(self, is_out):
        flag = self.enso.user_home / "outage"
        if is_out:
            flag.touch()
        else:
            flag.unlink(missing_ok=True)

    def fail_calls(self, share):
        dice = random.Random(self.random.random())

        def chaos(method):
            if dice.random() >= share:
                return None
            self.faults[fault := dice.choice(FAULTS)] += 1
            self.faults[method, fault] += 1
            return fault

        self.bot.chaos = self.slack.chaos = self.discord.chaos = chaos

    def say(self, number):
        name, person = f"m{number:05}", self.random.choice(self.people)
        ways = [self.on_telegram, self._topic, self._direct, self._channel]
        discord_ways = [self._discord_direct, self._discord_channel]
        send = self.random.choice(ways + discord_ways)
        text = f"SAY: {name}"
        if (roll := self.random.random()) < 0.1:
            self.long.add(name)
            words = 300 if send in discord_ways else 500  # So that each paragraph is one part.
            text = f"RUN: for p in a b; do echo {name} $p $(yes word | head -{words}); echo; done"
        elif roll < 0.3:  # A tool in a session of its own, which a kill leaves running.
            text = f"RUN: sleep 0.3; echo {name}"
        self.said[send(text, person)].append(name)

    def on_telegram(self, text, person, **where):
        where["date"] = int(time.time())
        id = self.bot.say(text, user=person, **where)
        self._again.append(lambda: self.bot.say(text, user=person, message_id=id, **where))
        return self.bot, person

    def _topic(self, text, person):
        """A topic of the private chat or, less often since a group's rate is low, of a forum."""
        chat = self.random.choice([person, person, -person])
        topic = self.random.choice(self._topics[chat])
        self.on_telegram(f"@enso_bot {text}", person, chat=chat, topic=topic)
        return self.bot, chat, topic

    def _direct(self, text, person):
        self.on_slack(text, f"D{person}", person)
        return self.slack, f"D{person}", None

    def _channel(self, text, person):
        root = self._roots.get(person) if self.random.random() < 0.8 else None
        ts = self.on_slack(f"<@{BOT}> {text}", f"C{person}", person, root)
        self._roots[person] = root or ts
        return self.slack, f"C{person}", root or ts

    def on_slack(self, text, channel, person, thread=None):
        ts = self.slack.say(text, channel, f"U{person}", thread)
        (message,) = (each for each in list(self.slack.messages[channel]) if each["ts"] == ts)
        self._again.append(lambda: self.slack.announce(channel, message))
        return ts

    def _discord_direct(self, text, person):
        channel = self.discord.dm(str(person))
        self.on_discord(text, channel, person)
        return self.discord, channel

    def _discord_channel(self, text, person):
        """A person can write in a thread only once Enso has started it."""
        thread = self._threads.get(person)
        if thread in self.discord.channels and self.random.random() < 0.8:
            self.on_discord(text, thread, person)
        else:
            thread = self._threads[person] = self.on_discord(text, f"8{person}", person)
        return self.discord, thread

    def on_discord(self, text, channel, person):
        id = self.discord.say(text, channel, str(person))
        message = self.discord.get_message(channel, id)
        self._again.append(lambda: self.discord.announce(message))
        return id

    def disturb(self):
        sockets = self.slack.sockets
        gateway = self.discord.gateway
        for share, name, act in (
            (0.15, "duplicate", lambda: self.random.choice(self._again)()),
            (0.03, "socket dropped", sockets.drop),
            (0.01, "socket refreshed", sockets.refresh),
            (0.05, "envelopes retried", sockets.retry),
            (0.02, "envelopes given up", sockets.unacknowledged.clear),
            (0.03, "gateway dropped", gateway.drop),
            (0.01, "gateway reconnected", lambda: gateway.send(7)),
            (0.01, "session expired", gateway.expire),
            (0.02, "nonces expired", self.discord.nonces.clear),
        ):
            if self.random.random() < share:
                self.faults[name] += 1
                act()

    def heard(self, conversation):
        """Without what a restored home says of messages that the original had dealt with."""
        server, *chat = conversation
        texts = server.replies(*chat)
        split = self._heard_from_original.get(conversation, 0)
        dealt_with = set(map(name_in, texts[:split]))
        later = [
            text for text in texts[split:] if not (name_in(text) in dealt_with and notice_in(text))
        ]
        return texts[:split] + later

    def names(self):
        return {name for names in self.said.values() for name in names}

    def unanswered(self):
        return self.names() - {name_in(text) for key in self.said for text in self.heard(key)}

    def restore(self, backup):
        """Lose the stopped home and restore it. The records of what ran are carried over."""
        self._heard_from_original = {key: len(self.heard(key)) for key in self.said}
        home = self.enso.home
        lost = home.root.rename(home.root.with_name("lost"))
        self.enso.cli("restore", backup)
        self.before_restore = self.names()
        for path in (home.root / "calls.jsonl", home.log):
            shutil.copy(lost / path.relative_to(home.root), path)
        time.sleep(1)  # Telegram's times are whole seconds.


def run_storm(enso, seed, messages, kills, people, is_long=False):
    with BotApi(burst=30) as bot, SlackApi(burst=30) as slack, DiscordApi(burst=30) as discord:
        storm = Storm(enso, bot, slack, discord, seed, people)
        storm.configure()
        if is_long:
            storm.side_work = [TypedAnswers(storm), Events(storm)]
        service = enso.serve()
        until(lambda: enso.sql("SELECT 1 FROM _enso_marks WHERE name LIKE 'slack:%'"))
        until(lambda: enso.sql("SELECT 1 FROM _enso_marks WHERE name LIKE 'discord:%'"))
        storm.fail_calls(0.06)
        kill_at = set(storm.random.sample(range(2, messages), kills))
        backup = enso.user_home / "backup.tar.gz"
        forgotten = 0  # Deliveries that the restored home has no record of.
        for number in range(messages):
            if is_long and number == messages // 2 - 15:
                enso.cli("backup", backup)
            if is_long and number == messages // 2:
                drain_and_stop(storm, service)
                storm.say(number)  # Nothing is there to take it.
                storm.restore(backup)
                forgotten = number - enso.sql(DELIVERED)[0][0]
                service = enso.serve()
                storm.fail_calls(0.06)
                continue
            storm.set_outage(10 <= number % 200 < 18)
            storm.say(number)
            for work in storm.side_work:
                work.step(number)
            storm.disturb()
            time.sleep(storm.random.random() * 0.1)
            if number in kill_at:
                time.sleep(storm.random.random() * 0.5)
                service.kill()
                service.wait()
                service = enso.spawn("serve")  # Messages keep coming while it starts.
            # People wait for answers, so that kills meet every stage and not only a long queue.
            least = number - forgotten - 4 - people * 4
            until(lambda least=least: enso.sql(DELIVERED)[0][0] > least)
        drain_and_stop(storm, service)
        check(enso, storm, kills)


def drain_and_stop(storm, service):
    storm.fail_calls(0)
    storm.set_outage(False)
    while waiting := len(storm.unanswered()):
        until(lambda: len(storm.unanswered()) < waiting)
    for work in storm.side_work:
        work.finish()
    until(lambda: not storm.enso.sql("SELECT 1 FROM _enso_outbox WHERE state = 'queued'"))
    service.terminate()
    assert service.wait(PATIENCE) == 0


def check(enso, storm, kills):
    notices, repeats = {}, 0
    for conversation, names in storm.said.items():
        heard = storm.heard(conversation)
        if conversation[0] is storm.bot:  # The one exception: it may get a part twice running.
            distinct = [text for at, text in enumerate(heard) if heard[at - 1 : at] != [text]]
            repeats, heard = repeats + len(heard) - len(distinct), distinct
        notices |= {name_in(text): notice_in(text) for text in heard if notice_in(text)}
        expected = []
        for name in names:
            parts = [" a", " b"] if name in storm.long else [""]
            if name in notices:
                parts = [f" {notices[name]}"]
            expected += [name + part for part in parts]
        assert list(map(gist, heard)) == expected, conversation

    # A provider that starts just as the service dies is given no prompt, and a job's has no name.
    asked = (call["prompt"].partition("\n[Message]\n")[2] for call in enso.calls())
    runs = Counter(name for text in asked for name in set(NAME.findall(text)))
    assert set(runs) | set(notices) == storm.names()
    assert [name for name, times in runs.items() if times > 1] == []
    not_run = {name for name, notice in notices.items() if notice == "not run"}
    assert not_run <= storm.before_restore - set(runs)
    lost_answers = storm.faults["sendMessage", LOSE_ANSWER]
    assert repeats <= lost_answers + kills * len(storm.people)
    assert left_behind(enso) == []
    assert "crashed" not in enso.home.log.read_text()
    faults = {name: times for name, times in storm.faults.items() if not isinstance(name, tuple)}
    print(f"\n{len(storm.names())} messages, {kills} kills, {faults}")
    print(f"Reported: {dict(Counter(notices.values()))}; {repeats} Telegram parts repeated")
    gateway = storm.discord.gateway
    print(f"Discord: {gateway.identifies} identifies and {gateway.resumes} resumes")
    assert gateway.violations == []
    # A restart forgets each chat's pace. The conversations above show that such sends were retried.
    over_rate = storm.bot.throttled + storm.slack.throttled + storm.discord.throttled
    print(f"{over_rate} sends were over a chat's rate")
    for work in storm.side_work:
        work.check()


def notice_in(text):
    found = [notice for words, notice in NOTICES.items() if re.search(rf"\b{words}\b", text)]
    return found[0] if found else None


def name_in(text):
    found = NAME.search(text)
    assert found, f"{text!r} answers no message"
    return found[0]


def gist(text):
    if notice_in(text):
        return f"{name_in(text)} {notice_in(text)}"
    return text.partition(" word")[0]


def left_behind(enso):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            ours = process.environ().get("ENSO_HOME") == str(enso.home.root)
            if ours and process.pid != os.getpid() and is_running(process.pid):
                found.append(process.cmdline())
    return found


def test_no_message_is_lost_in_a_small_storm(enso):
    run_storm(enso, seed=3, messages=30, kills=2, people=2)


@pytest.mark.soak
def test_no_message_is_lost_in_a_long_storm(enso):
    """The ENSO_SOAK_ variables that vary it are described in docs/extending.md."""
    seed = int(OPTIONS.get("ENSO_SOAK_SEED", 1))
    messages = int(OPTIONS.get("ENSO_SOAK_MESSAGES", 2000))
    people = int(OPTIONS.get("ENSO_SOAK_PEOPLE", 6))
    run_storm(enso, seed, messages, kills=messages // 20, people=people, is_long=True)
