"""Groups and topics, through the whole service."""

import pytest

from tests.memory.test_profile import saving
from tests.support.bot_api import ME, OWNER
from tests.support.harness import eventually

GROUP = -55
SUPERGROUP = -1001234


@pytest.fixture
def group(enso, bot, monkeypatch):
    monkeypatch.setattr("enso.transports.telegram.transport.GROUP_RATE", 20)
    enso.configure(bindings={f"telegram:{GROUP}": "default"})
    return bot.add_group(GROUP, "Family")


def waiting_for(path, then):
    return f"RUN: until [ -e {path} ]; do sleep 0.05; done; echo {then}"


async def test_a_group_answers_only_allowed_people_who_address_the_bot(enso, bot, group):
    from_the_bot = {"message_id": 900, "from": ME, "text": "Earlier", "chat": bot.groups[group]}
    anonymous = {"sender_chat": bot.groups[group]}
    forwarded = {"forward_origin": {"type": "hidden_user", "sender_user_name": "Someone"}}
    async with enso.running():
        bot.say("SAY: only talk", chat=group)
        bot.say("@enso_bot SAY: a stranger", chat=group, user=7)
        bot.say("@enso_bot SAY: anonymous", chat=group, **anonymous)
        bot.say("@enso_bot_2 SAY: another bot", chat=group)
        bot.say("/roll", chat=group)
        bot.say("/status@other_bot", chat=group)
        bot.say("@Enso_Bot, SAY: mentioned", chat=group)
        bot.say("🎉🎉 hello @enso_bot\nSAY: after emoji", chat=group)
        # Outside a forum, a thread id marks only a chain of replies.
        bot.say("SAY: answered", chat=group, reply_to_message=from_the_bot, message_thread_id=900)
        await eventually(lambda: len(bot.replies(group)) == 3)
        bot.say("/new", chat=group)
        bot.say("/status@enso_bot", chat=group)
        await eventually(lambda: len(bot.replies(group)) == 5)
        bot.say("@enso_bot SAY: forwarded", chat=group, date=0, **forwarded)
        await eventually(lambda: not bot.pending)
    assert bot.replies(group)[:3] == ["mentioned", "after emoji", "answered"]
    assert bot.replies(group)[4].startswith("Workspace: default")
    assert enso.sql("SELECT DISTINCT conversation FROM _enso_turns") == [("telegram:-55",)]
    assert enso.sql("SELECT count(*) FROM _enso_turns") == [(5,)]
    assert 'Location: "Family" (-55)\n' in enso.calls()[0]["prompt"]


@pytest.mark.parametrize("chat", [GROUP, OWNER])
async def test_topics_run_side_by_side_and_keep_what_is_theirs(enso, bot, group, chat):
    release = enso.user_home / "release"
    (enso.home.workspace("default") / "plan.txt").write_text("plan")
    async with enso.running():
        slow = bot.add_topic(chat, "Kitchen")
        quick = bot.add_topic(chat, "Trip")
        bot.say(chat=chat, topic=quick, forum_topic_edited={"name": "Holiday"})
        bot.say(f"@enso_bot {waiting_for(release, 'slow')}", chat=chat, topic=slow)
        await eventually(enso.calls)
        bot.say("/model sonnet", chat=chat, topic=quick)
        attach = "RUN: enso message attach plan.txt >/dev/null; echo quick"
        bot.say(f"@enso_bot {attach}", chat=chat, topic=quick)
        await eventually(lambda: "quick" in bot.replies(chat, quick))
        await eventually(lambda: "Stop" in bot.buttons())
        assert bot.buttons()["Stop"][0]["message_thread_id"] in (slow, quick)
        release.touch()
        await eventually(lambda: bot.replies(chat, slow) == ["slow"])
    first, second = enso.calls()
    assert first["session"] != second["session"]
    assert ("sonnet" in first["argv"], "sonnet" in second["argv"]) == (False, True)
    where = '"Family" (-55)' if chat == GROUP else "direct message (42)"
    assert f'Location: {where}, topic "Holiday" ({quick})\n' in second["prompt"]
    assert "Thread:" not in second["prompt"]
    assert "In reply to" not in second["prompt"]
    assert second["env"]["ENSO_ORIGIN_THREAD_TS"] == ""
    assert [each["message_thread_id"] for each in bot.uploads] == [quick]
    assert all("message_thread_id" in each for each in bot.sent)


async def test_talk_in_a_topic_that_the_bot_created_is_no_reply_to_it(enso, bot, group):
    async with enso.running():
        topic = bot.add_topic(group, "Kitchen")
        bot.say("SAY: only talk", chat=group, topic=topic)
        await eventually(lambda: not bot.pending)
    assert enso.sql("SELECT * FROM _enso_turns") == []


async def test_a_topic_is_a_destination_whose_news_reaches_only_its_own_turns(enso, bot):
    async with enso.running():
        topic = bot.add_topic(OWNER, "Bills")
        await enso.call("outbox.send", text="Gas is due", to=f"telegram:{OWNER}:{topic}")
        await enso.call("outbox.send", text="Good morning", to=f"telegram:{OWNER}")
        bot.say("SAY: main")
        await eventually(lambda: "main" in bot.replies())
        bot.say("SAY: bills", topic=topic)
        await eventually(lambda: bot.replies(OWNER, topic) == ["Gas is due", "bills"])
    seen = [("Gas is due" in c["prompt"], "Good morning" in c["prompt"]) for c in enso.calls()]
    assert seen == [(False, True), (True, False)]


async def test_a_reply_to_a_closed_topic_is_parked_and_not_sent_to_the_group(enso, bot, group):
    async with enso.running():
        topic = bot.add_topic(group, "Surprise party")
        bot.closed.add((group, topic))
        bot.say("@enso_bot SAY: secret", chat=group, topic=topic)
        parked = "SELECT id, error FROM _enso_outbox WHERE state = 'parked'"
        ((id, error),) = await eventually(lambda: enso.sql(parked))
        assert "Reopen the topic" in error
        bot.closed.clear()
        await enso.call("outbox.retry", id=id)
        await eventually(lambda: bot.replies(group, topic) == ["secret"])
    assert bot.replies(group) == []


@pytest.mark.parametrize("notices", [("to", "from"), ("from", "to"), ()])
async def test_a_group_that_becomes_a_supergroup_loses_nothing(enso, bot, group, notices):
    release = enso.user_home / "release"
    config = enso.home.config.read_text()
    async with enso.running():
        number = bot.say(f"@enso_bot {waiting_for(release, 'running')}", chat=group)
        bot.say("@enso_bot SAY: queued", chat=group)
        await eventually(lambda: enso.calls() and not bot.pending)
        bot.upgrade(group, SUPERGROUP, notices)
        release.touch()
        await eventually(lambda: bot.replies(SUPERGROUP) == ["running", "queued"])
    async with enso.running():
        # A supergroup numbers its messages anew, so this is not the first one again.
        bot.say("@enso_bot SAY: later", chat=SUPERGROUP, message_id=number)
        await eventually(lambda: "later" in bot.replies(SUPERGROUP))
        sent = await enso.call("outbox.send", text="By its new id", to=f"telegram:{SUPERGROUP}")
    assert (sent["to"], bot.replies(SUPERGROUP)[-1]) == (f"telegram:{GROUP}", "By its new id")
    assert len({call["session"] for call in enso.calls()}) == 1
    assert enso.home.config.read_text() == config


async def test_a_move_that_was_missed_while_away_is_found_at_the_start(enso, bot, group):
    bot.upgrade(group, SUPERGROUP, notices=())
    async with enso.running():
        await eventually(
            lambda: enso.sql("SELECT 1 FROM _enso_marks WHERE name = 'telegram:moves'")
        )
        bot.say("@enso_bot SAY: found", chat=SUPERGROUP)
        await eventually(lambda: bot.replies(SUPERGROUP) == ["found"])


async def test_a_message_that_waited_in_the_supergroup_finds_the_move_itself(enso, bot, group):
    bot.upgrade(group, SUPERGROUP, notices=())
    bot.say("@enso_bot SAY: found", chat=SUPERGROUP)
    bot.fail("getChatAdministrators", 500, times=2)
    async with enso.running():
        assert await eventually(lambda: bot.replies(SUPERGROUP)) == ["found"]


async def test_a_group_is_bound_from_inside_it_by_an_owner_alone(enso, bot, group):
    new = bot.add_group(-77, "Book club")
    async with enso.running():
        bot.say("/bind default", chat=new, user=7)
        bot.say(chat=new, new_chat_members=[ME])
        (notice,) = await eventually(lambda: bot.replies(new))
        assert "send /bind WORKSPACE here" in notice
        assert "enso config set bindings.telegram:-77 default" in notice
        bot.say("/bind ../up", chat=new)
        bot.say("/bind@enso_bot Books", chat=new)
        await eventually(lambda: len(bot.replies(new)) == 3)
        bot.say("@enso_bot RUN: echo $ENSO_WORKSPACE", chat=new)
        await eventually(lambda: len(bot.replies(new)) == 4)
    assert bot.replies(new)[2:] == ["This chat is bound to the new workspace books.", "books"]
    assert enso.home.workspace_names() == ["books", "default"]


async def test_the_doctor_explains_privacy_mode_until_the_bot_is_an_admin(enso, bot, group):
    async def problems():
        report = await enso.call("upkeep.doctor.run")
        return [each["message"] for each in report["findings"] if "privacy" in each["message"]]

    bot.has_privacy_mode = True
    async with enso.running() as env:
        telegram = env.parts.transports.get("telegram")
        await eventually(lambda: telegram.health.warnings)
        (problem,) = await problems()
        assert problem.startswith("telegram:-55 has privacy mode in the way")
        assert "/setprivacy" in problem
        bot.standing[group] = "administrator"
        bot.deliver(my_chat_member={"chat": bot.groups[group]})
        await eventually(lambda: not telegram.health.warnings)
        assert await problems() == []


async def test_a_job_that_is_made_in_a_topic_reports_there(enso, bot):
    async with enso.running():
        topic = bot.add_topic(OWNER, "Bills")
        bot.say("RUN: enso job create gas --schedule @daily --prompt Look", topic=topic)
        await eventually(lambda: bot.replies(OWNER, topic))
    assert f"telegram:{OWNER}:{topic}" in (enso.home.jobs / "gas/JOB.md").read_text()


async def test_a_group_gets_nothing_that_was_said_in_private(enso, bot, group):
    async with enso.running():
        bot.say(f"My warfarin dose has changed.\n{saving('Takes warfarin.')}")
        await eventually(bot.replies)
        for number, text in enumerate(("@enso_bot Which dose has changed?", "/memory@enso_bot")):
            bot.say(text, chat=group)
            await eventually(lambda number=number: bot.replies(group)[number:])
        bot.say("/memory")
        await eventually(lambda: "warfarin" in "".join(bot.replies()[1:]))
    assert "warfarin" not in enso.calls()[-1]["prompt"] + str(bot.replies(group))
