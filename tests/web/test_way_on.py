"""Each thing that needs the owner comes with a command, which works as printed and settles it."""

import html
import re
import subprocess
from datetime import timedelta

import pytest
import trio

from enso.core.place import Place
from enso.core.times import now
from enso.outbox import store as outbox
from enso.web.highlighting import highlight
from tests.web.test_pages import BEAT, card, walk


def commands(text):
    return [html.unescape(each) for each in re.findall(r"<code>(enso .*?)</code>", text)]


async def paste(enso, command):
    environ = enso.environ | {"PATH": f"{enso.home.bin}:/usr/bin:/bin"}
    done = await trio.run_process(
        command, shell=True, env=environ, capture_stdout=True, stderr=subprocess.STDOUT, check=False
    )
    assert done.returncode == 0, f"{command}: {done.stdout.decode()}"


async def waiting_task(enso):
    await enso.call("tasks.projects.add", key="EN", name="Enso", stages=["review:human"])
    await enso.call("tasks.add", project="EN", title="Menu")
    return "enso task advance EN-001 --message Approved"


async def flagged_task(enso):
    await enso.call("tasks.projects.add", key="EN", name="Enso")
    await enso.call("tasks.add", project="EN", title="Menu", backlog=True)
    await enso.call("tasks.note", ref="EN-1", text="Which font?", attention=True)
    return "enso task edit EN-001 --no-attention"


async def spent_budget(enso):
    await enso.call("jobs.create", name="j", prompt="SAY: hi", schedule="@daily")
    await enso.call("jobs.run", name="j")
    enso.sql("UPDATE _enso_usage SET cost_usd = 5.2")
    enso.configure(agent={"daily_budget_usd": 5})
    return "enso config set agent.daily_budget_usd 11"


async def uncertain_action(enso):
    await enso.call("beats.create", title="Refund", at="2999-01-01", **BEAT)
    await enso.call("beats.action", ref="HB-001", key="ask-shop")
    await enso.call("beats.action_result", ref="HB-001", key="ask-shop", status="uncertain")
    return "enso heartbeat action-result --status succeeded HB-001 ask-shop"


async def parked_message(enso):
    await enso.env.db.write(outbox.add_background, Place("terminal", "default"), "Frost", "enso")
    enso.sql("UPDATE _enso_outbox SET state = 'parked', error = 'bot was blocked'")
    return "enso message retry 1"


async def failed_job(enso):
    gate = "test -e seen || { touch seen; exit 2; }"
    await enso.call("jobs.create", name="j", prompt="Hi", schedule="@daily", prerun_script=gate)
    await enso.call("jobs.run", name="j")
    return "enso job run j"


@pytest.mark.parametrize(
    "arrange",
    [waiting_task, flagged_task, spent_budget, uncertain_action, parked_message, failed_job],
)
async def test_the_printed_command_takes_it_off_the_list(enso, viewer, arrange):
    async with enso.offline():
        expected = await arrange(enso)
    async with viewer() as get:
        needs = card(await get("/"), "Needs you")
        assert commands(needs)[0] == expected
        assert re.search(r'<span class="meta"><span>\w', needs), "it does not say why"
        await paste(enso, expected)
        assert "Nothing needs you" in card(await get("/"), "Needs you")


async def test_pausing_a_job_settles_its_failure(enso, viewer):
    async with enso.offline(), viewer() as get:
        await failed_job(enso)
        await enso.call("jobs.update", name="j", enabled=False)
        assert "Nothing needs you" in card(await get("/"), "Needs you")


async def test_the_command_that_corrects_a_summary_works_whatever_it_says(enso, viewer):
    summary = '- It\'s $HOME; `really`\n"so"'
    async with enso.running(), viewer() as get:
        await enso.ask("hello")
        await enso.call(
            "memory.notes.save", id="n", topic="t", summary=summary, source_messages=[1]
        )
        printed = re.search(
            r"(?s)<pre[^>]*>(.*?)</pre>", card(await get("/memory/notes/1"), "To c")
        )
        await paste(enso, html.unescape(printed[1]))
        note = await enso.call("memory.show", id="N1")
    assert (note["summary"], note["revision"]) == (summary, 2)


async def test_all_that_is_due_is_listed_in_order(enso, viewer):
    hours = [7 * number % 60 + 1 for number in range(60)]
    async with enso.offline(), viewer() as get:
        for hour in hours:
            at = now() + timedelta(hours=hour)
            await enso.call("beats.remind", text=f"After {hour} hours", at=at.isoformat())
        pages = await walk(get, "/", r"After (\d+) hours")
    assert [int(hour) for page in pages for hour in page] == sorted(hours)


@pytest.mark.parametrize(
    ("text", "terms", "marked"),
    [
        (
            "Boilers & <b>",
            ["boiler", "amp", "b"],
            "<mark>Boilers</mark> &amp; &lt;<mark>b</mark>&gt;",
        ),
        ("Café, cat, category", ["cafe", "cat"], "<mark>Café</mark>, <mark>cat</mark>, category"),
        ("明天带伞出门", ["带伞"], "明天<mark>带伞</mark>出门"),
    ],
)
def test_highlighting_marks_words_and_leaves_text_as_text(text, terms, marked):
    assert highlight(text, terms) == marked
