"""Migrations survive whatever the owner has put into enso.db."""

import shutil
from contextlib import closing

import apsw
import pytest

from enso.core.errors import EnsoError
from enso.store.schema import open_writer
from enso.upkeep.doctor import examine
from enso.wiring import open_env
from tests.support.harness import FIXTURES

HOMES = sorted((FIXTURES / "homes").iterdir())
THEIRS = "SELECT name, sql FROM sqlite_schema WHERE name GLOB 'my*' ORDER BY name"
KEPT = {
    "a view of a dropped table": """
        CREATE TABLE gone (x); CREATE VIEW my_view AS SELECT x FROM gone; DROP TABLE gone;
        CREATE TRIGGER my_insert INSTEAD OF INSERT ON my_view BEGIN SELECT 1; END""",
    "views of what is rebuilt and dropped": """
        CREATE VIEW "my ""sessions"" view" AS SELECT id, "text" FROM _enso_sessions;
        CREATE VIEW my_runs AS SELECT * FROM _enso_beat_runs""",
    "a broken trigger": """
        CREATE TRIGGER my_trigger AFTER INSERT ON mine BEGIN DELETE FROM gone; END""",
    "triggers that would fire": """
        CREATE TRIGGER my_veto BEFORE UPDATE ON _enso_turns BEGIN SELECT RAISE(ABORT, 'no'); END;
        CREATE TRIGGER my_wipe AFTER INSERT ON _ENSO_RUNS BEGIN DELETE FROM mine; END;
        CREATE TRIGGER my_log AFTER DELETE ON _enso_sessions BEGIN DELETE FROM mine; END;
        CREATE INDEX my_index ON _enso_sessions (id)""",
    "foreign keys": """
        CREATE TABLE my_strict (run REFERENCES _enso_beat_runs);
        INSERT INTO my_strict SELECT id FROM _enso_beat_runs;
        ALTER TABLE mine ADD COLUMN run REFERENCES _enso_beat_runs ON DELETE CASCADE;
        UPDATE mine SET run = (SELECT min(id) FROM _enso_beat_runs)""",
    "another program's functions": """
        CREATE TABLE my_checked (x COLLATE theirs CHECK (theirs(x)));
        CREATE INDEX my_index ON mine (theirs(x))""",
    "the names of a migration's aliases": "CREATE TABLE renamed (x); CREATE TABLE run (x)",
}


def old_database(path, home, sql):
    shutil.copy(home / "enso.db", path)
    with closing(apsw.Connection(str(path))) as db:
        db.create_collation("theirs", lambda a, b: 0)
        db.create_scalar_function("theirs", lambda x: 1, deterministic=True)
        db.execute(f"CREATE TABLE mine AS SELECT 'precious' AS x; {sql}")
        return db.execute(THEIRS).fetchall()


def ensos_part(db):
    schema = db.execute("SELECT type, name, sql FROM sqlite_schema WHERE name GLOB '_enso_*'")
    return {
        name: (sql, kind == "table" and db.execute(f"SELECT * FROM {name}").fetchall())
        for kind, name, sql in schema.fetchall()
    }


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    """What the migrations make of each released home by itself."""
    made = {}
    for home in HOMES:
        path = tmp_path_factory.mktemp("plain") / "enso.db"
        old_database(path, home, "")
        with closing(open_writer(path)) as db:
            assert db.execute("PRAGMA foreign_key_check").fetchall() == []
            made[home] = ensos_part(db)
    return made


async def database_findings(enso, **options):
    found = await examine(open_env(enso.home, "command"), **options)
    return [each for each in found if each.area == "database" and each.level != "ok"]


@pytest.mark.parametrize("home", HOMES[:2], ids=lambda path: path.name)
@pytest.mark.parametrize("case", KEPT)
def test_the_owners_objects_and_the_migrations_leave_each_other_alone(tmp_path, plain, home, case):
    theirs = old_database(tmp_path / "enso.db", home, KEPT[case])
    with closing(open_writer(tmp_path / "enso.db")) as db:
        assert ensos_part(db) == plain[home]
        assert db.execute(THEIRS).fetchall() == theirs
        assert db.execute("SELECT x FROM mine").fetchall() == [("precious",)]
        assert db.pragma("foreign_keys") and not db.pragma("writable_schema")


async def test_what_no_longer_fits_is_set_aside_and_the_doctor_says_where(enso, plain):
    unfit = """
        CREATE TRIGGER my_orphan AFTER INSERT ON _enso_beat_runs BEGIN SELECT 1; END;
        CREATE TRIGGER my_stale AFTER UPDATE OF cursor ON _enso_jobs BEGIN SELECT new.alert; END;
        CREATE INDEX my_index ON _enso_jobs (alert);
        CREATE VIEW _enso_grants AS SELECT 1;
        CREATE INDEX _enso_buttons ON mine (x);
        CREATE TABLE _Enso_Notices AS SELECT 'my notice' AS x;
        CREATE VIEW my_notices AS SELECT x FROM _enso_notices;
        CREATE TABLE _enso_sessions_by_folder (x)
    """
    old_database(enso.home.db, HOMES[0], unfit)
    with closing(open_writer(enso.home.db)) as db:
        assert ensos_part(db) == plain[HOMES[0]]
    assert enso.sql("SELECT x FROM my_notices") == [("my notice",)]
    aside = dict(enso.sql("SELECT name, sql FROM enso_set_aside"))
    assert len(aside) == 7
    assert all(sql in unfit for name, sql in aside.items() if name != "_Enso_Notices")
    [warning] = await database_findings(enso)
    assert warning.level == "warning" and "enso_set_aside" in warning.fix
    async with enso.offline():
        await enso.call("tables.exec", sql="DROP TABLE enso_set_aside")
    assert await database_findings(enso) == []


@pytest.mark.parametrize("quick", [True, False])
async def test_the_doctor_finds_a_database_that_cannot_be_migrated(enso, quick):
    old_database(enso.home.db, HOMES[1], "")
    assert await database_findings(enso, quick=quick) == []
    enso.sql("ALTER TABLE _enso_runs ADD COLUMN revision")
    [error] = await database_findings(enso, quick=quick)
    assert error.level == "error" and "duplicate column name: revision" in error.message
    with pytest.raises(EnsoError, match="duplicate column name: revision"):
        open_writer(enso.home.db)
    assert enso.sql("PRAGMA user_version") == [(9,)]


@pytest.mark.parametrize(
    "harm",
    [
        "DROP TABLE _enso_turns",
        "CREATE TRIGGER mine AFTER INSERT ON _enso_turns BEGIN DELETE FROM gone; END",
    ],
)
async def test_the_doctor_finds_a_table_that_enso_cannot_write_to(enso, harm):
    open_writer(enso.home.db).close()
    enso.sql(harm)
    [error] = await database_findings(enso, quick=True)
    assert error.level == "error" and "_enso_turns" in error.message


@pytest.mark.parametrize("case", KEPT)
async def test_the_owners_objects_are_not_taken_for_damage(enso, tmp_path, case):
    old_database(enso.home.db, HOMES[1], KEPT[case])
    async with enso.offline():
        await enso.call("upkeep.backup.create", file=str(tmp_path / "b.tgz"))
    assert await database_findings(enso) == []
