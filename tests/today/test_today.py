"""The day at a glance, the lists of jobs and tasks, and their buttons."""

from hypothesis import given
from hypothesis import strategies as st

from enso.core.text import one_line
from enso.core.wording import as_text
from enso.markdown.parse import parse
from tests.support.harness import eventually
from tests.support.wall_clock import WallClock

STAGES = ["draft", {"name": "review", "human": True}, {"name": "sign-off", "human": True}]


async def task_in_review(enso, title="Menu"):
    enso.configure(projects={"EN": {"name": "Shop", "workspace": "default", "stages": STAGES}})
    await enso.call("tasks.add", project="EN", title=title)
    await enso.call("tasks.move", ref="EN-001", verb="advance", message="Drafted.")


async def listed(bot, command, last_words):
    """Send a command, and return the buttons once its last message has come."""
    before = len(bot.replies())
    bot.say(command)
    await eventually(lambda: any(last_words in text for text in bot.replies()[before:]))
    return bot.buttons()


def stage(enso):
    return enso.sql("SELECT stage FROM _enso_tasks")[0][0]


async def test_today_says_what_needs_you_what_ran_what_is_next_and_what_was_spent(enso, jobs):
    enso.configure(agent={"daily_budget_usd": 5}, timezone="Europe/Berlin")
    jobs.write("digest", schedule="0 18 * * *")
    jobs.write("backup", prerun="echo 'ENSO_ERROR: no *disk*' >&2; exit 2", schedule="0 3 11 * *")
    async with WallClock("2027-03-09T11:00Z").running(enso):
        await task_in_review(enso, "[Menu](https://evil.example)")
        await enso.call("beats.remind", text="Dentist", at="2027-03-10T08:30")
        await jobs.run("digest")
        await jobs.run("backup")
        shown = await enso.call("today.show")
        in_chat = await enso.ask("/today")
    assert shown["text"].splitlines() == [
        "Tuesday 9 March, 12:00 (Europe/Berlin)",
        "",
        "Needs you",
        "- Task EN-001 “[Menu](https://evil.example)” waits for you (12:00): Drafted.",
        "    Approve it: enso task advance EN-001 --message Approved",
        "- Job backup “A job” failed (12:00): The check exited with status 2: no *disk*",
        "    Try again: enso job run backup",
        "",
        "Ran today",
        "- Job backup: 1 failed",
        "- Job digest: 1 ok",
        "",
        "Next",
        "- 18:00 Job digest “A job”",
        "- Wed 10 Mar 08:30 Reminder HB-001 “Dentist”",
        "- Thu 11 Mar 03:00 Job backup “A job”",
        "",
        "Spent today: $0.01, in 1 turn. The daily budget is $5.00.",
    ]
    spans = [span for block in parse(in_chat, 80) for span in block.spans]
    assert "no *disk*" in "".join(span.text for span in spans)
    assert all(span.text.startswith("https://") for span in spans if span.target)
    assert len(enso.calls()) == 1


@given(st.text(" ab_*`[]()<>!~|\\&#;1", min_size=1, max_size=30))
def test_other_peoples_words_stay_text(words):
    line = one_line(words)
    (block,) = parse(f"Title: {as_text(line)}.", 80)
    assert "".join(span.text for span in block.spans) == f"Title: {line}."
    assert all(span.styles <= {"code"} and not span.target for span in block.spans)


async def test_approve_acts_once_and_only_on_the_task_as_it_was_shown(enso, bot):
    async with enso.running():
        await task_in_review(enso)
        first = await listed(bot, "/tasks", "For one task")
        second = await listed(bot, "/today", "Spent today")
    async with enso.running():
        bot.press_data(*first["Approve"])
        bot.press_data(*second["Approve"])
        await eventually(lambda: "has changed since that message" in bot.replies()[-1])
        assert stage(enso) == "sign-off"
        await eventually(lambda: not bot.buttons())
        await listed(bot, "/tasks en-1", "waits for you in sign-off")
        bot.press("Return")
        await eventually(lambda: stage(enso) == "review")


async def test_a_job_is_run_retried_and_paused_by_its_buttons(enso, jobs, bot):
    directory = jobs.write(prerun="exit 2")
    async with enso.running():
        assert list(await listed(bot, "/jobs", "For the buttons")) == ["Run", "Pause"]
        bot.press("Run")
        await eventually(lambda: "Job demo failed" in bot.replies()[-1])
        (directory / "prerun.sh").write_text("exit 1")
        await listed(bot, "/today", "Spent today")
        bot.press("Retry")
        await eventually(lambda: jobs.statuses() == ["prerun_error", "no_work"])
        await listed(bot, "/jobs Demo", "next at")
        bot.press("Pause")
        await eventually(lambda: "enabled: false" in (directory / "JOB.md").read_text())


async def test_in_the_terminal_a_button_is_pressed_by_name(enso):
    async with enso.running():
        await task_in_review(enso)
        await enso.call("tasks.move", ref="EN-001", verb="block", message="No prices.")
        assert (await enso.ask("/tasks EN-001")).endswith("No prices.\n\n`/press 1 Retry`")
        assert "no longer active" in await enso.ask("/press 1 Approve")
        assert "as in `/press 12 Done`" in await enso.ask("/press Retry")
        assert "no task or project" in await enso.ask("/tasks nothing")
        await enso.call("chat.say", workspace="default", text="/press 1 retry")
        await eventually(lambda: stage(enso) == "review")
