"""What goes on beside the messages of the long storm: typed answers, and a job's events.

Each takes a `step` between two messages, `finish`es when the storm pauses, and has a `check`.
"""

import re
from collections import Counter
from contextlib import suppress

import httpx

from tests.support.harness import PATIENCE, until
from tests.support.slack_api import BOT
from tests.support.webhooks import free_port

REQUEST = re.compile(r"\bq\d{5}\b")


def lines_of(path):
    return path.read_text().split() if path.exists() else []


class Answerer:
    """A person who sends two commands that need approval, and types answers to the questions.

    `shown()` lists what the bot has written to them. `hold(text)`, if the platform has it, writes
    a message and returns the function that lets the network deliver it.
    """

    def __init__(self, storm, say, shown, hold=None):
        self.storm, self.say, self.shown, self.hold = storm, say, shown, hold
        self.requests = []
        self.agreed = set()  # Those whose question was the last on the screen at a "yes".
        self.moods = Counter()
        self._considered = set()
        self._deliver_late = None

    def step(self, number):
        if not self.answer():
            return
        for name in (f"q{next(self.storm.numbers):05}" for _ in range(2)):
            self.requests.append(name)
            self.say(f"ASK: echo {name} >> $HOME/approved\nSAY: {name} is over")
        if self.storm.random.random() < 0.3:
            self.moods["early"] += 1
            self._agree()

    def answer(self):
        """React to a new question, if there is one. Returns whether every request has ended."""
        question = self._last_question()
        if question and question not in self._considered:
            self._considered.add(question)
            self._react(question)
        replies = (text for text in self.shown() if not is_question(text))
        has_ended = set(self.requests) <= set(REQUEST.findall(" ".join(replies)))
        if has_ended:
            self._deliver()
        return has_ended

    def _react(self, question):
        if self._deliver():  # That was for an earlier question. This one gets no answer.
            return
        moods = ["yes", "yes", "no", "no, use node instead", "silent"]
        if self.hold and question != self.requests[-1]:  # Another question is to follow.
            moods += ["late"] * 4
        mood = self.storm.random.choice(moods)
        self.moods[mood] += 1
        if mood == "yes":
            self._agree()
        elif mood == "late":
            self._deliver_late = self.hold("yes")
            self.agreed.add(question)
        elif mood != "silent":
            self.say(mood)

    def _deliver(self):
        deliver, self._deliver_late = self._deliver_late, None
        if deliver:
            deliver()
        return deliver is not None

    def _agree(self):
        before = self._last_question()
        self.say("yes")
        self.agreed |= {before, self._last_question()}  # One may have come while they typed.

    def _last_question(self):
        questions = [text for text in self.shown() if is_question(text)]
        return REQUEST.search(questions[-1])[0] if questions else None


def is_question(text):
    return "Run this command?" in text


class TypedAnswers:
    """One `Answerer` in a private chat on each platform."""

    PERSON = 99

    def __init__(self, storm):
        self.enso = storm.enso
        bot, slack, discord, person = storm.bot, storm.slack, storm.discord, self.PERSON
        dm = discord.dm(str(person))

        def hold(text):
            id = next(bot._ids)
            return lambda: bot.say(text, user=person, message_id=id)

        def on_slack():
            posts = list(slack.messages[f"D{person}"])
            return [post["text"] for post in posts if post.get("user") == BOT]

        self.people = [
            Answerer(
                storm,
                lambda text: storm.on_telegram(text, person),
                lambda: [each["text"] for each in bot.sent if int(each["chat_id"]) == person],
                hold,
            ),
            Answerer(storm, lambda text: storm.on_slack(text, f"D{person}", person), on_slack),
            Answerer(
                storm,
                lambda text: storm.on_discord(text, dm, person),
                lambda: [each["content"] for each in discord.sent if each["channel_id"] == dm],
            ),
        ]
        self.enso.configure(agent={"approval_timeout": 3})

    def step(self, number):
        for person in self.people:
            person.step(number)

    def finish(self):
        until(lambda: all([person.answer() for person in self.people]))  # noqa: C419

    def check(self):
        approved = lines_of(self.enso.user_home / "approved")
        agreed = set().union(*(person.agreed for person in self.people))
        assert set(approved) <= agreed
        assert len(approved) == len(set(approved))
        moods = sum((person.moods for person in self.people), Counter())
        assert approved or moods["yes"] < 5
        requests = sum(len(person.requests) for person in self.people)
        print(f"{requests} requests for approval, {len(approved)} approved, answers {dict(moods)}")


class Events:
    """A sender that posts to a job, and an owner who sees to the events that fail."""

    def __init__(self, storm):
        self.enso = enso = storm.enso
        self.names = []
        self.rerun = set()
        self._unconfirmed = []
        enso.configure(webhooks={"port": free_port()})
        prompt = "RUN: echo {{prerun_output}} >> $HOME/acted"
        prerun = 'echo $(cat) | tee -a "$HOME/found"'
        enso.cli("job", "create", "sort", "--events", "--prompt", prompt, "--prerun-script", prerun)
        self._hook = enso.json("job", "hook", "sort")

    def step(self, number):
        if number % 4 == 0:
            self.names.append(f"e{number:05}")
            self._unconfirmed.append(self.names[-1])
            if (self.enso.user_home / "outage").exists():  # It lasts until an event has met it.
                until(self._post)
                until(lambda: self.enso.sql("SELECT 1 FROM _enso_job_events WHERE retry_at"))
        self._post()

    def _post(self):
        """Send what has had no 2xx, in order. Returns whether nothing is left."""
        with suppress(httpx.TransportError):
            while self._unconfirmed and self._is_accepted(self._unconfirmed[0]):
                self._unconfirmed.pop(0)
        return not self._unconfirmed

    def _is_accepted(self, name):
        headers = {"Authorization": f"Bearer {self._hook['secret']}", "Idempotency-Key": name}
        options = {"trust_env": False, "verify": False, "timeout": PATIENCE}
        return httpx.post(self._hook["url"], content=name, headers=headers, **options).is_success

    def finish(self):
        """Wait for the queue, then rerun each failed event that had not acted."""
        until(self._post)
        failed = self._failed()
        acted = lines_of(self.enso.user_home / "acted")
        for event in failed:
            assert "529" not in event["error"], "an outage has set an event aside"
            if event["opening"] in acted:
                self.enso.cli("job", "dismiss", "sort", event["id"])
            else:
                self.rerun.add(event["opening"])
                self.enso.cli("job", "rerun", "sort", event["id"])
        assert self._failed() == []

    def _failed(self):
        """The events that are left once none waits or runs."""

        def unfinished():
            found = self.enso.json("job", "events")
            return [event for event in found if event["state"] != "failed"]

        while left := unfinished():
            self._hurry()
            until(lambda: len(unfinished()) < len(left))
        return self.enso.json("job", "events")

    def _hurry(self):
        """Cut a wait that outages in a row have made longer than a test's patience."""
        sql = "SELECT id FROM _enso_job_events WHERE retry_at > (unixepoch() + 30) * 1000"
        for (id,) in self.enso.sql(sql):
            self.enso.cli("job", "rerun", "sort", id)

    def check(self):
        acted = lines_of(self.enso.user_home / "acted")
        assert sorted(acted) == self.names
        for seen in (acted, lines_of(self.enso.user_home / "found")):
            by_itself = [name for name in seen if name not in self.rerun]
            assert by_itself == sorted(set(by_itself))
        tries = [call["prompt"] for call in self.enso.calls() if "[Job sort" in call["prompt"]]
        refused = sum("FAIL: " in prompt for prompt in tries)
        print(f"{len(acted)} events, {refused} tries met an outage, {len(self.rerun)} rerun")
