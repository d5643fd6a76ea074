import subprocess
from contextlib import suppress
from datetime import UTC, datetime

import apsw
import pytest
import trio
import trio.testing
from attrs import frozen

from actors import running
from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.store import after_commit, fetch_one
from enso.store.database import Database
from enso.store.marks import get_mark, set_mark
from tests.support.harness import eventually


async def test_a_failed_write_changes_nothing_and_its_neighbours_commit(enso):
    def fail(db):
        set_mark(db, "lost", "1")
        raise EnsoError("No.")

    async with enso.offline() as env:
        await env.db.write(set_mark, "before", "1")
        with pytest.raises(EnsoError):
            await env.db.write(fail)
        await env.db.write(set_mark, "after", "1")
    assert enso.sql("SELECT name FROM _enso_marks") == [("after",), ("before",)]


async def test_the_writer_waits_out_a_foreign_lock_and_says_so(enso):
    async with enso.offline() as env, trio.open_nursery() as nursery:
        other = apsw.Connection(str(enso.home.db))
        other.execute("BEGIN IMMEDIATE")
        nursery.start_soon(env.db.write, set_mark, "patient", "1")
        await eventually(lambda: env.db.trouble)
        assert await env.db.read(get_mark, "patient") is None
        other.close()
    assert enso.sql("SELECT value FROM _enso_marks") == [("1",)]


async def test_a_reader_cannot_write(enso):
    async with enso.offline() as env:
        with pytest.raises(EnsoError, match="readonly"):
            await env.db.read(set_mark, "a", "1")


async def test_model_values_survive_the_round_trip(enso):
    @frozen
    class Row:
        at: datetime
        place: Place
        tags: list[str]
        flag: bool
        gone: datetime | None

    row = Row(
        datetime(2026, 3, 8, 1, 2, 3, 4000, UTC), Place("slack", "C1", "1.10"), ["a"], True, None
    )
    sql = "SELECT ? AS at, ? AS place, ? AS tags, ? AS flag, ? AS gone, 1 AS spare"
    async with enso.offline(inline=True) as env:
        values = (row.at, row.place, row.tags, row.flag, row.gone)
        assert await env.db.read(fetch_one, Row, sql, values) == row


def test_a_newer_schema_is_refused_untouched(enso):
    enso.sql("PRAGMA user_version = 9999")
    before = enso.home.db.read_bytes()
    assert "schema version 9999" in enso.cli("serve", code=1).stderr
    assert enso.home.db.read_bytes() == before


@pytest.mark.slow
async def test_the_systems_own_sqlite_reads_the_whole_file(enso):
    async with enso.running():
        await enso.ask("hello")
    check = ["sqlite3", "-bail", enso.home.db, ".dump", "PRAGMA integrity_check"]
    assert subprocess.run(check, capture_output=True, check=True).stdout.endswith(b"\nok\n")


async def test_a_write_that_has_been_taken_is_answered_though_the_writer_crashes(tmp_path):
    db = Database(tmp_path / "enso.db")
    writer = db.node()

    async def fault():
        raise RuntimeError("injected")

    async with running(writer):
        for crash in (1, 2, 3):
            writer._ctx.spawn(fault)
            await db.write(set_mark, f"kept {crash}", "1")
            await eventually(lambda: (writer.restarts, writer.state) == (crash, "running"))  # noqa: B023
            assert await db.read(get_mark, f"kept {crash}") == "1"


async def test_a_wake_up_is_sent_after_its_commit_and_never_after_a_rollback(enso):
    def add(db, name):
        db.execute("INSERT INTO _enso_marks VALUES (?, '')", (name,))
        after_commit(name)
        if name == "rolled back":
            raise EnsoError("No.")

    seen = []
    async with enso.offline() as env:
        env.wakeups.on(str, lambda name: seen.append((name, enso.sql("SELECT * FROM _enso_marks"))))
        with pytest.raises(EnsoError):
            await env.db.write(add, "rolled back")
        await env.db.write(add, "kept")
    assert seen == [("kept", [("kept", "")])]


async def test_waiting_writes_share_a_commit_and_one_that_fails_is_undone_alone(enso):
    def add(db, name):
        set_mark(db, name, "")
        after_commit(name)
        if name == "b":
            raise EnsoError("No.")
        return enso.sql("SELECT name FROM _enso_marks")

    committed, woken = {}, []

    async def write(name):
        with suppress(EnsoError):
            committed[name] = await env.db.write(add, name)

    async with enso.offline() as env, trio.open_nursery() as nursery:
        env.wakeups.on(str, woken.append)
        other = apsw.Connection(str(enso.home.db))
        other.execute("BEGIN IMMEDIATE")
        nursery.start_soon(write, "first")
        await eventually(lambda: env.db.trouble)
        for name in "abc":
            nursery.start_soon(write, name)
        await trio.testing.wait_all_tasks_blocked()
        other.close()
    assert committed == {"first": [], "a": [("first",)], "c": [("first",)]}
    assert sorted(woken) == ["a", "c", "first"]
    assert enso.sql("SELECT name FROM _enso_marks") == [("a",), ("c",), ("first",)]


async def test_a_glance_sees_the_last_commit_and_cannot_write(enso):
    async with enso.offline() as env:
        for value in ("1", "2", "3"):
            await env.db.write(set_mark, "a", value)
            assert await env.db.glance(get_mark, "a") == value
        with pytest.raises(EnsoError, match="readonly"):
            await env.db.glance(set_mark, "a", "4")
