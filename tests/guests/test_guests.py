"""Invitations, and what a guest can and cannot do."""

import json
import re
import shlex

import pytest

from enso.core.codes import code_in
from enso.core.errors import EnsoError
from enso.core.times import now, to_ms
from enso.operations import find
from tests.jobs.test_limits import Subscription
from tests.support import slack_api
from tests.support.bot_api import OWNER
from tests.support.discord_api import DiscordApi
from tests.support.harness import CAN_SANDBOX, eventually, operation_names

GUEST = 555
CLOSED = "That is not open to a workspace for guests."


async def invite(enso, **options):
    return await enso.call("guests.invite", workspace="partner", **options)


async def says(bot, text, user=GUEST, chat=None):
    """Say something and return the next reply in that chat."""
    before = len(bot.replies(chat or user))
    bot.say(text, user=user, chat=chat)
    return (await eventually(lambda: bot.replies(chat or user)[before:]))[0]


@pytest.fixture
def guest(enso, bot):
    enso.home.workspaces.joinpath("partner").mkdir()
    enso.configure(
        workspaces={"partner": {"guests": [f"telegram:{GUEST}"]}},
        bindings={f"telegram:{GUEST}": "partner"},
    )


def agent_runs(enso, *commands):
    """A message that has the agent run these and answer `done`. Their output is kept in a file."""
    lines = [f"echo '$' {shlex.quote(each)}; {each}" for each in commands]
    script = enso.script("commands", "\n".join(lines))
    return f"RUN: {script} >{enso.user_home}/output 2>&1; echo done"


def outputs(enso):
    sections = re.split(r"(?m)^\$ .*\n", (enso.user_home / "output").read_text())
    return sections[1:]


async def test_a_code_lets_one_person_in_once_until_they_are_revoked(enso, bot):
    async with enso.running():
        invited = await invite(enso)
        assert invited["link"] == f"https://t.me/enso_bot?start={invited['code']}"
        start = f"/start {invited['code']}"
        assert "for your guest" in await says(bot, start, user=OWNER)
        bot.say("SAY: too early", user=GUEST)
        assert (await says(bot, start)).startswith("Welcome.")
        bot.say(start, user=GUEST)
        assert await says(bot, "RUN: echo $ENSO_WORKSPACE") == "partner"
        assert "expired or been used" in await says(bot, start, user=666)
        await eventually(lambda: "enso connect revoke telegram:555" in bot.replies()[-1])

        people = await enso.call("guests.list")
        assert [(each["id"], each["role"], each["workspace"]) for each in people] == [
            ("telegram:42", "owner", "default"),
            ("telegram:555", "guest", "partner"),
        ]
        await says(bot, "RUN: enso heartbeat remind Stretch --schedule @daily >/dev/null; echo set")
        bot.say("SLEEP: 600", user=GUEST)
        await eventually(lambda: len(enso.calls()) == 3)
        await enso.call("guests.revoke", id="555")
        bot.say(start, user=GUEST)
        bot.say("SAY: too late", user=GUEST)
        await eventually(lambda: not bot.pending)
        assert enso.sql("SELECT state FROM _enso_turns") == [("done",), ("done",), ("dropped",)]
        assert enso.sql("SELECT state FROM _enso_beats") == [("paused",)]
        with pytest.raises(EnsoError, match="the only owner"):
            await enso.call("guests.revoke", id="telegram:42")
    assert bot.replies(GUEST)[1:] == ["partner", "set"]
    config = json.loads(enso.home.config.read_text())
    assert config["workspaces"] == {"partner": {"guests": []}}
    assert list(config["bindings"]) == ["telegram:42"]
    assert invited["code"].encode() not in enso.home.db.read_bytes()


async def test_an_expired_or_withdrawn_code_lets_nobody_in(enso, bot):
    async with enso.running():
        withdrawn = await invite(enso)
        await enso.call("guests.revoke", id=withdrawn["id"])
        expired = await invite(enso)
        enso.sql("UPDATE _enso_invitations SET expires_at = ?", to_ms(now()))
        bot.say(withdrawn["code"], user=GUEST)
        assert "expired" in await says(bot, expired["code"])
        assert len(await enso.call("guests.list")) == 1
    assert enso.home.workspace_names() == ["default"]


async def test_whoever_guesses_is_not_heard_even_with_the_right_code(enso, bot):
    async with enso.running():
        code = (await invite(enso))["code"]
        for digit in "23456":
            bot.say(f"/start {digit * 12}", user=666)
        bot.say(f"/start {code}", user=666)
        assert (await says(bot, f"{code[:6]} {code[6:]}".lower())).startswith("Welcome.")
    assert bot.replies(666) == []


async def test_a_guest_who_was_half_let_in_when_enso_died_is_welcomed(enso, bot, guest):
    async with enso.running():
        code = (await invite(enso))["code"]
        origin = {"transport": "telegram", "user_id": "555", "user_name": "", "channel": "555"}
        enso.sql(
            "UPDATE _enso_invitations SET guest = ?", json.dumps(origin | {"channel_name": "dm"})
        )
        assert (await says(bot, f"/start {code}")).startswith("Welcome.")
    assert enso.calls() == []


async def test_the_owners_own_workspace_is_never_a_guests(enso, bot):
    enso.home.workspaces.joinpath("mine").mkdir()
    enso.configure(bindings={f"telegram:{OWNER}": "mine"})
    async with enso.offline():
        for workspace in ("default", "mine"):
            with pytest.raises(EnsoError, match="is your own"):
                await enso.call("guests.invite", workspace=workspace)


async def test_a_code_works_on_slack(enso, slack):
    enso.configure(transports={"slack": {"allowed_users": [slack_api.OWNER]}})
    async with enso.running() as env:
        await eventually(lambda: env.parts.transports.health()["slack"].receiving)
        slack.say((await invite(enso))["code"], "D02", slack_api.GUEST)
        await eventually(lambda: slack.replies("D02"))
        slack.say("RUN: echo $ENSO_WORKSPACE", "D02", slack_api.GUEST)
        await eventually(lambda: slack.replies("D02")[1:] == ["partner"])


async def test_a_code_works_on_discord(enso):
    with DiscordApi() as discord:
        enso.configure(**discord.config())
        channel = discord.dm("555")
        async with enso.running() as env:
            await eventually(lambda: env.parts.transports.health()["discord"].receiving)
            discord.say((await invite(enso))["code"], channel, "555")
            await eventually(lambda: discord.replies(channel))
            discord.say("RUN: echo $ENSO_WORKSPACE", channel, "555")
            await eventually(lambda: discord.replies(channel)[1:] == ["partner"])


async def test_a_guests_agent_sees_only_its_own_workspace(enso, bot, guest):
    async with enso.running():
        await says(bot, "SAY: the safe's number is 7741", user=OWNER)
        await enso.call("knowledge.create", path="Safe", text="The number is 7741.")
        await enso.call("beats.remind", text="Change 7741", schedule="@daily")
        await says(
            bot,
            agent_runs(
                enso,
                "ENSO_WORKSPACE=default enso memory search number --workspace default",
                "enso knowledge search number",
                "enso knowledge show shared:Safe",
                "enso heartbeat list",
                "enso heartbeat show HB-001",
                "enso table query 'SELECT text FROM _enso_messages'",
                "enso logs",
                "enso knowledge create List milk --json",
            ),
        )
    assert "7741" not in "".join(outputs(enso))
    assert [CLOSED in each for each in outputs(enso)] == [False] * 4 + [True] * 3 + [False]
    assert json.loads(outputs(enso)[-1])["ref"] == "partner:List.md"


async def test_every_operation_that_is_not_listed_is_refused(enso, guest):
    closed = [name for name in operation_names() if not find(name).for_guests]
    assert {"settings.set", "jobs.runs.list", "guests.invite", "outbox.list"} <= set(closed)
    async with enso.offline():
        for name in closed:
            with pytest.raises(EnsoError, match=CLOSED):
                await enso.call(name, caller={"ENSO_WORKSPACE": "partner", "ENSO_RUN_ID": "1"})


async def test_a_guest_has_only_the_commands_of_their_own_conversation(enso, bot, guest):
    async with enso.running():
        for command in ("/restart", "/grants add web", "/repo /", "/today", "/bind default"):
            assert await says(bot, command) == "That command is only for this Enso's owner."
        assert "restart" not in await says(bot, "/help")
        assert "Today" not in await says(bot, "/status")


async def test_the_owner_is_asked_and_the_guest_cannot_answer(enso, bot, guest):
    async with enso.running():
        bot.say("ASK: echo allowed", user=GUEST)
        question, data = await eventually(lambda: bot.buttons().get("Allow"))
        assert question["chat_id"] == OWNER
        assert question["text"].startswith(f"The agent of Owner (telegram:{GUEST}) in the guest")
        press = bot.press_data(question | {"chat_id": GUEST}, data, user=GUEST)
        assert await eventually(lambda: bot.answers.get(press)) == "That button is not for you."
        bot.say("yes", user=OWNER)
        await eventually(lambda: bot.replies(GUEST) == ["allowed"])

        await eventually(lambda: "Allow" not in bot.buttons())
        bot.say("RUN: enso message send Hello --to telegram:42 2>&1", user=GUEST)
        await eventually(lambda: "Deny" in bot.buttons())
        bot.press("Deny")
        await eventually(lambda: "did not do that" in bot.replies(GUEST)[-1])
    assert "Hello" not in bot.replies()


async def test_in_a_group_a_guest_is_heard_only_in_their_workspace(enso, bot, guest):
    shared = bot.add_group(-1, "Us two")
    private = bot.add_group(-2, "Work")
    enso.configure(bindings={"telegram:-1": "partner", "telegram:-2": "default"})
    async with enso.running():
        assert "not open to guests" in await says(bot, "@enso_bot SAY: hi", chat=private)
        assert await says(bot, "@enso_bot SAY: hi", chat=shared) == "hi"
        await says(bot, "/jobs enso-memory", user=OWNER, chat=shared)
        press = bot.press(await eventually(lambda: next(iter(bot.buttons()), None)), user=GUEST)
        assert await eventually(lambda: bot.answers.get(press)) == "That button is not for you."
    assert len(enso.calls()) == 1


@pytest.mark.parametrize(
    "text", ["CONVERSATION", "/start", "ABCDEFGHJKM", "ABCDEFGHJKMN" + " " * 99]
)
def test_only_a_whole_code_is_looked_up(text):
    assert code_in(text) == ""
    assert code_in("/start abcd-efgh-jkmn") == "ABCDEFGHJKMN"


@pytest.mark.slow
def test_the_commands_print_for_people(enso, bot):
    printed = enso.cli("connect", "invite", "--transport", "Telegram", "--workspace", "partner")
    assert "https://t.me/enso_bot?start=" in printed.stdout
    assert ("The sandbox is off" in printed.stdout) != CAN_SANDBOX
    assert re.search(r"invitation:1 +invited +\S* +partner", enso.cli("connect", "list").stdout)
    assert enso.cli("connect", "revoke", "invitation:1").stdout == "Revoked invitation:1.\n"


async def test_revoking_a_guest_who_was_listed_by_hand_pauses_their_reminders(enso, bot, guest):
    async with enso.running():
        await says(bot, "RUN: enso heartbeat remind Stretch --schedule @daily >/dev/null; echo set")
        await enso.call("beats.remind", text="Mine", schedule="@daily")
        await enso.call("guests.revoke", id=str(GUEST))
    assert enso.sql("SELECT state FROM _enso_beats ORDER BY id") == [("paused",), ("active",)]


async def test_a_guest_may_pause_their_own_beat_after_a_usage_limit(enso, bot, guest):
    Subscription(enso).spend()
    beat = {"title": "Refund", "instructions": "Look", "completion": "Paid", "allowed_actions": "-"}
    theirs = {"workspace": "partner", "notify": f"telegram:{GUEST}", "at": now().isoformat()}
    async with enso.running():
        await enso.call("beats.create", **beat, **theirs)
        await eventually(lambda: bot.replies(GUEST))
        bot.press("Pause", user=GUEST)
        await eventually(lambda: enso.sql("SELECT state FROM _enso_beats") == [("paused",)])


async def test_a_guest_has_jobs_that_are_only_a_prompt_until_they_are_revoked(enso, bot, guest):
    create = "enso job create {} --schedule @daily --prompt Hello"
    commands = [
        create.format("greet"),
        "enso job update greet --prompt Morning",
        "enso job list",
        create.format("script") + " --prerun-script true",
        create.format("away") + " --workspace default",
        create.format("loud") + " --notify telegram:42",
        "enso job update greet --events",
        *(f"enso job {verb} enso-memory" for verb in ("show", "run", "delete", "next")),
    ]
    async with enso.running():
        assert await says(bot, agent_runs(enso, *commands)) == "done"
        assert (await enso.call("jobs.show", name="greet"))["prompt"].strip() == "Morning"
        await enso.call("guests.revoke", id=f"telegram:{GUEST}")
        jobs = {job["name"]: job["enabled"] for job in await enso.call("jobs.list")}
    _, _, listed, *refused = outputs(enso)
    assert "greet" in listed and "enso-memory" not in listed
    assert ["only be a prompt" in each for each in refused] == [True] * 4 + [False] * 4
    assert all(CLOSED in each for each in refused[4:])
    assert [name for name in jobs if not name.startswith("enso-")] == ["greet"]
    assert not jobs["greet"]


async def test_the_owners_agent_asks_before_it_messages_a_guest(enso, bot, guest, owner):
    async with enso.running():
        reply = await owner.ask(f"RUN: enso message send Psst --to telegram:{GUEST} 2>&1", "Deny")
    assert "denied" in reply
    assert bot.replies(GUEST) == []


async def test_what_a_guest_searches_for_is_not_shown_to_the_owner(enso, bot, guest, owner):
    async with enso.running():
        assert "allow" in await says(bot, 'USE: WebSearch {"query": "a rash"}')
    assert owner.questions() == []
