"""Chromium on `make demo`'s home. A screenshot of each kind of page goes to .cache/screenshots."""

import os
import re
import subprocess
import sys
from pathlib import Path
from signal import SIGKILL, SIGTERM
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect
from starlette.routing import compile_path

from enso.web import process
from enso.web.app import PAGES
from enso.web.markdown import is_image
from tests.support.harness import ROOT, until
from tests.web.browsing import SHOTS, follow, tab
from tests.web.browsing import browser as browser

pytestmark = pytest.mark.real

ROUTES = {route: compile_path(route)[0] for route in PAGES}
EACH_KIND = 3  # A route's pages beyond these are fetched, but not drawn.


@pytest.fixture(scope="module")
def demo():
    """The viewer's address, and the home that it shows."""
    argv = [sys.executable, "-m", "tests.demo", "--no-open"]
    with subprocess.Popen(argv, cwd=ROOT, stdout=subprocess.PIPE, text=True) as running:
        try:
            said = "".join(running.stdout.readline() for _ in range(3))
            home, url = re.search(r"ENSO_HOME=(.*)\nOpen (\S+)", said).groups()
            yield url, home
        finally:
            running.terminate()
    assert running.returncode == 0 and not os.path.exists(home)


@pytest.fixture
def page(browser, demo):
    with tab(browser, demo[0]) as page:
        yield page


def route_of(link):
    return next(route for route, path in ROUTES.items() if path.match(unquote(urlsplit(link).path)))


@pytest.mark.parametrize(("width", "height"), [(1280, 800), (375, 740)], ids=["desktop", "phone"])
def test_every_page_is_reached_by_links_and_fits(page, width, height):
    page.set_viewport_size({"width": width, "height": height})
    links, drawn = ["/", "/projects/GJ/backlog", "/knowledge?q=spring", "/memory?q=boiler"], []
    for link in links:  # The list grows as the loop runs.
        route = route_of(link)
        if is_image(link) or (drawn.count(route) >= EACH_KIND and "knowledge" not in route):
            assert page.request.get(link).status == 200, link
            continue
        assert page.goto(link).status == 200, link
        assert page.evaluate("document.documentElement.scrollWidth") <= width, link
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)"), link
        assert page.locator("h1").count() == page.locator(".side [aria-current]").count() == 1
        for scheme in ("light", "dark") if route not in drawn else ():
            page.emulate_media(color_scheme=scheme)
            name = "-".join(re.findall(r"\w+", route)) or "today"
            page.screenshot(path=SHOTS / f"{name}-{width}-{scheme}.png", full_page=True)
        drawn.append(route)
        found = page.locator("a[href^='/']").evaluate_all(
            "all => all.map(a => a.pathname + a.search)"
        )
        links += [each for each in dict.fromkeys(found) if each not in links]
    assert set(PAGES) - set(drawn) == {"/static/{name}", "/{path:path}"}


def test_the_keyboard_alone_finds_a_note(page):
    page.goto("/knowledge")
    for key in ("Tab", "Enter", "Tab"):  # The skip link, then the first thing in the content.
        page.keyboard.press(key)
    page.keyboard.type("filling loop")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    for key in (
        "Tab",
        "Enter",
        "Tab",
        "Tab",
        "Tab",
        "Tab",
    ):  # Past a link, the field and its button.
        page.keyboard.press(key)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Boiler")


def test_a_page_refreshes_itself_and_keeps_the_readers_place(page, demo):
    page.goto("/tasks/GJ-003")
    passed = page.locator("details").first
    passed.locator("summary").press("Enter")
    note = [sys.executable, "-I", "-m", "enso", "task", "note", "GJ-003", "Looks right on my phone"]
    subprocess.run(note, env={"ENSO_HOME": demo[1]}, check=True)
    expect(page.locator(".timeline")).to_contain_text("Looks right on my phone")
    expect(passed.locator("pre")).to_be_visible()
    expect(passed.locator("summary")).to_be_focused()


VAULT_NOTE = """\
# Trip
First line
second line,[^why] at https://example.org/a_b.

[[#June#Notes|later]] and [[#^packed|the list]]

- [ ] Pack ^packed
\t- [x] Boots
\t\t- [ ] Laces

![[dot.svg|120]] ![A dot|40x20](dot.svg)

> [!warning]- Mind the gap
> It is ==wide==.

## May
### Notes
## June
### Notes
Warmer.

[^why]: The timetable.
"""


def test_an_obsidian_note_reads_as_it_does_there(page, demo):
    vault = Path(demo[1], "knowledge/Vault")
    vault.mkdir()
    (vault / "Trip.md").write_text(VAULT_NOTE)
    dot = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 2 2"><circle r="2"/></svg>'
    (vault / "dot.svg").write_text(dot)
    page.goto("/knowledge/shared/Vault/Trip.md")
    note = page.locator("article")
    assert note.inner_text().startswith("First line\nsecond line")
    expect(note.get_by_role("link", name="example")).to_have_text("https://example.org/a_b")

    boxes = note.get_by_role("checkbox").all()
    assert [box.is_checked() for box in boxes] == [False, True, False]
    outer, middle, inner = (box.bounding_box()["x"] for box in boxes)
    assert outer + 10 < middle < inner - 10
    sizes = note.locator("img").evaluate_all("all => all.map(each => [each.width, each.height])")
    assert sizes == [[120, 120], [40, 20]]

    expect(note.locator("mark")).to_be_hidden()
    note.get_by_text("Mind the gap").click()
    expect(note.locator("mark")).to_be_visible()
    note.get_by_role("link", name="later").click()
    expect(note.locator(":target + p")).to_have_text("Warmer.")
    note.get_by_role("link", name="[1]").click()
    expect(note.locator(":target")).to_contain_text("The timetable.")
    note.get_by_role("link", name="the list").click()
    expect(note.locator(":target")).to_contain_text("Pack")
    assert "^packed" not in note.inner_text()
    page.screenshot(path=SHOTS / "obsidian.png", full_page=True)


def test_what_needs_the_owner_comes_with_its_command_here_and_on_its_own_page(page):
    page.goto("/")
    needs = page.locator(".card", has_text="Needs you")
    approve = "enso task advance GJ-003 --message Approved"
    expect(needs).to_contain_text(approve)
    expect(needs).to_contain_text("Nobody knows whether its action ask-landlord happened")
    expect(needs).to_contain_text("pdftotext")
    follow(page, "GJ-003")
    expect(page.locator(".notice")).to_contain_text(approve)


def test_a_table_is_searched_sorted_and_counted(page):
    page.goto("/tables")
    follow(page, "Money in and out")
    expect(page.locator("header").last).to_contain_text("360 rows")
    page.get_by_label("Search the rows").fill("CAFÉ")
    page.keyboard.press("Enter")
    expect(page.locator("header").last).to_contain_text("40 of 360 rows")
    for order in ("ascending", "descending"):
        follow(page, "euros")
        expect(page.locator(f"th[aria-sort={order}]")).to_have_text("euros")
        euros = [int(each) for each in page.locator("td:nth-child(2)").all_inner_texts()]
        assert len(euros) == 40
        assert euros == sorted(euros, reverse=order == "descending")


@pytest.mark.parametrize("link", ["kettle back", "telegram:42"])
def test_a_result_jumps_to_its_message_with_the_words_marked(page, link):
    page.set_viewport_size({"width": 375, "height": 400})
    page.goto("/memory?q=kettles")
    follow(page, link)
    expect(page.locator(":target mark")).to_have_text("kettle")
    expect(page.locator(":target")).to_be_in_viewport()


def test_beside_forget_is_what_would_go_with_it(page):
    page.goto("/memory?q=overnight")
    follow(page, "rather take the train")
    erasing = page.locator(".card", has_text="enso memory forget")
    assert erasing.locator(".title").all_inner_texts() == ["Getting to Lisbon", "Travel preference"]


def test_long_output_is_folded_with_its_end_in_view_and_no_codes(page):
    page.goto("/runs?job=photo-backup&status=ok")
    follow(page, "photo-backup")
    output = page.locator(".card", has=page.get_by_role("heading", name="Output"))
    expect(output.get_by_text("Copied 400 new photos")).to_be_in_viewport()
    assert "IMG_0000" not in output.inner_text()
    output.get_by_text("381 earlier lines").click()
    assert "copied IMG_0000.jpg" in output.inner_text()
    assert "[32m" not in page.content()


def test_a_workspace_shows_all_that_its_agent_is_told_and_which_skill_it_gets(page):
    page.goto("/workspaces/journal")
    page.get_by_text("The home's AGENTS.md", exact=True).click()
    expect(page.get_by_role("heading", name="You are Enso")).to_be_visible()
    rivals = page.locator("li", has_text="plain-english")
    expect(rivals.filter(has_text="workspace journal")).to_contain_text("shadowed")
    expect(rivals.filter(has_text="Edit a draft")).to_contain_text("Claude Code gets this one")


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("/access", ["pdftotext", "shell:make test", "curl https://weather", "Guest", "invited"]),
        ("/conversations/terminal:journal", ["garden-site"]),
        ("/jobs/receipts", ["queued", "Garden centre"]),
        ("/changes", ["drafts/shopping.md", "meter_readings", "weekly-review.md", "enso undo"]),
        ("/", ["Choir", "Boiler visit", "cold frames"]),
        ("/beats", ["Put the bins out.", "reminder"]),
        ("/workspaces/default", ["Prefers trains to flights"]),
    ],
)
def test_the_demo_shows(page, path, shown):
    page.goto(path)
    for text in shown:
        expect(page.locator("main")).to_contain_text(text)


def test_a_message_shows_what_was_recalled_for_its_turn(page):
    page.goto("/memory?q=what+pressure+did+the+boiler+need")
    follow(page, "did the boiler need")
    expect(page.locator(".card", has_text="Recalled for this turn")).to_contain_text("1.2 bar")
    expect(page.locator(".card", has_text="Profile given")).to_contain_text("Travel preference")


@pytest.mark.parametrize("signal", [SIGKILL, SIGTERM])
def test_with_the_service_stopped_every_page_says_so_and_no_run_looks_alive(browser, enso, signal):
    enso.cli("project", "add", "EN", "--name", "Enso")
    enso.cli("job", "create", "slow", "--schedule", "@yearly", "--prompt", "SLEEP: 600")
    service = enso.serve()
    enso.spawn("job", "run", "slow")
    until(enso.calls)
    service.send_signal(signal)
    service.wait()
    enso.spawn("web", "start", "--foreground", "--port", 0)
    url = until(lambda: process.find(enso.home).url)
    page = browser.new_page(base_url=url)
    page.goto(url)
    for path in ("/", "/tasks", "/jobs", "/jobs/slow", "/runs", "/beats", "/outbox", "/runs/1"):
        page.goto(path)
        assert "not running" in page.inner_text("main"), path
        assert page.locator(".busy", has_text="running").count() == 0, path
        assert page.locator(".strip .busy").count() == 0, path
    assert re.search(r"Agent turn 1\s+interrupted", page.inner_text(".timeline"))
    page.close()
