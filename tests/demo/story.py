"""Two weeks in the life of a home. Everything here is made up, and done through operations."""

import json
from contextlib import suppress
from datetime import timedelta
from functools import partial
from pathlib import Path

import trio

from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.times import now
from enso.engine.wakeups import Tick
from enso.jobs import events
from enso.operations import perform
from tests.demo import accounts
from tests.support.bot_api import OWNER
from tests.support.harness import eventually

DAYS = 14
OLD_CHAT = 1001
GUEST = 1002
_GUEST_ACCOUNT = {"id": GUEST, "is_bot": False, "first_name": "Guest"}
LINK_CHECK = """#!/bin/sh
echo "Checked 214 links on 38 pages."
test -e drafts/broken || exit 0
echo "FAIL archive/index.html: /2025/page/0 is 404"
exit 1
"""


async def live(stage):
    for chapter in (move_in, schedule, first_week, second_week, other_people, last_hour):
        await chapter(stage)
    await accounts.connect(stage)
    stage.enso.home.config.chmod(0o600)


async def move_in(stage):
    call, home = stage.call, stage.enso.home
    await call("workspaces.create", name="journal")
    await call("knowledge.import", source=str(Path(__file__).with_name("notes")))
    style = (
        "# House style\n\nShort posts, metric units. Plant names follow the [[Planting plan]].\n"
    )
    await call("knowledge.create", workspace="journal", path="House style.md", text=style)
    journal = home.workspace("journal")
    (journal / "AGENTS.md").write_text(
        "The garden journal, a static site. Never publish unasked.\n"
    )
    (journal / "check-links").write_text(LINK_CHECK)
    _skill(journal / "skills", "new-post", "Start a journal post with the right front matter.")
    _skill(journal / "skills", "plain-english", "Edit a post for clarity.")
    _skill(stage.enso.user_home / ".claude/skills", "plain-english", "Edit a draft for clarity.")
    await call(
        "tables.register",
        name="meter_readings",
        title="Meter readings",
        description="Gas and electricity, read on Sundays.",
        sql="CREATE TABLE meter_readings (day TEXT PRIMARY KEY, gas_m3 REAL, power_kwh INTEGER)",
    )
    for week in range(8):
        row = [f"{now() - timedelta(weeks=8 - week):%F}", 4180.5 + 31 * week, 22140 + 58 * week]
        await call("tables.exec", sql="INSERT INTO meter_readings VALUES (?, ?, ?)", params=row)
    await call(
        "tables.register",
        name="in/out",
        title="Money in and out",
        description="Every card payment of the year.",
        sql="""
            CREATE TABLE "in/out" AS
            WITH RECURSIVE days (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM days WHERE n < 360)
            SELECT date('now', -n || ' days') AS day, n * 37 % 90 + 3 AS euros,
                   CASE n % 9 WHEN 0 THEN 'Café' WHEN 1 THEN 'Garden centre' ELSE 'Market' END
                   AS shop
            FROM days
        """,
    )


def _skill(folder, name, description):
    (folder / name).mkdir(parents=True)
    header = f"---\nname: {name}\ndescription: {description}\n---\n"
    (folder / name / "SKILL.md").write_text(
        f"{header}\n1. Read the house style.\n2. {description}\n"
    )


async def schedule(stage):
    async def job(name, title, cron, prompt, routine, **more):
        await stage.call(
            "jobs.create", name=name, title=title, schedule=cron, prompt=prompt, **more
        )
        stage.routines[name] = routine

    def inbox(age):
        flag = stage.enso.home.jobs / "inbox-triage" / "new-mail"
        flag.unlink(missing_ok=True)
        if stage.chance.random() < 0.6:
            flag.write_text("3 unread messages\n")
            return {"say": "Filed two receipts and a newsletter. Nothing needs an answer."}
        return None

    def photos(age):
        if age.days in (0, 8):
            return {"fail": "The backup drive is not mounted."}
        if age.days == 1:
            copied = [f"\x1b[32mcopied\x1b[0m IMG_{number:04}.jpg" for number in range(400)]
            return {"say": "\n".join([*copied, "Copied 400 new photos and verified them."])}
        return {"say": f"Copied {stage.chance.randint(4, 60)} new photos and verified them."}

    await job(
        "morning-brief",
        "Morning brief",
        "0 7 * * 1-5",
        "Send a short brief: today's **calendar**, the weather, and anything overdue.",
        lambda age: {"say": "Sent. Two appointments, dry until the evening, nothing overdue."},
        allow=["web"],
    )
    await job(
        "inbox-triage",
        "Inbox triage",
        "30 9,13,17 * * *",
        "File what needs no answer, and tell me about the rest.\n\n{{prerun_output}}",
        inbox,
        prerun_script="cat new-mail 2>/dev/null || exit 1",
        postrun_script="grep -q Filed",
    )
    await job("photo-backup", "Photo backup", "15 2 * * *", "Back up new photos.", photos)
    review = "Summarise the week, and list what slipped."
    written = {"say": "Sent.", "run": "echo 'Nothing slipped.' >> drafts/weekly-review.md"}
    await job("weekly-review", "Weekly review", "0 18 * * 0", review, lambda age: written)
    await eventually(lambda: len(stage.enso.sql("SELECT 1 FROM _enso_jobs WHERE rhythm > ''")) == 4)


async def first_week(stage):
    await stage.ago(days=12, hours=3)
    await stage.talk(
        "The boiler shows F22 again. What did we do last time?",
        "F22 is **low pressure**. Last time you:\n\n1. opened the filling loop to 1.2 bar\n"
        "2. closed it and held reset\n\nThat is twice in two months, so it may be leaking.",
    )
    await stage.talk("That worked, thanks.", "Good. I have added the top-up to `Home/Boiler.md`.")
    await _episode(stage, "Boiler lost pressure again", "F22 was cleared by topping up to 1.2 bar.")
    await stage.ago(days=10)
    await stage.talk(
        "I sent the kettle back today. Chase the refund if it has not come in two weeks.",
        "I will check the account each day, and tell you when the **€49** arrives.",
    )
    await _episode(stage, "Kettle returned", "A refund of €49 is due within two weeks.")
    email = '"$ENSO_BEAT" booking-email'
    stage.cue(
        run=f"enso heartbeat action {email};"
        f"enso heartbeat action-result {email} --status succeeded;"
        'enso heartbeat complete "$ENSO_BEAT" --message "Booked for the 9th, at 10:00."'
    )
    await _beat(stage, "Book the boiler service", "It is booked.", at=_in(seconds=2))
    await trio.sleep(2)
    stage.enso.env.wakeups.send(Tick())
    await stage.played()


async def second_week(stage):
    call = stage.call
    await stage.ago(days=6)
    await stage.talk(
        "For trips I would always rather take the train, even overnight. How do I get to Lisbon?",
        "Noted. From Madrid there are two ways:\n\n| Route | Changes | Hours |\n|---|--:|--:|\n"
        "| Via Badajoz | 2 | 9 |\n| Via Vigo and Porto | 2 | 11 |\n\nTickets open 60 days ahead.",
    )
    sources = await _episode(stage, "Getting to Lisbon", "The quicker train route is via Badajoz.")
    note = {"topic": "Travel preference", "summary": "Prefers trains to flights, even overnight."}
    await call("memory.notes.save", id="travel", source_messages=sources, pinned=True, **note)

    stages = ["plan", "build", "approve:human"]
    await call(
        "tasks.projects.add", key="GJ", name="Garden journal", workspace="journal", stages=stages
    )
    stages[1] = {"name": "build", "checks": [{"name": "links", "command": "sh check-links"}]}
    stage.enso.configure(projects={"GJ": {"stages": stages}})
    await stage.ago(days=4)
    feed = await _task(
        stage, "Add an RSS feed", _advance("One template."), _advance("It validates.")
    )
    await call("tasks.move", ref=feed, verb="advance", message="Works in my reader.")
    await stage.ago(days=2)
    await stage.talk("Which posts get read most?", "Compost, by far, then tomatoes.", "journal")
    question = "Which host should serve the images? Both need an account."
    await _task(
        stage, "Move photos to a CDN", f'enso task block "$ENSO_TASK" --message "{question}"'
    )
    await stage.ago(hours=5)
    await _task(
        stage,
        "Page the archive by year",
        _advance("Group posts by year, twenty to a page, and keep the old addresses."),
        "touch drafts/broken; " + _advance("Added the year pages."),
        "rm drafts/broken; " + _advance("The archive is paged, and all 214 links pass."),
        body="The archive is one page of 300 posts.\n\n- a page for each year\n- no address breaks",
    )
    for title in ("Dark theme", "Search box", "Print layout for planting tables"):
        await call("tasks.add", project="GJ", title=title, backlog=True)


async def other_people(stage):
    """A guest, a repository, a webhook, and what the agents have been allowed and refused."""
    call, telegram = stage.call, stage.telegram
    await stage.ago(hours=4)
    invited = await call("guests.invite", workspace="family")
    telegram.say(f"/start {invited['code']}", user=GUEST, **{"from": _GUEST_ACCOUNT})
    await eventually(lambda: telegram.replies(GUEST))
    await call("guests.invite", workspace="allotment")
    await call("beats.remind", text="Put the bins out.", schedule="0 19 * * 2")

    site = stage.enso.user_home / "garden-site"
    await trio.run_process(["git", "init", "--quiet", site])
    await stage.enso.ask(f"/repo {site}", "journal")
    telegram.say("/new")
    await stage.talk("What pressure did the boiler need?", "About 1.2 bar, when it is cold.")
    reading = "INSERT INTO meter_readings VALUES (date(), 4431.2, 22610)"
    await stage.talk(
        "The meters say 4431.2 and 22610. And start a shopping list with compost.",
        "Both readings are in the table, and the list is in `drafts/shopping.md`.",
        run=f'enso table exec "{reading}"; echo "- compost" > drafts/shopping.md',
    )

    stage.enso.configure(agent={"approval_timeout": 900})
    await call("authority.add", rule="shell:make test", workspace="journal")
    stage.cue("I could not fetch the forecast.", ask="curl https://weather.example/today")
    async with trio.open_nursery() as nursery:
        nursery.start_soon(partial(call, "jobs.run", name="morning-brief"))
        await _deny(stage, "weather.example")

    stage.cue("I left the old scans where they are.", ask="rm -r ~/Scans/2024")
    telegram.say("Tidy up my scans")
    await _deny(stage, "Scans")

    job = {"name": "receipts", "title": "Receipts", "prompt": "File this receipt.", "events": True}
    await perform("jobs.create", job | {"enabled": False}, stage.enso.env)  # So its events wait.
    for shop, euros in (("Garden centre", 24), ("Market", 11)):
        delivery = events.Delivery("receipts", json.dumps({"shop": shop, "euros": euros}), "", [])
        await stage.enso.env.db.write(events.add, delivery, Place("telegram", str(OWNER)))

    stage.cue(  # It does not record how its action went.
        ask="curl https://lettings.example/contact",
        run='enso heartbeat action "$ENSO_BEAT" ask-landlord;'
        f'enso heartbeat wait "$ENSO_BEAT" --followup-at {_in(days=3)} --message "No answer yet."',
    )
    await _beat(stage, "Ask about the shed", "The landlord has answered.", at=_in(seconds=1))
    await trio.sleep(1)
    stage.enso.env.wakeups.send(Tick())
    await _deny(stage, "lettings.example")


async def last_hour(stage):
    call = stage.call
    await stage.ago(minutes=50)
    checks = {"schedule": "0 8 * * *", "timezone": "UTC", "llm_checks": True, "allow": ["web"]}
    tickets = await _beat(stage, "Watch for Lisbon train tickets", "They are on sale.", **checks)
    await call("beats.pause", ref=tickets, message="Waiting until the dates are settled.")
    stage.telegram.blocked.add(OLD_CHAT)
    with suppress(EnsoError):
        await call("outbox.send", to=f"telegram:{OLD_CHAT}", text="Frost tonight: cover the kale.")
    await stage.talk("/bg Find out when to sow broad beans", "In late February, under fleece.")
    await stage.ago(minutes=3)
    refund = await _beat(stage, "Chase the kettle refund", "The €49 has arrived.", at=_in(hours=20))
    await call("beats.note", ref=refund, message="The shop has confirmed that the parcel arrived.")
    stage.cue(run=_advance("Resize on build; keep the originals out of the site."))
    stage.cue(sleep=840, run=_advance("Photos are resized to three widths."))
    await call("tasks.add", project="GJ", title="Shrink photos on upload", priority=1)
    await stage.played(wait_for_end=False)
    stage.cue("Of the three, the cedar frame lasts longest for its price.", sleep=840)
    stage.telegram.say("/bg Compare cold frames for the north bed")
    await stage.played(wait_for_end=False)
    await stage.ago(minutes=0)
    stage.cue("The second is cheaper over three years.", ask="pdftotext ~/Downloads/quote-1.pdf -")
    stage.telegram.say("Compare the two heat pump quotes in my downloads")
    await stage.played(wait_for_end=False)


async def _deny(stage, words):
    def is_asked():  # An earlier question's buttons may still be showing.
        message, _ = stage.telegram.buttons().get("Deny", ({}, None))
        return words in message.get("text", "")

    await eventually(is_asked)
    stage.telegram.press("Deny")
    await stage.played()


def _in(**span):
    return (now() + timedelta(**span)).isoformat()


def _advance(handoff):
    return f'enso task advance "$ENSO_TASK" --message "{handoff}"'


async def _task(stage, title, *commands, **more):
    for command in commands:
        stage.cue(run=command)
    task = await stage.call("tasks.add", project="GJ", title=title, **more)
    await stage.played()
    return task["ref"]


async def _beat(stage, title, completion, **timing):
    brief = {"instructions": f"{title}, and tell me how it went.", "allowed_actions": "Send email."}
    return (
        await stage.call("beats.create", title=title, completion=completion, **brief, **timing)
    )["ref"]


async def _episode(stage, topic, summary):
    batch = await stage.call("memory.episodes.pending")
    sources = [message["id"] for message in batch["messages"]]
    episode = {"topic": topic, "summary": summary, "source_messages": sources}
    await stage.call("memory.episodes.record", through=batch["through"], episodes=[episode])
    return sources
