"""The walkthrough in docs/recipes.md, on a new home's defaults and with no bypass flag."""

import json
import re
import shlex
import subprocess
from contextlib import contextmanager

import pytest

from tests.manual.reader import blocks
from tests.real.person import steps
from tests.real.test_defaults import read_file
from tests.support.bot_api import BotApi
from tests.support.harness import until
from tests.tasks.shop import Shop

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]
BOTH = pytest.mark.parametrize("real", ["claude", "codex"], indirect=True)
COMMIT = "git commit -m \"$(cat <<'EOF'\nFix the total\n\nIt subtracted.\nEOF\n)\""


class Phone:
    """The owner in Telegram, who taps Always on every question."""

    def __init__(self, real, bot):
        self.real, self.bot, self.taps, self.sent = real, bot, [], []
        real.configure(**bot.config())
        real.serve()

    def ask(self, text):
        self.sent.append(text)
        return self.after(lambda: self.bot.say(text))

    def after(self, act):
        """The next reply, once the questions before it have been answered."""
        sql = "SELECT id FROM _enso_outbox WHERE kind = 'reply' AND state = 'delivered'"
        before = len(self.real.sql(sql))
        act()
        while until(lambda: len(self.real.sql(sql)) > before or "Deny" in self.bot.buttons()):
            if "Deny" not in self.bot.buttons():
                break
            always = [label for label in self.bot.buttons() if label.startswith("Always")]
            assert always, self.bot.buttons()["Deny"][0]["text"]
            self.taps += always
            _, data = self.bot.buttons()[always[0]]
            self.bot.press(always[0])
            until(lambda data=data: data not in str(self.bot.buttons()))
        return self.bot.replies()[-1]


@pytest.fixture
def shop(real):
    real.start_anew()
    shop = Shop(real)
    shop.commit("AGENTS.md", "The shop's motto is pelican.\n")
    shop.commit("CLAUDE.md", "@AGENTS.md\n")
    shop.commit("Makefile", "test:\n\tgrep -q 'a + b' total.py && echo all green\n")
    shop.commit("total.py", "total = a - b\n")
    workspace = real.home.workspace("default")
    (workspace / "AGENTS.md").write_text("The workspace's motto is walrus.\n")
    (workspace / "skills/brewing").mkdir()
    skill = "---\nname: brewing\ndescription: How to steep oolong.\n---\nThree minutes.\n"
    (workspace / "skills/brewing/SKILL.md").write_text(skill)
    return shop


@pytest.fixture
def phone(real, shop):
    with BotApi() as bot:
        yield Phone(real, bot)


def edit_file(real, path, old, new):
    patch = f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch"
    tool, arguments = {
        "claude": ("Edit", {"file_path": path, "old_string": old, "new_string": new}),
        "codex": ("apply_patch", patch),
        "grok": ("search_replace", {"file_path": path, "old_string": old, "new_string": new}),
        "opencode": ("edit", {"filePath": path, "oldString": old, "newString": new}),
    }[real.provider]
    return f"TOOL: {tool} {json.dumps(arguments)}"


def fix(real, shop, old, new):
    path = str(shop.repo / "total.py")
    read = read_file(real, shlex.quote(path) if real.provider == "codex" else path)
    return steps(read, edit_file(real, path, old, new), "RUN: make test")


def commit():
    return steps("RUN: git add -A", f"RUN: {COMMIT}")


def last_request(real):
    return json.dumps(real.model.requests[-1])


def assert_knows_both_places(real):
    for word in ("pelican", "walrus", "You are Enso", "enso-memory", "steep oolong"):
        assert word in last_request(real), word


def at_the_desk(real, line, prompt):
    """Paste a line into a shell, with the words that make its CLI take one prompt and exit."""
    headless = {
        "claude": ("claude --resume", "claude -p --resume"),
        "codex": ("codex resume", "codex exec resume"),
        "grok": ("grok --resume", "grok --prompt-file /dev/stdin --resume"),
        "opencode": ("opencode -s", "opencode run -s"),
    }[real.provider]
    assert headless[0] in line
    command = line.replace(*headless) + (" -" if real.provider == "codex" else "")
    return run(real, command, prompt)


def run(real, command, prompt):
    done = subprocess.run(
        command, shell=True, input=prompt, env=real.environ, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def walk_through(real, shop, phone):
    assert "on main" in phone.ask("/repo ~/the shop")
    reply = phone.ask(fix(real, shop, "total = a - b", "total = a + b"))
    assert "all green" in reply
    assert reply.splitlines()[-1] == "Changed 1 file: total.py +1 -1"
    assert_knows_both_places(real)
    assert "-total = a - b\n+total = a + b" in phone.ask("/diff")
    assert "Changed" not in phone.ask(commit())
    assert shop.subjects()[0] == "Fix the total"
    assert len(phone.taps) <= (0 if real.provider in ("claude", "codex") else 2), phone.taps

    phone.taps.clear()
    phone.ask(fix(real, shop, "total = a + b", "total = a + b + c"))
    phone.ask(commit())
    assert shop.subjects()[:2] == ["Fix the total"] * 2
    assert phone.taps == []
    assert shop.git("status", "--porcelain", "--ignored") == ""

    assert "enso-memory" in phone.ask("RUN: enso job list")
    status = phone.ask("/status")
    assert "Branch: main" in status
    assert re.search(r"Context: [\d,]+ of", status) or real.provider == "opencode", status
    (line,) = [each for each in phone.ask("/desk").splitlines() if each.startswith("cd ")]
    assert "back" in at_the_desk(real, line, "SAY: back")
    assert "It subtracted" in last_request(real)

    assert f"({real.provider}, " in phone.ask("/sessions")
    assert "carries on" in phone.after(lambda: phone.bot.press("Resume 1"))
    # The scripted model gives this as its summary too, and Grok rejects a short one.
    summary = "The total adds now, and the change is committed. " * 30 + "That is all."
    assert phone.ask(f"SAY: {summary}") == summary
    assert "SAY: back" in last_request(real)
    assert phone.ask("/compact").startswith("Compacted.")
    assert phone.ask("SAY: shorter") == "shorter"
    assert "It subtracted" not in last_request(real) or real.provider != "claude"
    assert_knows_both_places(real)


@BOTH
def test_the_walkthrough_from_a_bug_in_telegram_back_to_the_desk(real, shop, phone):
    walk_through(real, shop, phone)
    (transcript,) = blocks("recipes.md", "Coding from the phone", "text")
    shown = re.findall(r"^> (/\w+)", transcript, re.MULTILINE)
    assert shown
    assert set(shown) <= {text.split()[0] for text in phone.sent}


@pytest.mark.parametrize("real", ["grok", "opencode"], indirect=True)
def test_the_other_clis_take_the_same_steps(real, shop, phone):
    walk_through(real, shop, phone)


@contextmanager
def kept_open(real, shop, session):
    """A second process that has the session open, as a terminal left at the desk has."""
    if real.provider == "claude":
        stream = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
        argv, lines = ["claude", "-p", *stream, "--resume", session], []
        sign = real.user_home / ".claude/sessions/{pid}.json"
    else:
        hello = {"clientInfo": {"name": "desk", "version": "1"}}
        argv = ["codex", "app-server"]
        lines = [
            {"id": 1, "method": "initialize", "params": hello},
            {"id": 2, "method": "thread/resume", "params": {"threadId": session}},
        ]
        sign = real.user_home / f".codex/thread-writer-locks/{session}.lock"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "text": True}
    with subprocess.Popen(argv, cwd=shop.repo, env=real.environ, **pipes) as desk:
        desk.stdin.writelines(f"{json.dumps(line)}\n" for line in lines)
        desk.stdin.flush()
        until(sign.with_name(sign.name.format(pid=desk.pid)).exists)
        yield


@BOTH
def test_a_session_that_is_open_at_the_desk_is_forked_and_neither_side_loses_a_turn(
    real, shop, phone
):
    cd = f"cd {shlex.quote(str(shop.repo))}"
    start = {"claude": "claude -p", "codex": "codex exec -m gpt-6.2-sol -"}[real.provider]
    run(real, f"{cd} && {start}", "SAY: heron")
    phone.ask("/repo ~/the shop")
    listing = phone.ask("/sessions")
    assert "SAY: heron" in listing
    (session,) = re.findall(r"[0-9a-f-]{36}", listing)

    with kept_open(real, shop, session):
        assert "fork" in phone.ask(f"/resume {session}")
        assert phone.ask("SAY: otter") == "otter"
        assert "SAY: heron" in last_request(real)
        assert_knows_both_places(real)
    assert phone.ask("SAY: warm") == "warm"
    first, second = real.sql("SELECT input_tokens, round(cost_usd, 6) FROM _enso_usage")
    assert first == second  # What the desk had spent is not counted.

    resume = {"claude": "claude --resume", "codex": "codex resume"}[real.provider]
    at_the_desk(real, f"{cd} && {resume} {session}", "SAY: badger")
    assert "SAY: otter" not in last_request(real)

    assert "fork" not in phone.ask(f"/resume {session}")
    with kept_open(real, shop, session):
        assert "fork" in phone.ask("SAY: late")
        assert "SAY: badger" in last_request(real)
