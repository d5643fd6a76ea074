import json

import pytest

from enso.store.schema import migrations
from enso.web.app import PAGES
from tests.support.bot_api import TOKEN

LISTS = [path for path in PAGES if "{" not in path]
MARKUP = '<script>alert(1)</script><img src=x onerror="alert(1)">'


async def test_only_get_and_head_are_answered(viewer):
    async with viewer() as get:
        await get("/", method="HEAD")
        for method in ("POST", "PUT", "PATCH", "DELETE", "OPTIONS"):
            assert (await get("/tasks", 405, method)).headers["allow"] == "GET, HEAD"


async def test_only_loopback_names_are_answered(viewer):
    async with viewer() as get:
        for host in ("localhost:8787", "LOCALHOST", "127.0.0.1:9000", "[::1]:8787"):
            await get("/beats", headers={"host": host})
        for host in ("example.test", "localhost.example.test", "127.0.0.1.example.test:8787", ""):
            assert "<html" not in (await get("/beats", 400, headers={"host": host})).text


async def test_every_answer_carries_the_policy(viewer):
    async with viewer() as get:
        for asked in (("/",), ("/static/live.js",), ("/none", 404), ("/", 405, "POST")):
            headers = (await get(*asked)).headers
            assert headers["content-security-policy"].startswith("default-src 'none'")
            assert "unsafe" not in headers["content-security-policy"]
            assert headers["x-content-type-options"] == "nosniff"


async def test_a_home_without_a_database_reads_as_empty_and_stays_so(enso, viewer):
    before = set(enso.home.root.rglob("*"))
    async with viewer() as get:
        pages = {path: (await get(path)).text for path in LISTS}
    assert "Nothing needs you" in pages["/"]
    assert "enso project add" in pages["/tasks"]
    assert "The service is not running" in pages["/health"]
    assert set(enso.home.root.rglob("*")) == before


async def test_a_broken_config_is_shown_on_pages_that_still_work(enso, viewer):
    async with enso.offline():
        await enso.call("tasks.projects.add", key="EN", name="Enso")
        await enso.call("tasks.add", project="EN", title="Still here")
    enso.home.config.write_text(f'{{"version": 1,, "bot_token": "{TOKEN}"}}')
    async with viewer() as get:
        for path in LISTS:
            page = (await get(path)).text
            assert "enso config check" in page and TOKEN not in page
        assert "Still here" in (await get("/tasks")).text
        assert "Nothing needs you" in (await get("/")).text
        for path in ("/jobs", "/jobs/enso-memory"):
            assert "cannot be checked until config.json is mended" in (await get(path)).text


@pytest.mark.parametrize(
    ("spoil", "told"),
    [
        (lambda enso: enso.sql(f"PRAGMA user_version = {max(migrations()) + 1}"), "newer"),
        (lambda enso: enso.sql(f"PRAGMA user_version = {max(migrations()) - 1}"), "older"),
        (lambda enso: enso.home.db.write_bytes(b"not a database" * 99), "cannot use its database"),
    ],
)
async def test_an_unusable_database_is_explained_and_untouched(enso, viewer, spoil, told):
    spoil(enso)
    before = enso.home.db.read_bytes()
    async with viewer() as get:
        assert told in (await get("/", 503)).text
        assert told in (await get("/tasks/EN-001", 503)).text
        await get("/health")
        await get("/knowledge")
    assert enso.home.db.read_bytes() == before


async def test_wrong_addresses_and_filters_get_a_page_that_says_so(enso, viewer):
    absent = """
        /tasks/EN-1 /tasks/x /projects/NO/work /jobs/none /jobs/%2e%2e /runs/1 /runs/x /runs/²
        /runs/99999999999999999999999 /beats/HB-9 /beats/x /memory/messages/1 /memory/notes/1
        /memory/other/1 /memory?kind=x /runs?before=x /jobs?page=-1 /workspaces/none /skills/enso/x
        /tables/_enso_turns /tables/sqlite_master /static/none /knowledge/none /knowledge/shared/%00
    """
    async with viewer() as get:
        for path in absent.split():
            assert "There is no such" in (await get(path, 404)).text
        assert "is not a date" in (await get("/memory?since=soon", 400)).text
        assert "over the limit" in (await get("/memory?q=" + "x" * 300, 400)).text
        assert "over the limit" in (await get("/knowledge?q=" + "x" * 2000, 400)).text
        await get("/memory?before=5", 400)
        for query in ('"open', "AND", "C++", "%", "\0", "北京"):
            await get("/memory", params={"q": query})
            await get("/knowledge", params={"q": query})
        await get("/jobs/?page=999999999999999999")


async def test_no_path_leaves_a_knowledge_root(enso, viewer):
    root, outside = enso.home.knowledge, enso.user_home / "private"
    outside.mkdir()
    for name in ("diary.md", "photo.png"):
        (outside / name).write_text("private words")
        (root / name).symlink_to(outside / name)
    (root / "linked").symlink_to(outside)
    (root / ".hidden.md").write_text("private words")
    (root / "page.html").write_text(f"private words {MARKUP}")
    (root / "drawing.svg").write_text("<svg/>")
    (root / "Note.md").write_text("![](../../private/photo.png) ![[photo.png]] [[linked/diary]]")
    paths = """
        diary.md photo.png linked/diary.md linked/photo.png .hidden.md %2e%2e/config.json
        ..%2f..%2fprivate%2fphoto.png
    """
    async with viewer() as get:
        for path in [*paths.split(), f"{outside}/photo.png"]:
            await get(f"/knowledge/shared/{path}", 404)
        assert (await get("/knowledge/shared/Note.md")).text.count('class="broken"') == 3
        assert "private words" not in (await get("/knowledge/shared/page.html")).text
        assert "diary.md" not in (await get("/knowledge?q=private+words")).text
        drawing = await get("/knowledge/shared/drawing.svg")
        assert drawing.headers["content-security-policy"].startswith("sandbox")


async def test_text_stays_text_and_secrets_stay_hidden_on_every_page(enso, viewer, monkeypatch):
    secret = "correct_horse_&_battery"
    said = f"{MARKUP} {secret} {TOKEN}"
    monkeypatch.setenv("MAIL_PASSWORD", "")  # So that exporting it is undone.
    (enso.home.knowledge / "Note.md").write_text(
        f"---\nx: {json.dumps(said)}\n---\n# {said}\n{said}"
    )
    async with enso.running("reply"):
        await enso.ask(f"SAY: {said}")
        await enso.call("tasks.projects.add", key="EN", name=MARKUP)
        await enso.call("tasks.add", project="EN", title=said, body=said)
        await enso.call("tasks.move", ref="EN-1", verb="block", message=said)
        await enso.call(
            "jobs.create", name="j", title=said, prompt=f"FAIL: {said}", schedule="@daily"
        )
        await enso.call("jobs.run", name="j")
        text = dict.fromkeys(("title", "instructions", "completion", "allowed_actions"), said)
        await enso.call("beats.create", at="2999-01-01", **text)
        await enso.call("tables.register", name="t", description=said, sql="CREATE TABLE t (a)")
        await enso.call("tables.exec", sql="INSERT INTO t VALUES (?)", params=[said])
        note = {"id": "n", "topic": MARKUP, "summary": said, "expected_revision": 0}
        await enso.call("memory.notes.save", source_messages=[1], **note)
    paths = """
        / /tasks /tasks/EN-1 /projects/EN/blocked /jobs /jobs/j /runs /runs/1 /beats /beats/HB-001
        /memory /memory/messages/2 /memory?kind=notes /memory/notes/1 /tables /tables/t
        /conversations/terminal:default /knowledge/shared/Note.md /knowledge?q=alert
    """
    async with viewer() as get:
        await get("/beats")
        (enso.home.secrets / "mail.env").write_text(f"MAIL_PASSWORD='{secret}'\n")
        for path in paths.split():
            page = (await get(path)).text
            assert "&lt;script&gt;" in page, path
            assert not any(
                bad in page for bad in ("<script>", "<img src=x", "horse", TOKEN[:12])
            ), path


async def test_an_excerpt_never_holds_part_of_a_secret(enso, viewer):
    for length in range(150, 200, 10):
        (enso.home.knowledge / f"{length}.md").write_text(f"bot {'x' * length} {TOKEN}")
    async with viewer() as get:
        page = (await get("/knowledge?q=bot")).text
    assert "150.md" in page and TOKEN[:9] not in page
