"""After a restore, what the original may have done is reported and not run."""

import time
from datetime import timedelta

import pytest

from enso.chat import inbox, session_store, store
from enso.core.place import Origin, Place
from enso.core.times import now, to_ms
from enso.home.paths import Home
from enso.jobs import events
from enso.outbox import button_store
from enso.outbox import store as outbox
from enso.outbox.model import Action, Offer
from enso.runs import continuations
from enso.store.marks import set_mark
from enso.transports.base import Incoming
from tests.jobs.conftest import jobs  # noqa: F401
from tests.support.discord_api import DiscordApi
from tests.support.harness import eventually
from tests.upkeep.test_backup import restore

NOT_RUN = "so I have not run it"
UNSENT = "SELECT 1 FROM _enso_outbox WHERE state = 'queued'"


@pytest.fixture
def backup(enso, tmp_path):
    class Backup:
        async def make(self):
            await enso.call("upkeep.backup.create", file=str(tmp_path / "b.tgz"))

        async def restore(self):
            await restore(tmp_path / "b.tgz", tmp_path / "restored")
            enso.home = Home(tmp_path / "restored")

    return Backup()


def message(id, text, sent_at=None):
    origin = Origin("telegram", "42", "Ada", "42", "dm")
    return Incoming(origin, "bot", str(id), text, sent_at=sent_at)


@pytest.mark.slow
async def test_what_a_platform_delivers_again_is_reported_and_later_messages_run(
    enso, backup, bot, slack
):
    def are_receiving():
        return all(each.receiving for each in enso.env.parts.transports.health().values())

    with DiscordApi() as discord:
        enso.configure(**discord.config())
        async with enso.running():
            await eventually(are_receiving)
            for count, text in enumerate(("before", "between"), 1):
                for api in (slack, discord):
                    api.say(f"SAY: {text}")
                    await eventually(lambda: len(api.replies()) == count)  # noqa: B023
                if text == "before":
                    await eventually(lambda: not enso.sql(UNSENT))
                    await backup.make()
        bot.say("SAY: between")
        await backup.restore()
        async with enso.running():
            for api in (slack, discord, bot):
                await eventually(lambda: NOT_RUN in "".join(api.replies()))  # noqa: B023
                assert "SAY: between" in api.replies()[-1]
                api.say("SAY: after", **({"date": int(time.time()) + 1} if api is bot else {}))
                await eventually(lambda: api.replies()[-1] == "after")  # noqa: B023
    assert len(enso.calls()) == 2 + 3  # The record of calls is in the backup too.


async def test_only_the_first_few_are_named_and_a_wrong_clock_holds_nothing(enso):
    async with enso.offline() as env:

        async def admit(id, text):
            incoming = message(id, text, now() - timedelta(hours=1))
            await env.db.write(inbox.admit, incoming, "default", env.config, "/")

        await env.db.write(set_mark, inbox.RESTORED, now().isoformat())
        for id in (0, *range(15)):
            await admit(id, "/clear" if id % 2 else "hello")
        said = [text for (text,) in enso.sql("SELECT text FROM _enso_outbox")]
        assert len(said) == inbox.MAX_NAMED and "any later message" in said[-1]
        assert enso.sql("SELECT state, count(*) FROM _enso_turns GROUP BY 1") == [("dropped", 15)]

        await env.db.write(set_mark, inbox.RESTORED, (now() + timedelta(days=40)).isoformat())
        await admit(99, "hello")
        assert await env.db.read(store.backlog) == {"telegram:42": 1}


async def test_nothing_that_waited_in_the_backup_or_fell_due_since_is_done(enso, backup, bot, jobs):  # noqa: F811
    chat = Place("telegram", "42")
    enso.configure(projects={"EN": {"name": "E", "workspace": "default", "stages": ["work"]}})
    jobs.write("daily", schedule=jobs.daily(30), catch_up="true")
    jobs.write("hook", schedule=None, events="true")
    jobs.write("stage", schedule=None, project="EN", stage="work")
    async with enso.running():
        await enso.ask("SAY: first")
        await jobs.tick()
    async with enso.offline() as env:
        write = env.db.write
        await write(store.add_turn, message(1, "SAY: queued"), "default", "queued")
        await write(store.add_turn, message(2, "/bind blog"), "default", "pending", command="bind")
        await write(outbox.add_reply, chat, "unsent", None)
        offer = Offer("Run it?", [Action("Run", "jobs.run_now", {"name": "daily"})], "offer")
        [button] = await env.db.read(
            button_store.of_message, await write(outbox.add_reply, chat, offer, None)
        )
        await write(button_store.mark_pressed, button)
        await write(events.add, events.Delivery("hook", "the body", "", []), chat)
        await enso.call("tasks.add", project="EN", title="Mend the fence")
        await enso.call("guests.invite", workspace="family")
        soon = (now() + timedelta(hours=1)).isoformat()
        await enso.call("beats.remind", text="Call Ada", at=soon, to=str(chat))
        await enso.call("beats.remind", text="Pills", schedule=jobs.daily(30), to=str(chat))
        await enso.call("beats.remind", text="Later", at=soon, to=str(chat))
        turn = await env.db.read(store.get_turn, 1)
        [session] = (await env.db.read(session_store.sessions, turn)).values()
        plan = continuations.Continuation(
            "chat", 1, turn.conversation, now(), env.config.defaults, session, workspace="default"
        )
        await write(continuations.add, plan)
        past = to_ms(now() - timedelta(hours=1))
        enso.sql("UPDATE _enso_beats SET next_at = ? WHERE id < 3", past)
        enso.sql("UPDATE _enso_jobs SET cursor = ?", past)
        await backup.make()
    await backup.restore()
    async with enso.offline():
        await enso.call("tasks.add", project="EN", title="Added since", backlog=True)
        await enso.env.db.write(outbox.add_reply, chat, "written since", None)

    for _ in range(2):  # The second start reports nothing more.
        async with enso.running():
            await jobs.tick()
            await eventually(
                lambda: not enso.sql("SELECT 1 FROM _enso_buttons WHERE state <> 'open'")
            )
            await eventually(lambda: not enso.sql(f"{UNSENT} AND chat = 'telegram:42'"))
        said = "\n".join(jobs.said())
        assert said.count("Enso was restored from a backup (") == 1
        assert said.count(NOT_RUN) == 2
    assert len(enso.calls()) == 1
    assert "written since" in bot.replies() and not {"unsent", "Call Ada"} & set(bot.replies())
    for named in ("queued", "/bind blog", "2 messages", "with Run", "`daily`", "`hook`", "EN-001"):
        assert named in said
    assert "usage limit" in said and "Call Ada" in said and "Pills" in said and "Later" not in said
    assert enso.sql("SELECT state FROM _enso_beats") == [("paused",), ("active",), ("active",)]
    assert enso.sql("SELECT stage FROM _enso_tasks ORDER BY id") == [("blocked",), ("backlog",)]
    assert enso.sql("SELECT body FROM _enso_job_events") == [("the body",)]
    assert enso.sql("SELECT job, status FROM _enso_runs") == [("hook", "error")]
    assert not enso.sql("SELECT 1 FROM _enso_invitations WHERE expires_at > ?", to_ms(now()))

    async with enso.running():
        await enso.call("beats.resume", ref="HB-001")
        await eventually(lambda: any(each.startswith("Call Ada") for each in bot.replies()))
