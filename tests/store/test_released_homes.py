"""A home written by any release opens, whole, in this one."""

import shutil

import apsw
import pytest

from enso.core.documents import structure
from enso.memory.model import Reader
from enso.memory.profile import Profile
from enso.operations import find
from enso.outbox import button_store
from enso.runs import continuations
from enso.store.schema import blank, migrations
from tests.support.harness import FIXTURES

HOMES = sorted((FIXTURES / "homes").iterdir())


def untouched(path):
    return apsw.Connection(
        f"file:{path}?immutable=1", apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI
    )


def row_counts(path):
    db = untouched(path)
    tables = db.execute("SELECT name FROM pragma_table_list WHERE type = 'table'").fetchall()
    ours = [name for (name,) in tables if not name.startswith("sqlite_")]
    return {name: db.execute(f'SELECT count(*) FROM "{name}"').get for name in ours}


@pytest.fixture(params=HOMES, ids=lambda path: path.name)
def released(request, enso):
    shutil.rmtree(enso.home.root)
    shutil.copytree(request.param, enso.home.root)
    enso.configure(providers={"claude": {"path": str(enso.user_home / "bin/claude")}})
    return request.param


async def test_every_row_is_kept_and_readable(enso, released):
    async with enso.offline():
        await enso.call("settings.init")
        assert (await enso.call("workspaces.audit", fix=True))["ok"]
        assert (await enso.call("settings.check"))["ok"]
        jobs = await enso.call("jobs.list")
        assert {job["name"] for job in jobs} == {path.name for path in released.glob("jobs/*")}
        assert not any(job["problems"] for job in jobs)
        assert (await enso.call("beats.show", ref="HB-001"))["ref"] == "HB-001"
        assert (await enso.call("tasks.show", ref="GJ-001"))["stage"] == "done"
        found = await enso.call("memory.search", query="boiler")
        assert "boiler" in found["items"][0]["text"].lower()
    before = row_counts(released / "enso.db")
    before["_enso_runs"] += before.pop("_enso_beat_runs", 0)
    after = row_counts(enso.home.db)
    assert after.pop("_enso_marks") >= before.pop("_enso_marks")
    assert {table: after[table] for table in before} == before
    assert enso.sql("PRAGMA user_version") == [(max(migrations()),)]
    assert enso.sql("PRAGMA integrity_check") == [("ok",)]


async def test_a_conversation_resumes_its_session(enso, released):
    sql = "SELECT id FROM _enso_sessions WHERE conversation = 'terminal:journal'"
    async with enso.running("reply"):
        ((session,),) = enso.sql(f"{sql} AND repository = ''")
        await enso.ask("/repo off", "journal")
        assert await enso.ask("SAY: still here", "journal") == "still here"
    assert enso.calls()[0]["session"] == session


@pytest.mark.parametrize("released", HOMES[1:2], ids=lambda path: path.name, indirect=True)
async def test_what_the_second_format_added_is_still_read(enso, released):
    async with enso.offline() as env:
        await enso.call("settings.init")
        assert [grant["rule"] for grant in await enso.call("authority.list")] == ["shell:make test"]
        assert "telegram:1002" in [person["id"] for person in await enso.call("guests.list")]
        assert (await enso.call("beats.show", ref="HB-002"))["reminder"]
        (secret,) = enso.sql("SELECT secret FROM _enso_job_hooks")[0]
        assert (await enso.call("webhooks.show", name="receipts"))["secret"] == secret
        assert (await enso.call("jobs.show", name="receipts"))["waiting_events"] == 3
        assert len(await env.db.read(continuations.waiting, "chat")) == 1
        profile = await env.db.read(Profile.of, Reader.of("default", env.config))
        assert [note.topic for note in profile.notes] == ["Travel preference"]
        for (data,) in enso.sql("SELECT data FROM _enso_buttons"):
            button = await env.db.read(button_store.get, data)
            operation = find(button.action.operation)
            structure(button.action.args, operation.request, "A stored button")


@pytest.mark.parametrize("released", HOMES[2:3], ids=lambda path: path.name, indirect=True)
async def test_what_the_third_format_added_is_still_read(enso, released):
    async with enso.offline() as env:
        await enso.call("settings.init")
        assert "host:example.org" in [grant["rule"] for grant in await enso.call("authority.list")]
        assert [each["name"] for each in await enso.call("servers.list")] == ["post"]
        assert [each["name"] for each in await enso.call("agenda.list")] == ["home"]
        assert [each["address"] for each in await enso.call("mail.list")] == ["me@example.org"]
        beats = {each["title"]: each for each in await enso.call("beats.list")}
        assert beats["Put the paper bin out."]["schedule_words"] == "every other Wednesday at 19:00"
        assert beats["The shop's stock"]["watch"] == "echo sold out"
        job = await enso.call("jobs.show", name="timesheet")
        assert job["header"]["deliver"] and "last weekday" in job["schedule_words"]
        found = await enso.call("memory.search", query="restaurant", kind="notes")
        assert [note["summary"] for note in found["items"]] == ["Cannot eat gluten."]
        assert len(await enso.call("undo.list")) == 6
        for (data,) in enso.sql("SELECT data FROM _enso_buttons"):
            button = await env.db.read(button_store.get, data)
            structure(button.action.args, find(button.action.operation).request, "A stored button")


def test_a_released_migration_is_never_edited():
    for home in HOMES:
        old = untouched(home / "enso.db")
        new = blank(old.pragma("user_version"))
        schema = "SELECT name, sql FROM sqlite_schema WHERE name GLOB '_enso_*' ORDER BY name"
        assert new.execute(schema).fetchall() == old.execute(schema).fetchall()
