"""A week's uses in one home, one after another, with no bypass flag. Run with -s to read it."""

import json
import re
import shutil
import socket
import subprocess
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from tests.real.person import enso_tool, steps
from tests.real.test_coding import commit, fix
from tests.real.test_unattended import limit_after_a_tool
from tests.support.bot_api import OWNER, BotApi
from tests.support.harness import until
from tests.support.webhooks import free_port, signed
from tests.support.wizard import pair_through_setup
from tests.tasks.shop import Shop

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]
GUEST = 77


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Week:
    """The owner, at a shell and on the phone."""

    def __init__(self, real, bot):
        self.real = real
        self.bot = bot
        self.hook = None
        self.taps = 0
        self._read = {OWNER: 0, GUEST: 0}
        # The limit needs a subscription's sign-in from the start, but must not strike yet.
        unlimited = real.model.handle
        limit_after_a_tool(real, 8)
        self._limited = real.model.handle
        real.model.handle = unlimited

    def type(self, *args, **options):
        done = self.real.cli(*args, **options)
        print(f"\n$ enso {' '.join(map(str, args))}\n{done.stdout}{done.stderr}")
        return done.stdout

    def say(self, text, user=OWNER):
        print(f"\n{user}> {text[:200]}")
        self.bot.say(text, user=user)

    def hear(self, words, chat=OWNER):
        """Read on until a message has these words, and allow whatever is asked on the way."""
        while True:
            until(lambda: self._unread(chat) or "Deny" in self.bot.buttons())
            for text in self._unread(chat):
                self._read[chat] += 1
                print(f"\n{chat}< {text}")
                if words in text:
                    return text
            if "Deny" in self.bot.buttons():
                self._allow()

    def _unread(self, chat):
        return self.bot.replies(chat)[self._read[chat] :]

    def _allow(self):
        showing = self.bot.buttons()
        label = next((each for each in showing if each.startswith("Always")), "Allow")
        _, data = showing[label]
        print(f"\n[{label}]")
        self.taps += 1
        self.bot.press(label)
        until(lambda: data not in str(self.bot.buttons()))

    def set_up(self):
        argv = [*self.real.command, "setup"]
        printed = pair_through_setup(
            argv,
            self.real.environ,
            self.bot,
            about_the_agent=("", "", ""),
            install_service=False,
        )
        print(printed)
        self.real.disable_bundled_jobs()
        # A service has none of the shell's variables, so the CLI's own go where the manual says.
        own = {k: v for k, v in self.real.environ.items() if k not in ("HOME", "PATH", "ENSO_HOME")}
        lines = [f"{name}={value}\n" for name, value in own.items()]
        (self.real.home.secrets / "agent.env").write_text("".join(lines))
        keys = [name for name in own if name.endswith(("_KEY", "_TOKEN"))]
        self.type("config", "set", f"providers.{self.real.provider}.secrets", json.dumps(keys))
        self.type("service", "install")

    def get_a_morning_brief(self):
        prompt = steps("RUN: enso today", "RUN: enso message send Sunny")
        job = {"name": "brief", "schedule": "30 7 * * *", "prompt": prompt}
        self.say(enso_tool(self.real, "job_create", **job))
        self.hear("RESULT")
        self.say("/jobs brief")
        until(lambda: "Run" in self.bot.buttons())
        self.bot.press("Run")
        self.hear("Sunny")
        self.see_it_succeed("brief")

    def see_it_succeed(self, job):
        until(
            lambda: self.real.sql("SELECT 1 FROM _enso_runs WHERE job = ? AND status = 'ok'", job)
        )

    def fix_a_bug(self):
        shop = Shop(self.real)
        shop.commit("Makefile", "test:\n\tgrep -q 'a + b' total.py && echo all green\n")
        shop.commit("total.py", "total = a - b\n")
        self.say("/repo ~/the shop")
        self.hear("This conversation works in")
        self.say(fix(self.real, shop, "total = a - b", "total = a + b"))
        assert "all green" in self.hear("Changed 1 file")
        self.say("/diff")
        self.hear("+total = a + b")
        self.say(commit())
        self.hear("RESULT")
        assert shop.git("log", "-1", "--format=%s") == "Fix the total"
        self.say("/repo off")
        self.hear("workspace")

    def be_reminded(self):
        soon = datetime.now(UTC) + timedelta(seconds=8)
        self.say(enso_tool(self.real, "reminder_create", text="Call the bank", at=soon.isoformat()))
        self.hear("RESULT")
        until(lambda: "Done" in self.bot.buttons())
        assert "Call the bank" in self.bot.replies()
        self.bot.press("Done")
        until(lambda: "Done" not in self.bot.buttons())

    def take_a_webhook(self):
        port = free_port()
        self.type("config", "set", "webhooks.port", port)
        prompt = "RUN: enso message send 'A new issue'\n{{input}}"
        self.type("job", "create", "triage", "--events", "--prompt", prompt)
        self.hook = self.real.json("job", "hook", "triage")
        until(lambda: is_listening(port))
        assert self.post_an_issue("first") == 202
        self.hear("A new issue")
        self.see_it_succeed("triage")

    def post_an_issue(self, delivery):
        body = json.dumps({"action": "opened"})
        headers = {"X-GitHub-Delivery": delivery} | signed(self.hook["secret"], body)
        return httpx.post(
            self.hook["url"], content=body, headers=headers, trust_env=False
        ).status_code

    def invite_a_guest(self):
        invitation = self.type("connect", "invite", "--workspace", "family")
        self.say("/start " + re.search(r"or send: (\S+)", invitation)[1], GUEST)
        self.hear("Welcome", GUEST)
        self.say("SAY: The boiler is serviced in March.", GUEST)
        self.hear("boiler", GUEST)
        self.say("RUN: enso memory search bank", GUEST)
        assert "Call the bank" not in self.hear("RESULT", GUEST)

    def hit_a_limit(self):
        self.real.model.handle = self._limited
        self.say("/clear")
        self.hear("Cleared")
        self.say("RUN: echo once >> acted")
        self.hear("I will go on then")
        self.type("service", "restart")
        self.hear("Going on with the message")
        assert (self.real.home.workspace("default") / "acted").read_text() == "once\n"

    def back_up_and_restore(self):
        archive = self.real.user_home / "enso.tar.gz"
        self.type("backup", archive)
        self.type("service", "uninstall")
        self.lose_the_home()
        self.type("restore", archive)
        self.type("service", "install")
        until(lambda: self.real.json("status")["transports"]["telegram"]["receiving"])
        self.say("RUN: enso memory search total")
        assert "total" in self.hear("RESULT")
        assert self.post_an_issue("first") == 200
        self.say("SAY: Still a guest.", GUEST)
        self.hear("Still a guest.", GUEST)
        self.say("/today")
        assert "Job triage: 1 ok" in self.hear("Nothing needs you")
        assert "warning" not in self.type("doctor")

    def lose_the_home(self):
        shutil.rmtree(self.real.home.root)

    def live(self):
        self.get_a_morning_brief()
        self.fix_a_bug()
        self.be_reminded()
        self.take_a_webhook()
        self.invite_a_guest()
        if self.real.provider in ("claude", "codex"):  # The others name no time for the reset.
            self.hit_a_limit()
        self.back_up_and_restore()


@pytest.fixture
def week(real):
    real.add_service_managers()
    with BotApi() as bot:
        yield Week(real, bot)
        subprocess.run([*real.command, "service", "uninstall"], env=real.environ)


def test_a_week_in_a_new_home(week):
    week.set_up()
    week.live()
    assert week.taps == (0 if week.real.provider in ("claude", "codex") else 2)
