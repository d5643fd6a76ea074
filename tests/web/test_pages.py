import html
import json
import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import trio

from enso.core.place import Place
from enso.jobs import events
from enso.operations import perform
from enso.outbox import store as outbox
from enso.web import site
from enso.web.templating import nearby
from tests.support.harness import eventually

BEAT = {"instructions": "Look.", "completion": "Seen.", "allowed_actions": "None."}


def card(response, title):
    return re.search(rf"<h2>{title}.*?</section>", response.text, re.DOTALL)[0]


async def walk(get, path, pattern):
    """What matches on a list's first page and on each next one."""
    pages = []
    while path:
        text = (await get(path)).text
        pages.append(re.findall(pattern, text))
        path = (more := re.search(r'href="([^"]*)" rel="next"', text)) and html.unescape(more[1])
    return pages


async def test_today_lists_what_needs_the_owner_until_it_is_mended(enso, viewer):
    async with enso.offline() as env, viewer() as get:
        await enso.call("tasks.projects.add", key="EN", name="Enso")
        await enso.call("tasks.add", project="EN", title="Pick a host")
        await enso.call("tasks.add", project="EN", title="Only waiting", after=["EN-1"])
        await enso.call("tasks.move", ref="EN-1", verb="block", message="Which one?")
        await enso.call("jobs.create", name="copy", prompt="FAIL: no drive", schedule="@daily")
        await enso.call("jobs.run", name="copy")
        await enso.call("beats.create", title="Refund", at="2999-01-01", **BEAT)
        await enso.call("beats.pause", ref="HB-001")
        id = await env.db.write(outbox.add_background, Place("telegram", "7"), "Frost", "enso")
        enso.sql("UPDATE _enso_outbox SET state = 'parked', error = 'bot was blocked'")

        today = await get("/")
        needs = card(today, "Needs you")
        assert all(why in needs for why in ("Which one?", "no drive", "Refund", "bot was blocked"))
        assert "Only waiting" not in needs
        assert "copy" in card(today, "Coming up") and "1 failed" in today.text
        assert f"enso message retry {id}" in (await get("/outbox")).text

        await enso.call("tasks.move", ref="EN-1", verb="resume")
        await enso.call("jobs.update", name="copy", prompt="SAY: fine")
        await enso.call("jobs.run", name="copy")
        await enso.call("beats.resume", ref="HB-001")
        await enso.call("outbox.drop", id=id)
        assert "Nothing needs you" in card(await get("/"), "Needs you")


async def test_running_work_and_the_live_tree_are_shown(enso, viewer):
    async with enso.running(), viewer() as get, trio.open_nursery() as nursery:
        nursery.start_soon(enso.ask, "SLEEP: 60")
        await eventually(enso.calls)
        today = await get("/")
        assert "SLEEP: 60" in card(today, "Running now") and "data-refresh" in today.text
        assert "$0.00 spent" in today.text
        tree = card(await get("/health"), "Supervision tree")
        assert all(
            s in tree for s in ("persistence", "terminal:default", "mailbox 0", "0 restarts")
        )
        nursery.cancel_scope.cancel()


async def test_work_left_by_a_dead_process_is_not_called_running(enso, viewer):
    async with enso.offline():
        await enso.call("jobs.create", name="j", prompt="SAY: hi", schedule="@daily")
        await enso.call("jobs.run", name="j")
    enso.sql("UPDATE _enso_runs SET status = 'running', ended_at = NULL, owner = owner || '1'")
    async with viewer() as get:
        assert "/runs/1" not in card(await get("/"), "Running now")
        assert "It was interrupted" in (await get("/runs/1")).text


async def test_a_service_that_never_answers_does_not_hang_the_page(enso, viewer, monkeypatch):
    monkeypatch.setattr(site, "SERVICE_SECONDS", 0.05)
    monkeypatch.chdir(enso.home.runtime)
    with trio.socket.socket(trio.socket.AF_UNIX) as silent:
        await silent.bind(enso.home.socket.name)
        silent.listen()
        async with viewer() as get:
            assert "does not answer" in (await get("/health")).text


async def test_a_run_shows_each_attempt(enso, viewer):
    hooks = {"prerun_script": "echo gate opened", "postrun_script": "echo too short >&2; exit 3"}
    async with enso.offline(), viewer() as get:
        await enso.call("jobs.create", name="j", prompt="SAY: draft", schedule="@daily", **hooks)
        await enso.call("jobs.run", name="j")
        attempts = card(await get("/runs/1"), "Attempts")
        assert re.search("gate opened.*Agent turn 1.*draft.*exit 3.*too short", attempts, re.DOTALL)
        assert 'title="Run 1: error"' in (await get("/jobs")).text
        assert "/runs/1" not in (await get("/runs?status=ok")).text


async def test_a_failed_event_is_shown_until_it_is_dismissed(enso, viewer):
    async with enso.running() as env, viewer() as get:
        job = {"name": "j", "prompt": "-", "events": True, "prerun_script": "exit 3"}
        await perform("jobs.create", job, env)
        await env.db.write(events.add, events.Delivery("j", "<milk>", "", []), Place("x", "y"))
        await eventually(lambda: enso.sql("SELECT 1 FROM _enso_runs WHERE ended_at"))
        assert "enso job rerun j --all" in card(await get("/"), "Needs you")
        listed = card(await get("/jobs/j"), "Events")
        assert re.search("&lt;milk&gt;.*status 3.*/runs/1.*failed", listed, re.DOTALL)
        await enso.call("jobs.events.dismiss", name="j", all=True)
        assert "None is waiting" in card(await get("/jobs/j"), "Events")


async def test_a_task_shows_its_handoff_and_check_output(enso, viewer):
    check = {"name": "lint", "command": "echo line 3 is too long; exit 1"}
    async with enso.offline(), viewer() as get:
        await enso.call("tasks.projects.add", key="EN", name="Enso", stages=["plan", "build"])
        enso.configure(projects={"EN": {"stages": ["plan", {"name": "build", "checks": [check]}]}})
        await enso.call("tasks.add", project="EN", title="Tidy")
        await enso.call("tasks.move", ref="EN-1", verb="advance", message="Start with **one** file")
        await enso.call("tasks.workflow.verify", ref="EN-1")
        timeline = card(await get("/tasks/en-1"), "Timeline")
    assert "plan → build" in timeline and "<strong>one</strong>" in timeline
    assert "Check “lint” failed" in timeline and ">line 3 is too long" in timeline


async def test_memory_is_searched_filtered_paged_and_linked(enso, viewer, tmp_path):
    start = datetime.fromisoformat("2026-03-01T00:00Z")
    lines = [
        {"workspace": "default" if n % 2 else "other", "conversation": "a/b c", "sender": "Owner"}
        | {"text": f"kettle m{n}m", "at": f"{start + timedelta(hours=n)}", "external_id": str(n)}
        for n in range(120)
    ]
    (source := tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    note = {"id": "k", "topic": "Tea", "summary": "Likes it.", "expected_revision": 0}
    async with enso.offline(), viewer() as get:
        await enso.call("memory.transfer.import", path=str(source))
        await enso.call("memory.notes.save", source_messages=[2], **note)

        for path in ("/memory", "/memory?q=kettle", "/conversations/a/b%20c?from=start"):
            pages = await walk(get, path, r"m(\d+)m")
            assert list(map(len, pages)) == [50, 50, 20]
            assert len({n for page in pages for n in page}) == 120
        [day] = await walk(
            get, "/memory?since=2026-03-02&until=2026-03-02&workspace=other", r"m(\d+)m"
        )
        assert day == [str(n) for n in range(46, 23, -2)]
        assert "120 messages" in (await get("/conversations")).text
        assert "/memory/messages/2" in card(await get("/memory/notes/1"), "Sources")
        assert "/memory/notes/1" in card(await get("/memory/messages/2"), "To erase it")

        await enso.call("memory.forget", id="2")
        await get("/memory/messages/2", 404)
        await get("/memory/notes/1", 404)


async def test_a_note_has_its_links_images_and_backlinks(enso, viewer):
    root = enso.home.knowledge
    (root / "Food & drink").mkdir()
    (root / "Food & drink/Tea #1.md").write_text("See [[Café#Opening hours|when]].")
    (root / "cup.png").write_bytes(b"\x89PNG")
    (root / "Café.md").write_bytes(
        "\ufeff# The café\r\n## Opening hours\r\n![[cup.png|200]] [tea](<Food & drink/Tea %231.md>)"
        " [[Nowhere]] `[[code]]`".encode()
    )
    tea = "/knowledge/shared/Food%20%26%20drink/Tea%20%231.md"
    async with viewer() as get:
        note = await get("/knowledge/shared/Café.md")
        assert "<h1>Café</h1>" in note.text and note.text.count("The café") == 1
        assert '<h2 id="h-opening-hours">' in note.text and "<code>[[code]]</code>" in note.text
        assert '<img src="/knowledge/shared/cup.png" alt="cup.png" width="200">' in note.text
        assert f'<a href="{tea}">tea</a>' in note.text and ">Nowhere</span>" in note.text
        assert tea in card(note, "Linked from")
        assert 'Caf%C3%A9.md#h-opening-hours">when</a>' in (await get(tea)).text
        assert (await get("/knowledge/shared/cup.png")).headers["content-type"] == "image/png"
        assert tea in (await get("/knowledge/shared/Food & drink")).text
        (root / "New.md").write_text("A fresh scone")
        assert "New.md" in (await get("/knowledge?q=SCONE")).text


async def test_skills_of_all_three_scopes_are_shown(enso, viewer):
    places = {
        "workspace": enso.home.workspace("default") / "skills",
        "enso": enso.home.skills,
        "user": enso.user_home / ".claude/skills",
    }
    for scope, folder in places.items():
        (folder / f"a-{scope}").mkdir(parents=True)
        text = f"---\nname: a-{scope}\ndescription: Use it.\n---\nSteps for {scope}."
        (folder / f"a-{scope}/SKILL.md").write_text(text)
    async with viewer() as get:
        for scope in places:
            [[link]] = await walk(get, f"/skills?scope={scope}", r'href="(/skills/\w+/a-[^"]*)"')
            assert f"Steps for {scope}." in (await get(link)).text
        page = (await get("/workspaces/default")).text
        assert all(f"a-{scope}" in page for scope in places)


async def test_only_registered_tables_are_shown_a_page_at_a_time(enso, viewer):
    rows = "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n WHERE i < 60) SELECT i, x'00' FROM n"
    async with enso.offline(), viewer() as get:
        await enso.call("tables.exec", sql=f"CREATE TABLE big AS {rows}; CREATE TABLE own (a)")
        await enso.call("tables.register", name="big", description="Numbers")
        pages = await walk(get, "/tables/big", r"<tr><td>(\d+)")
        assert pages == [[str(n) for n in span] for span in (range(1, 51), range(51, 61))]
        await get("/tables/own", 404)


@pytest.mark.parametrize(
    ("at", "words"),
    [
        ("2026-10-25T01:30:20Z", "now"),
        ("2026-10-25T00:45Z", "45 min ago"),  # The same wall time, before the clocks went back.
        ("2026-10-24T22:10Z", "today 00:10"),
        ("2026-10-25T23:00Z", "tomorrow 00:00"),
        ("2026-10-20T07:00Z", "Tue 20 Oct 09:00"),
        ("2024-02-01T12:00Z", "1 Feb 2024"),
    ],
)
def test_instants_are_told_in_the_configured_zone(at, words):
    now = datetime.fromisoformat("2026-10-25T01:30Z").astimezone(ZoneInfo("Europe/Berlin"))
    assert nearby(datetime.fromisoformat(at), now) == words
