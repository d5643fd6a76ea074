"""Creating and changing jobs as people and agents ask for it."""

import pytest
from attrs import evolve
from click.testing import CliRunner

from enso.chat.old_facts import outdated_words
from enso.cli.commands.job import job
from enso.core.errors import EnsoError
from enso.engine.callers import Caller, CallingAgent
from enso.operations import perform
from tests.memory.support import Memory
from tests.support.wall_clock import WallClock
from tests.tasks.shop import CHAT

HAIKU = {"provider": "claude", "model": "haiku", "effort": "low"}


@pytest.fixture
async def home(enso, jobs):
    """On Monday 11 March 2030, with only the database running."""
    async with enso.offline(inline=True) as env:
        env.db.clock = WallClock("2030-03-11T12:00Z")
        yield enso


async def questions_for(enso, operation, **args):
    """Call an operation as an agent whose owner allows everything, and return what was asked."""
    asked = []

    async def allow(request):
        asked.append("\n\n".join(change.text for change in request.changes))

    agent = CallingAgent({}, "claude")
    with agent.in_turn({}, allow):
        await perform(operation, args, evolve(enso.env, caller=Caller({}, agent)))
    return asked


async def create(enso, name="a", caller=None, **more):
    given = {"prompt": "Look", "schedule": None if "repeat" in more else "@daily"} | more
    return await enso.call("jobs.create", caller, name=name, **given)


async def test_a_job_made_in_chat_delivers(home):
    assert (await create(home, "a", CHAT))["header"]["deliver"]
    assert not (await create(home, "b", CHAT, deliver=False))["header"]["deliver"]
    assert not (await create(home, "c"))["header"]["deliver"]


async def test_a_new_job_gets_the_background_agent_unless_its_workspace_has_one(home):
    (home.home.workspaces / "work").mkdir()
    own = HAIKU | {"model": "sonnet"}
    home.configure(agent={"background": HAIKU}, workspaces={"work": {"agent": own}})
    assert (await create(home, "a"))["agent"] == HAIKU
    assert (await create(home, "b", workspace="work"))["agent"] == own
    assert (await create(home, "c", model="opus"))["agent"] == HAIKU | {"model": "opus"}
    with pytest.raises(EnsoError, match=r"agent\.background"):
        await home.call("settings.set", path="agent.background.provider", value="cloud")


async def test_a_rule_is_counted_from_its_first_time(home):
    rule = {"repeat": "FREQ=WEEKLY;INTERVAL=2", "at": "Friday 7am", "timezone": "Europe/Berlin"}
    made = await create(home, **rule)
    assert made["schedule_words"] == "every other Friday at 7:00"
    assert made["upcoming"] == [
        "2030-03-15T07:00:00+01:00",
        "2030-03-29T07:00:00+01:00",
        "2030-04-12T07:00:00+02:00",
    ]
    moved = await home.call("jobs.update", name="a", at="2030-03-22 8am")
    assert moved["upcoming"][:2] == ["2030-03-22T08:00:00+01:00", "2030-04-05T08:00:00+02:00"]
    later = await home.call("jobs.update", name="a", at="9am")
    assert later["upcoming"][:2] == ["2030-03-22T09:00:00+01:00", "2030-04-05T09:00:00+02:00"]


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        ({"schedule": "0 7 * * 5/2"}, "INTERVAL=2"),
        ({"schedule": None, "at": "tomorrow 9am"}, "needs --repeat"),
        ({"schedule": None}, "--repeat daily"),
        ({"repeat": "daily"}, "--at"),
        ({"repeat": "daily", "at": "9am", "timezone": "Berlin"}, "Europe/Berlin"),
    ],
)
async def test_a_time_that_would_be_misread_is_refused_with_the_fix(home, given, fix):
    with pytest.raises(EnsoError, match=fix):
        await create(home, **given)


def test_a_guess_at_a_command_is_answered_with_the_right_one():
    assert "Use: enso job update NAME --disabled" in CliRunner().invoke(job, ["pause", "a"]).output


async def test_a_question_shows_what_changes_and_only_that(home):
    for name in "abcd":
        await create(home, name, allow=["web"], prerun_script="true")
    change = {"name": "a", "others": list("bcd"), "model": "sonnet"}
    (question,) = await questions_for(home, "jobs.update_several", **change)
    assert question == "\n\n".join(f"Change the job {x}.\nmodel: opus → sonnet" for x in "abcd")
    assert await questions_for(home, "jobs.update_several", **change) == []

    for change, shown in (
        ({"prompt": "Leap"}, "Its new prompt:\nLeap"),
        ({"allow": ["web", "read:~"]}, "allow: web → web, read:~"),
        ({"prerun_script": "date"}, "Enso runs this check, outside any sandbox:\ndate"),
        ({"unset": ["prerun"]}, "Its check is taken away."),
    ):
        asked = await questions_for(home, "jobs.update", name="a", **change)
        assert asked == [f"Change the job a.\n{shown}"]
    assert await questions_for(home, "jobs.update", name="a", repeat="daily", at="8am") == []


async def test_several_jobs_change_together_or_not_at_all(home):
    await create(home, "a")
    with pytest.raises(EnsoError, match="no job named b"):
        await home.call("jobs.update_several", name="a", others=["b"], model="sonnet")
    assert (await home.call("jobs.show", name="a"))["agent"]["model"] == "opus"


async def test_config_get_gives_the_value_in_force_and_never_a_token(home, bot):
    async def get(path):
        return await home.call("settings.get", path=path)

    assert await get("defaults.model") == "opus"
    assert await get("runs.keep") == 500
    assert await get("agent.background") is None
    assert await get("transports.telegram.bot_token") == "[redacted]"
    assert (await get("transports"))["telegram"]["bot_token"] == "[redacted]"
    with pytest.raises(EnsoError, match="provider, model, effort"):
        await get("defaults.modle")


async def test_config_get_works_before_there_is_a_file(enso):
    enso.home.config.unlink()
    async with enso.offline(inline=True):
        assert await enso.call("settings.get", path="runs.keep") == 500


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("Lives in Leeds.", "Moved to York.", ["Leeds"]),
        ("Sam lives in Leeds.", "Sam lives in York, having moved from Leeds.", ["Leeds"]),
        ("Is from Leeds.", "Is from Leeds, and has a dog.", []),
        ("Takes oat milk.", "Takes soy milk.", ["oat"]),
        ("Wohnt in Köln", "Wohnt in Bonn", ["Köln"]),
    ],
)
def test_the_words_that_no_longer_hold(old, new, words):
    assert list(outdated_words(old, new).values()) == words


async def test_a_changed_fact_names_the_callers_work_that_has_the_old_one(home):
    memory = Memory(home)
    await create(home, "weather", prerun_script="curl https://weather.example/leeds")
    await create(home, "meals")
    await create(home, "theirs", prompt="News of Leeds", workspace="club")
    await home.call("beats.remind", text="Leeds bins", at="2030-03-12T09:00")
    home.configure(workspaces={"club": {"guests": []}})

    async def named_after_a_move(workspace):
        sources = await memory.add("I moved", workspace=workspace)
        await memory.note("home", sources, summary="Lives in Leeds", as_=workspace)
        saved = await memory.note("home", sources, 1, "Lives in York", as_=workspace)
        return [each.partition(" still mentions Leeds")[0] for each in saved["still_mentioned_by"]]

    owners = ["The job weather", "The reminder HB-001 (Leeds bins)"]
    assert await named_after_a_move("default") == owners
    assert await named_after_a_move("club") == ["The job theirs"]
