"""Chromium on a home with months of history, in which a small one's good looks do not hold."""

import json
import re
import shlex
from urllib.parse import urlsplit

import pytest
import trio
from playwright.sync_api import expect

from enso.web import process
from tests.memory.exports import chatgpt_conversation
from tests.support.bot_api import TOKEN
from tests.support.harness import Enso, until
from tests.web.browsing import SHOTS, follow, start_viewer, tab
from tests.web.browsing import browser as browser
from tests.web.months import add_months

pytestmark = pytest.mark.real

AGENTS = "See [the guide](docs/guide.md) before you edit __init__.py. <!-- Keep it short. -->\n"
SPENDING = """CREATE TABLE spending (shop, euros);
    INSERT INTO spending VALUES ('Café', 12.50), ('Bakery', 1.1 + 2.7)"""
CHECK = "seq -f 'passed %g' 900; echo 'FAILED test_totals'; exit 1"
NOTES = {
    "Pancakes.md": "# Ingredients\nFlour. See [[Oven#Grill]], [[Oven#Timer]] and [[Syrup]].\n",
    "Oven.md": "# Oven\n## Timer\nFor [[Pancakes]].\n",
}


async def fill(enso):
    export = enso.user_home / "conversations.json"
    export.write_text(json.dumps([chatgpt_conversation() | {"title": "Trip north"}]))
    for name, text in NOTES.items():
        (enso.home.knowledge / name).write_text(text)
    (enso.home.workspace("default") / "AGENTS.md").write_text(AGENTS)
    async with enso.offline():
        await add_months(enso)
        await enso.call("memory.transfer.import_history", path=str(export), source="chatgpt")
        await enso.call("tables.register", name="spending", description="Paid", sql=SPENDING)
        for name, summary, is_pinned in (
            ("home", "Lives in Leeds.", True),
            ("diet", "Eats no shellfish.", True),
            ("bot", f"The garden bot's token is {TOKEN}.", False),
        ):
            note = {"id": name, "topic": name, "summary": summary, "pinned": is_pinned}
            await enso.call("memory.notes.save", source_messages=[1], **note)
        await enso.call("tasks.projects.add", key="EN", name="Enso", stages=["work"])


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    enso = Enso(tmp_path_factory.mktemp("months"))
    enso.prepare()
    trio.run(fill, enso)
    try:
        enso.service = enso.serve()
        start_viewer(enso)
        enso.cli("chat", "RUN: echo milk > drafts/shopping.md")
        yield enso
    finally:
        enso.close()


@pytest.fixture
def page(home, browser):
    with tab(browser, process.find(home.home).url) as page:
        yield page


def test_the_owner_gets_in_once_and_others_are_told_how(home, browser, page):
    viewer = process.find(home.home)
    assert page.url == viewer.address
    stranger = browser.new_page()
    assert stranger.goto(f"{viewer.address}memory").status == 403
    assert "enso web status" in stranger.inner_text("body")
    stranger.close()

    page.goto("/memory")  # It does not refresh, and so does not miss the viewer.
    process.stop(home.home)
    moved = start_viewer(home)  # To the browser, a tunnel is just another port.
    assert urlsplit(moved).query == urlsplit(viewer.url).query
    bookmark = page.context.request.get(f"{moved.partition('?')[0]}memory?q=day100")
    assert "allotment" in bookmark.text()


@pytest.mark.parametrize("day", [270, 135, 1])
def test_a_result_opens_its_transcript_at_the_message(page, day):
    page.goto(f"/memory?q=day{day}")
    page.locator("li", has_text=f"day{day}?").get_by_role("link", name="telegram:42").click()
    expect(page.locator(":target")).to_contain_text(f"day{day}?")
    expect(page.locator(":target")).to_be_in_viewport()


def test_a_transcript_is_read_from_the_beginning(page):
    page.goto("/conversations/telegram:42")
    follow(page, "From the beginning")
    expect(page.locator(".transcript li").first).to_contain_text("day270?")
    follow(page, "Later messages")
    expect(page.locator(".transcript li").first).to_contain_text("day245?")


def test_a_turn_shows_what_it_was_given_then(home, page):
    home.cli("memory", "correct", "N1", "Lives in York.")
    home.cli("memory", "forget", "N2")
    page.goto("/conversations/terminal:default")
    given = page.locator("details", has_text="Profile given to this turn")
    given.locator("summary").click()
    expect(given.locator("li", has_text="N1")).to_contain_text("corrected since")
    expect(given.locator("li", has_text="N2")).to_contain_text("forgotten since")
    assert "York" not in page.content() and "shellfish" not in page.content()
    page.screenshot(path=SHOTS / "months-given.png", full_page=True)


def test_no_profile_shows_while_memory_is_off(home, page):
    profile = page.locator(".card", has=page.get_by_role("heading", name="Profile"))
    for enabled, shown in ((False, "Memory is off"), (True, "Lives in")):
        home.configure(memory={"enabled": enabled})
        page.goto("/workspaces/default")
        expect(profile).to_contain_text(shown)
        assert ("Lives in" in page.content()) == enabled


def test_imported_chats_are_filtered_by_source_and_have_titles(page):
    page.goto("/conversations")
    page.get_by_label("Source").select_option("chatgpt")
    page.get_by_role("button", name="Filter").click()
    expect(page.locator(".rows .title")).to_have_text(["Trip north"])


def test_instructions_lose_nothing_and_skills_flow(page):
    page.goto("/workspaces/default")
    own = page.locator("#own-instructions")
    expect(own.locator(".prose")).to_contain_text("(docs/guide.md) before you edit __init__.py")
    own.get_by_text("Plain text").click()
    assert own.locator("pre").inner_text() == AGENTS
    page.screenshot(path=SHOTS / "months-instructions.png")
    page.goto("/skills/enso/enso-jobs")
    assert page.locator(".prose p").count() and not page.locator(".prose br").count()


def test_a_table_finds_what_was_typed_and_shows_amounts_as_they_are(page):
    for words, cells in (("cafe 12.50", ["Café", "12.5"]), ("bakery", ["Bakery", "3.8"])):
        page.goto(f"/tables/spending?q={words}")
        expect(page.locator("td")).to_have_text(cells)


def test_broken_links_are_listed_and_marked_in_a_note_that_keeps_its_name(page):
    page.goto("/knowledge")
    follow(page, "Broken links")
    expect(page.locator(".rows li")).to_contain_text(["Grill", "Syrup"])
    follow(page, "Pancakes")
    expect(page.locator("h1")).to_have_text("Pancakes")
    expect(page.locator("article h2")).to_have_text("Ingredients")
    expect(page.locator("article .broken")).to_have_text(["Oven › Grill", "Syrup"])


def test_no_printed_command_would_store_a_redaction(page):
    page.goto("/memory/notes/3")
    card = page.locator(".card", has_text="To correct it")
    expect(card).to_contain_text("enso memory show N3")
    assert "[redacted]" not in card.inner_text() and TOKEN not in page.content()


def test_a_turns_printed_command_undoes_what_it_changed(home, page):
    page.goto("/changes")
    follow(page, "echo milk")
    deed = page.locator(".deed")
    expect(deed).to_contain_text(re.compile("Created .*shopping.md"))
    home.cli(*shlex.split(deed.locator(".step code").inner_text())[1:])
    assert not (home.home.workspace("default") / "drafts/shopping.md").exists()
    page.reload()
    expect(deed).to_contain_text("undone")
    assert "enso undo" not in deed.inner_text()


def test_a_blocked_task_shows_its_failure_on_the_first_screen(home, page):
    advance = 'enso task advance "$ENSO_TASK" --message Done >/dev/null'
    provider = home.script("submitting", f'{advance}\nexec "{home.user_home}/bin/claude" "$@"')
    stage = {"name": "work", "checks": [{"name": "tests", "command": CHECK}], "max_repairs": 0}
    home.configure(providers={"claude": {"path": str(provider)}})
    home.configure(projects={"EN": {"stages": [stage]}})
    home.cli("task", "add", "Add up the totals", "--project", "EN")
    until(lambda: home.sql("SELECT 1 FROM _enso_runs WHERE task = 'EN-001' AND ended_at"))
    page.goto("/tasks/EN-001")
    end = page.locator(".notice > pre")
    assert "FAILED test_totals" in end.inner_text()
    expect(end).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollHeight") < 2000
    page.screenshot(path=SHOTS / "months-blocked.png", full_page=True)


def test_a_selection_neither_freezes_the_page_nor_is_lost(home, page):
    """It stops the service, and so comes last."""
    selection = "getSelection().toString()"
    home.cli("task", "add", "Paint the fence", "--project", "EN", "--backlog")
    page.goto("/tasks")
    page.locator("header code").select_text()
    home.service.kill()
    expect(page.locator("main")).to_contain_text("Enso is not running")
    assert page.evaluate(selection) == "enso task"

    page.locator(".board .title", has_text="Paint the fence").select_text()
    home.sql("UPDATE _enso_tasks SET title = 'Paint the gate' WHERE title = 'Paint the fence'")
    expect(page.locator("#held")).to_be_visible()
    assert page.evaluate(selection) == "Paint the fence"
    page.locator("h1").click()
    expect(page.locator("main")).to_contain_text("Paint the gate")
    expect(page.locator("#held")).to_be_hidden()
