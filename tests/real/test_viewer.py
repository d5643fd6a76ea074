"""Chromium on `make demo`'s home. A screenshot of each kind of page goes to .cache/screenshots."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright
from starlette.routing import compile_path

from enso.web.app import PAGES
from enso.web.markdown import is_image
from tests.support.harness import PATIENCE, ROOT

pytestmark = pytest.mark.real

SHOTS = ROOT / ".cache" / "screenshots"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
ROUTES = {route: compile_path(route)[0] for route in PAGES}
EACH_KIND = 3  # A route's pages beyond these are fetched, but not drawn.


@pytest.fixture(scope="module")
def demo():
    """The viewer's address, and the home that it shows."""
    argv = [sys.executable, "-m", "tests.demo", "--no-open"]
    with subprocess.Popen(argv, cwd=ROOT, stdout=subprocess.PIPE, text=True) as process:
        try:
            said = "".join(process.stdout.readline() for _ in range(3))
            home, url = re.search(r"ENSO_HOME=(.*)\nOpen (\S+)/", said).groups()
            yield url, home
        finally:
            process.terminate()
    assert process.returncode == 0 and not os.path.exists(home)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    assert program, "This test needs Chromium on the PATH."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def page(browser, demo):
    """A tab that must end with a clean console, having asked nothing of any other site."""
    page, complaints = browser.new_page(base_url=demo[0]), []
    page.set_default_timeout(PATIENCE * 1000)
    expect.set_options(timeout=PATIENCE * 1000)
    page.on("console", lambda message: complaints.append(f"{page.url}: {message.text}"))
    page.on("pageerror", lambda error: complaints.append(f"{page.url}: {error}"))
    page.on("request", lambda asked: asked.url.startswith(demo[0]) or complaints.append(asked.url))
    yield page
    page.close()
    assert not complaints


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
