"""Today, Health and Access in Chromium, on a home with months of history.

Each item is settled by the command that the page prints, which `enso today` must print too.
"""

import re
import subprocess
from datetime import timedelta
from signal import SIGKILL

import pytest
import trio
from playwright.sync_api import expect

from enso.agenda import model as agenda
from enso.core.times import now, to_ms
from enso.servers import store as servers
from enso.servers.model import Server, ServerTool
from tests.mail.conftest import connect, dovecot, inbox
from tests.support.bot_api import TOKEN
from tests.support.harness import needs_sandbox, until
from tests.web.browsing import SHOTS, browser, follow, start_viewer, tab
from tests.web.months import add_months

__all__ = ["browser", "connect", "dovecot", "inbox"]
pytestmark = pytest.mark.real
BEAT = {"title": "Refund", "completion": "Paid", "allowed_actions": "Ask the shop"}
NEVER = "0 0 29 2 *"


def arrange(enso, *calls):
    """Perform operations, each a name and its arguments, with no service."""

    async def perform():
        async with enso.offline():
            for operation, args in calls:
                await enso.call(operation, **args)

    trio.run(perform)


class Desk:
    """The owner, with the viewer in one window and a shell in the other."""

    def __init__(self, enso, page):
        self.enso, self.page = enso, page

    def card(self, heading, path="/"):
        self.page.goto(path)
        return self.page.locator(".card", has=self.page.get_by_role("heading", name=heading))

    def need(self, words):
        return self.card("Needs you").locator("li", has_text=words)

    def paste(self, command, input="", code=0):
        environ = self.enso.environ | {"PATH": f"{self.enso.home.bin}:/usr/bin:/bin"}
        done = subprocess.run(
            command, shell=True, env=environ, input=input, capture_output=True, text=True
        )
        assert done.returncode == code, f"{command}: {done.stdout}{done.stderr}"

    def settle(self, words, purpose, input=""):
        command = self.need(words).locator(".step", has_text=purpose).locator("code").inner_text()
        self.paste(command, input)
        until(lambda: not self.need(words).count())
        return command

    def check_terminal_agrees(self):
        commands = self.card("Needs you").locator("code").all_inner_texts()
        assert re.findall(r"(?m)^    [^:]+: (.*)", self.enso.cli("today").stdout) == commands

    def check_all_is_well(self):
        expect(self.card("Needs you")).to_contain_text("Nothing needs you")


@pytest.fixture
def desk(enso, browser):
    async def age():
        async with enso.offline():
            await add_months(enso)

    trio.run(age)
    with tab(browser, start_viewer(enso)) as page:
        yield Desk(enso, page)


def add_hook(enso, bodies, *flags):
    """Create the job `hook`, with events that wait."""
    enso.cli("job", "create", "hook", "--events", *flags)
    sql = """
        INSERT INTO _enso_job_events (job, received_at, kind, size, body) VALUES (?, ?, '', 1, ?)
    """
    for body in bodies:
        enso.sql(sql, "hook", to_ms(now()), body)


def test_a_failed_job_stays_until_its_own_work_is_done_or_gone(enso, desk):
    mended = enso.user_home / "mended"
    prerun = f'body=$(cat); echo "$body" >> seen; [ "$body" = good ] || [ -e {mended} ] || exit 2'
    poll = {"name": "poll", "schedule": NEVER, "prompt": "FAIL: no feed"}
    arrange(
        enso,
        ("jobs.create", poll | {"prerun_script": f"[ ! -e {mended} ]"}),
        ("jobs.run", {"name": "poll"}),
    )
    add_hook(enso, ["bad", "good"], "--prompt", "Hi", "--prerun-script", f"{prerun}; exit 1")
    enso.serve()
    until(lambda: enso.sql("SELECT 1 FROM _enso_job_events WHERE settled"))
    desk.paste("echo bad | enso job run hook --input -", code=1)
    expect(desk.need("hook")).to_contain_text("1 event to rerun")
    desk.paste("echo by hand | enso job run hook --input -", code=1)
    desk.check_terminal_agrees()

    mended.touch()
    desk.settle("with the same input", "Try again")
    desk.settle("1 event", "Run them again")
    desk.settle("no feed", "Try again")
    seen = enso.home.jobs / "hook/seen"
    until(lambda: seen.read_text().splitlines()[3:] == ["by hand", "by hand", "bad"])
    desk.check_all_is_well()


def test_a_task_says_each_reason_with_the_command_that_removes_it(enso, desk):
    mended = enso.home.workspace("default") / "mended"
    hooks = {"after:done": "test -e mended && touch deployed"}
    stages = [{"name": "review", "human": True}]
    project = {"name": "Shop", "workspace": "default", "stages": stages, "hooks": hooks}
    enso.configure(projects={"EN": project})
    arrange(
        enso,
        ("tasks.add", {"project": "EN", "title": "Menu"}),
        ("tasks.move", {"ref": "EN-1", "verb": "advance", "message": "Fine"}),
        ("tasks.edit", {"ref": "EN-1", "attention": False}),
        ("tasks.add", {"project": "EN", "title": "Prices", "backlog": True}),
        ("tasks.add", {"project": "EN", "title": "Poster", "after": ["EN-2"]}),
        ("tasks.note", {"ref": "EN-3", "text": "Which font?", "attention": True}),
        ("tasks.edit", {"ref": "EN-3", "priority": 2}),
    )
    expect(desk.need("Menu")).to_contain_text("after:done failed")
    expect(desk.need("Poster")).to_contain_text("Which font?")
    desk.check_terminal_agrees()

    mended.touch()
    assert desk.settle("Menu", "Run the hook") == "enso workflow retry EN-001"
    assert mended.with_name("deployed").exists()
    desk.settle("Poster", "seen to it")
    desk.check_all_is_well()


def test_a_refused_token_shows_on_today_and_health_until_it_is_replaced(enso, bot, desk):
    enso.configure(transports={"telegram": {"bot_token": f"{TOKEN}0"}})
    enso.serve()
    enso.spawn("message", "send", "Frost tonight", "--to", "telegram:42")
    until(lambda: desk.need("1 message cannot be delivered").count())
    desk.check_terminal_agrees()
    follow(desk.page, "1 undelivered")
    expect(desk.page.locator("main")).to_contain_text("Frost tonight")
    report = desk.card("The doctor's report", "/health")
    expect(report.locator("li", has_text="Transports:")).to_contain_text("Unauthorized")

    desk.settle("Unauthorized", "bot token", f"{TOKEN}\n")
    assert "Frost tonight" in until(bot.replies)
    desk.check_all_is_well()


def test_what_a_kill_cut_short_shows_before_any_restart(enso, desk):
    wait = f"RUN: [ -e {enso.user_home}/mended ] || sleep 600"
    slot = now() - timedelta(hours=2)
    beat = BEAT | {"instructions": "SLEEP: 600", "at": now().isoformat()}
    enso.configure(agent={"sandbox": False})
    arrange(
        enso,
        ("jobs.create", {"name": "slow", "schedule": NEVER, "prompt": wait}),
        ("jobs.create", {"name": "digest", "schedule": f"0 {slot.hour} * * *", "prompt": "Hi"}),
        ("beats.create", beat),
        ("beats.action", {"ref": "HB-001", "key": "ask-shop"}),
    )
    add_hook(enso, ["order 7"], "--prompt", wait)
    service = enso.serve()
    enso.spawn("job", "run", "slow")
    until(lambda: len(enso.sql("SELECT 1 FROM _enso_attempts")) == 2)
    until(lambda: enso.sql("SELECT 1 FROM _enso_runs WHERE beat_id"))
    until(lambda: enso.sql("SELECT 1 FROM _enso_jobs WHERE name = 'digest'"))
    service.send_signal(SIGKILL)
    service.wait()
    files = [enso.home.db, enso.home.db.with_name("enso.db-wal")]
    before = [path.read_bytes() for path in files]
    for path in ("/", "/health", "/access"):
        assert desk.page.goto(path).ok
    assert [path.read_bytes() for path in files] == before

    enso.sql("UPDATE _enso_jobs SET cursor = ?", to_ms(now() - timedelta(hours=5)))
    badges = desk.card("Needs you").locator(".badge").all_inner_texts()
    assert badges == ["uncertain", "missed", "interrupted", "failed events", "interrupted"]
    expect(desk.page.locator(".chart").first).to_contain_text("2 failed")
    desk.page.screenshot(path=SHOTS / "today-after-a-kill.png", full_page=True)
    desk.check_terminal_agrees()

    (enso.user_home / "mended").touch()
    desk.settle("job run slow", "Try again")
    desk.settle("job run digest", "Run it now")
    desk.settle("1 event", "Give them up")
    ((killed,),) = enso.sql("SELECT min(id) FROM _enso_runs WHERE job = 'slow'")
    expect(desk.card("Details", f"/runs/{killed}")).not_to_contain_text("Took")
    enso.serve()
    until(lambda: desk.need("heartbeat resume").count())
    enso.cli("heartbeat", "complete", "HB-001", "--message", "Paid")
    desk.settle("ask-shop", "If it did not")
    desk.check_all_is_well()


def test_a_spent_budget_names_what_it_holds_and_an_unpriced_turn_hides_nothing(enso, desk):
    enso.configure(agent={"daily_budget_usd": 5})
    arrange(enso, ("beats.create", BEAT | {"instructions": "Ask", "at": now().isoformat()}))
    add_hook(enso, ["order 7"], "--prompt", "Hi")
    sql = "UPDATE _enso_usage SET at = ?, cost_usd = ? WHERE id = ?"
    enso.sql(sql, to_ms(now()), 5.2, 1)
    enso.sql(sql, to_ms(now()), None, 2)
    held = desk.card("Coming up").locator("li", has_text="waits for the next day's budget")
    assert held.locator(".title").all_inner_texts() == ["Refund", "hook"]
    expect(desk.page.locator("main")).to_contain_text("$5.20 + 1 unknown today, of $5.00")

    desk.settle("The daily budget", "Raise it")
    expect(desk.card("Coming up")).not_to_contain_text("budget")


def test_a_draft_waits_until_it_is_sent_or_discarded(enso, inbox, desk):
    send = "RUN: enso mail send --to grace@example.com --subject {} Hello"
    enso.configure(agent={"approvals": False})
    prompt = "\n".join(send.format(subject) for subject in ("Lunch", "Dinner"))
    enso.cli("job", "create", "reply", "--schedule", NEVER, "--prompt", prompt)
    enso.serve()
    enso.cli("job", "run", "reply")
    expect(desk.need("Lunch")).to_contain_text("A mail to grace@example.com")
    desk.check_terminal_agrees()
    for_agent = enso.cli("today", env={"ENSO_JOB": "reply"}).stdout
    assert "waits to be sent" in for_agent and "Lunch" not in for_agent

    show = re.search(r"/press \d+ Show", enso.cli("chat", "/today").stdout)[0]
    enso.cli("chat", show)
    shown = "SELECT 1 FROM _enso_outbox WHERE instr(text, 'Subject: Lunch')"
    until(lambda: len(enso.sql(shown)) == 2)
    desk.settle("Dinner", "Discard it")
    desk.settle("Lunch", "Send it")
    assert [mail["Subject"] for _, mail in inbox.sent] == ["Lunch"]
    assert (inbox.subjects("Drafts"), "Dinner" in inbox.subjects("Trash")) == ([], True)


@needs_sandbox
def test_access_shows_each_workspaces_reach_and_every_refusal_but_no_secret(enso, inbox, desk):
    (enso.home.secrets / "keys.env").write_text("WEATHER=plain-value-1\n")
    tools = [ServerTool(name, "", "", {}, name == "find") for name in ("find", "delete")]
    address = "https://wiki.example/plain-value-2"
    servers.save(enso.home, Server("wiki", url=address, tools=tools))
    agenda.accounts(enso.home).save(
        "family", agenda.Account(feed="https://x.example/plain-value-3")
    )
    beat = {"instructions": "ASK: curl shop.example", "at": now().isoformat(), "allow": ["web"]}
    job = {"name": "brief", "schedule": NEVER, "prompt": "ASK: curl job.example"}
    enso.configure(agent={"approvals": False})
    arrange(
        enso,
        ("workspaces.create", {"name": "open"}),
        ("workspaces.create", {"name": "visitors"}),
        ("jobs.create", job | {"allow": ["host:a.example", "read:/srv"], "prerun_script": "true"}),
        ("beats.create", BEAT | beat),
    )
    enso.configure(workspaces={"open": {"agent": {"sandbox": False}}, "visitors": {"guests": []}})
    enso.serve()
    enso.cli("grant", "add", "secret:WEATHER")
    enso.cli("job", "run", "brief")
    enso.cli("chat", "ASK: curl chat.example")
    until(lambda: len(enso.sql("SELECT 1 FROM _enso_runs WHERE refused <> '[]'")) == 2)

    desk.page.goto("/")
    follow(desk.page, "Access")
    assert "plain-value" not in desk.page.content()
    desk.page.screenshot(path=SHOTS / "access.png", full_page=True)
    refused = desk.card("Refused", "/access").inner_text()
    assert all(f"curl {each}.example" in refused for each in ("shop", "job", "chat"))
    own = desk.card("Workspace default", "/access").text_content()
    shown = ["in the sandbox", str(enso.home.workspace("default")), "see the secret WEATHER"]
    shown += ["reach a.example", "search the web", "prerun.sh", inbox.address, "family", "wiki"]
    assert [words for words in shown if words not in own] == []
    expect(desk.card("Workspace open", "/access")).to_contain_text("all that you can")
    guests = desk.card("Workspace visitors", "/access").text_content()
    assert not any(words in guests for words in (inbox.address, "family", "wiki", "WEATHER"))

    commands = desk.card("Workspace default", "/access").locator(".step code")
    while commands.count():
        desk.paste(commands.first.inner_text())
        before = commands.count()
        desk.page.reload()
        assert commands.count() == before - 1
