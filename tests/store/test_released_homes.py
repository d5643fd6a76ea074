"""A home written by any release opens, whole, in this one."""

import shutil

import apsw
import pytest

from enso.store.schema import migrations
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
    return {name: db.execute(f"SELECT count(*) FROM {name}").get for name in ours}


@pytest.fixture(params=HOMES, ids=lambda path: path.name)
def released(request, enso):
    shutil.rmtree(enso.home.root)
    shutil.copytree(request.param, enso.home.root)
    enso.configure(providers={"claude": {"path": str(enso.user_home / "bin/claude")}})
    return request.param


async def test_every_row_is_kept_and_readable(enso, released):
    async with enso.offline():
        await enso.call("service.settings.init")
        assert (await enso.call("workspaces.audit", fix=True))["ok"]
        assert (await enso.call("service.settings.check"))["ok"]
        jobs = await enso.call("jobs.list")
        assert len(jobs) == 9 and not any(job["problems"] for job in jobs)
        assert (await enso.call("beats.show", ref="HB-001"))["ref"] == "HB-001"
        assert (await enso.call("tasks.show", ref="GJ-001"))["stage"] == "done"
        found = await enso.call("memory.search", query="boiler")
        assert "boiler" in found["items"][0]["text"].lower()
    assert row_counts(enso.home.db).items() >= row_counts(released / "enso.db").items()
    assert enso.sql("PRAGMA user_version") == [(max(migrations()),)]
    assert enso.sql("PRAGMA integrity_check") == [("ok",)]


async def test_a_conversation_resumes_its_session(enso, released):
    sql = "SELECT id FROM _enso_sessions WHERE conversation = 'terminal:journal'"
    ((session,),) = enso.sql(sql)
    async with enso.running("reply"):
        assert await enso.ask("SAY: still here", "journal") == "still here"
    assert enso.calls()[0]["session"] == session


def test_a_released_migration_is_never_edited():
    for home in HOMES:
        old, new = untouched(home / "enso.db"), apsw.Connection(":memory:")
        for number in range(1, old.pragma("user_version") + 1):
            new.execute(migrations()[number].read_text()).fetchall()
        schema = "SELECT name, sql FROM sqlite_schema WHERE name GLOB '_enso_*' ORDER BY name"
        assert new.execute(schema).fetchall() == old.execute(schema).fetchall()
