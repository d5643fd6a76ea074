import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.core.errors import EnsoError
from enso.tables.script import statements

FOREVER = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i FROM n"
PRIVATE = """
    CREATE TABLE _enso_diary (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT);
    CREATE INDEX diary_by_text ON _enso_diary (text);
    CREATE VIRTUAL TABLE _enso_words USING fts5(text);
    INSERT INTO _enso_diary (text) VALUES ('private');
    INSERT INTO _enso_words VALUES ('private');
    CREATE TABLE mine (id INTEGER PRIMARY KEY, text TEXT);
    INSERT INTO mine VALUES (7, 'private');
    CREATE VIEW made_outside AS SELECT * FROM _enso_diary;
    CREATE VIEW joined_outside AS SELECT mine.id FROM mine JOIN _enso_diary USING (text);
    CREATE TABLE wired (x);
    CREATE TRIGGER wire AFTER INSERT ON wired BEGIN DELETE FROM _enso_diary; END;
    ANALYZE;
"""
OUT_OF_BOUNDS = [
    "SELECT * FROM _enso_diary",
    "SELECT count(*) FROM main.'_ENSO_Diary'",
    "SELECT (SELECT text FROM [_enso_diary])",
    "SELECT mine.id FROM mine JOIN _enso_diary USING (text)",
    "SELECT mine.id FROM mine NATURAL JOIN _enso_diary",
    "SELECT mine.id FROM mine JOIN _enso_words USING (text)",
    "SELECT mine.id FROM mine JOIN _enso_words('private') USING (text)",
    "SELECT * FROM made_outside",
    "SELECT * FROM joined_outside",
    "SELECT rowid FROM _enso_words('private')",
    "SELECT * FROM _enso_words_content",
    "SELECT * FROM _enso_words_data",
    "SELECT * FROM sqlite_stat1",
    "SELECT * FROM sqlite_stat4",
    "SELECT * FROM sqlite_sequence",
    "SELECT * FROM dbstat",
    "SELECT * FROM pragma_table_info('_enso_diary')",
    "EXPLAIN SELECT * FROM _enso_diary",
    "INSERT INTO mine SELECT * FROM _enso_diary",
    "INSERT INTO wired VALUES (1)",
    "INSERT INTO _enso_words (_enso_words) VALUES ('rebuild')",
    "UPDATE _enso_diary SET text = ''",
    "UPDATE sqlite_sequence SET seq = 0",
    "UPDATE sqlite_schema SET sql = ''",
    "DELETE FROM _enso_diary",
    "DELETE FROM _enso_tables",
    "DROP TABLE _enso_diary",
    "DROP TABLE _enso_words",
    "DROP TABLE _enso_words_idx",
    "DROP TABLE sqlite_stat1",
    "DROP INDEX diary_by_text",
    "ALTER TABLE _enso_diary RENAME TO taken",
    "ALTER TABLE _enso_diary ADD COLUMN x",
    "ALTER TABLE _enso_diary DROP COLUMN text",
    "ALTER TABLE mine RENAME TO _enso_mine",
    "ALTER TABLE mine RENAME TO json_each",
    "ALTER TABLE mine ADD COLUMN entry REFERENCES _enso_diary",
    "CREATE TABLE _Enso_new (x)",
    "CREATE TABLE copy AS SELECT * FROM _enso_diary",
    "CREATE TABLE pin (entry REFERENCES _enso_diary)",
    "CREATE TABLE json_each (value)",
    "CREATE INDEX _enso_index ON mine (text)",
    "CREATE UNIQUE INDEX once ON _enso_diary (text)",
    "CREATE VIEW window AS SELECT * FROM _enso_diary",
    "CREATE TRIGGER spy AFTER INSERT ON _enso_diary BEGIN SELECT 1; END",
    "CREATE TRIGGER later AFTER INSERT ON mine BEGIN DELETE FROM _enso_diary; END",
    "CREATE TEMP TABLE scratch (x)",
    "CREATE TABLE temp.scratch (x)",
    "CREATE TEMP VIEW scratch AS SELECT 1",
    "CREATE TEMP TRIGGER scratch AFTER INSERT ON mine BEGIN SELECT 1; END",
    "CREATE TRIGGER temp.scratch AFTER INSERT ON mine BEGIN SELECT 1; END",
    "CREATE VIRTUAL TABLE _enso USING fts5(x)",
    "CREATE VIRTUAL TABLE terms USING fts5vocab(_enso_words, row)",
    "CREATE VIRTUAL TABLE mirror USING fts5(text, content='_enso_diary')",
    "CREATE VIRTUAL TABLE f USING fts5(x); ALTER TABLE f RENAME TO _enso",
    "PRAGMA writable_schema = ON",
    "PRAGMA user_version = 99",
    "PRAGMA foreign_keys = OFF",
    "PRAGMA page_size = 512",
    "PRAGMA quick_check(5)",
    "ATTACH ':memory:' AS other",
    "COMMIT",
    "ROLLBACK",
    "SAVEPOINT s",
    "VACUUM",
    "REINDEX",
    "ANALYZE",
]


async def test_a_table_is_created_found_filled_and_read(enso):
    async with enso.offline():
        sql = "CREATE TABLE Weights (day TEXT PRIMARY KEY, kg REAL NOT NULL DEFAULT 0)"
        await enso.call("tables.register", name="weights", description="Daily, in kg", sql=sql)
        note = "it's; -- about _enso_turns"
        done = await enso.call(
            "tables.exec", sql="INSERT INTO weights VALUES (?, ?) RETURNING kg", params=[note, 80]
        )
        assert (done["changes"], done["rows"]) == (1, [[80.0]])
        await enso.call("tables.exec", sql="INSERT INTO weights VALUES ('_enso_turns', 1e999);")
        found = await enso.call("tables.query", sql="SELECT *, x'00ff' AS b FROM weights")
        assert found["columns"] == ["day", "kg", "b"]
        assert found["rows"] == [[note, 80.0, "x'00ff'"], ["_enso_turns", "inf", "x'00ff'"]]

        enso.sql("ALTER TABLE weights ADD COLUMN mood TEXT")
        schema = await enso.call("tables.schema", name="WEIGHTS")
        assert [column["name"] for column in schema["columns"]] == ["day", "kg", "mood"]
        assert schema["table"]["description"] == "Daily, in kg"


async def test_no_route_reaches_ensos_own_tables(enso):
    async with enso.offline() as env:
        enso.sql(PRIVATE)
        # Used once by Enso itself, so that its prepared statements are cached on the connection.
        await env.db.write(lambda db: db.execute("SELECT * FROM _enso_words('private')").fetchall())
        state = "SELECT *, (SELECT text FROM _enso_diary) FROM sqlite_schema"
        before, allowed = enso.sql(state), []
        for sql in OUT_OF_BOUNDS:
            for operation in ("tables.exec", "tables.query"):
                try:
                    allowed.append((operation, sql, await enso.call(operation, sql=sql)))
                except EnsoError as error:
                    assert "bug" not in str(error) and "syntax" not in str(error), sql
        assert allowed == []
        assert enso.sql(state) == before
        temporary = "SELECT * FROM sqlite_temp_schema"
        assert await env.db.write(lambda db: db.execute(temporary).fetchall()) == []
        with pytest.raises(EnsoError, match="reserved"):
            await enso.call("tables.register", name="_enso_diary", description="Mine now")
        await enso.call("tables.exec", sql="CREATE TABLE a (x); ALTER TABLE a RENAME TO b")


async def test_everyday_sql_is_allowed(enso):
    script = """
        CREATE TABLE a (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, tags TEXT) STRICT;
        CREATE TABLE log (what);  -- a comment; with a semicolon
        CREATE INDEX by_tags ON a (tags);
        CREATE TRIGGER t AFTER INSERT ON a BEGIN INSERT INTO log VALUES (new.name); SELECT 1; END;
        CREATE VIEW v AS SELECT value FROM a, json_each(a.tags);
        CREATE VIRTUAL TABLE f USING fts5(body);
        CREATE VIRTUAL TABLE r USING rtree(id, low, high);
        INSERT INTO a (name, tags) VALUES ('x', '["red"]');
        INSERT INTO f VALUES ('hello world');
        ALTER TABLE a ADD COLUMN n INTEGER CHECK (n > 0);
        ALTER TABLE a RENAME COLUMN n TO m;
        ALTER TABLE a DROP COLUMN m;
        ALTER TABLE a RENAME TO b;
        CREATE TABLE c AS SELECT * FROM b;
        DROP INDEX by_tags; DROP TABLE r; DROP TABLE c
    """
    async with enso.offline():
        enso.sql("ANALYZE")
        done = await enso.call("tables.exec", sql=script)
        assert (done["statements"], done["changes"]) == (17, 2)
        everything = "SELECT value, what, (SELECT body FROM f('hello')) FROM v, log"
        found = await enso.call("tables.query", sql=everything)
        assert found["rows"] == [["red", "x", "hello world"]]
        assert len((await enso.call("tables.query", sql="PRAGMA table_info(b)"))["rows"]) == 3
        names = [table["name"] for table in await enso.call("tables.list", all=True)]
        assert names == ["b", "f", "log", "v"]
        await enso.call(
            "tables.exec", sql="DROP VIEW v; DROP TRIGGER t; DROP TABLE b; DROP TABLE f"
        )


@pytest.mark.parametrize(
    ("operation", "args", "message"),
    [
        ("query", {"sql": "DELETE FROM t"}, "read-only"),
        ("query", {"sql": "SELECT 1; SELECT 2"}, "one statement"),
        ("query", {"sql": f"SELECT max(i) FROM ({FOREVER})", "timeout": 0.05}, "deadline"),
        ("query", {"sql": "SELECT zeroblob(1e9)"}, "over the limit"),
        ("query", {"sql": "SELECT :a", "params": {}}, "'a'"),
        ("query", {"sql": "SELECT ?", "params": [10**30]}, "refused"),
        ("query", {"sql": "SELECT CAST(x'ff' AS TEXT)"}, "utf-8"),
        ("exec", {"sql": f"DELETE FROM t; INSERT INTO t {FOREVER}", "timeout": 0.05}, "deadline"),
        ("exec", {"sql": "DELETE FROM t; SELEC 1"}, "syntax error"),
        ("exec", {"sql": "INSERT INTO t VALUES (2); INSERT OR ROLLBACK INTO t VALUES (1)"}, "UNIQ"),
        ("exec", {"sql": "DELETE FROM t; INSERT INTO child VALUES (5)"}, "FOREIGN KEY"),
        ("exec", {"sql": "-- nothing"}, "no SQL"),
        ("register", {"name": "x", "description": "d", "sql": "DELETE FROM t"}, "no table"),
    ],
)
async def test_a_failure_is_explained_and_changes_nothing(enso, operation, args, message):
    async with enso.offline():
        enso.sql(
            "CREATE TABLE t (i PRIMARY KEY); INSERT INTO t VALUES (1);"
            "CREATE TABLE child (i REFERENCES t DEFERRABLE INITIALLY DEFERRED)"
        )
        with pytest.raises(EnsoError, match=message):
            await enso.call(f"tables.{operation}", **args)
        assert (await enso.call("tables.exec", sql="SELECT * FROM t"))["rows"] == [[1]]


async def test_an_endless_result_is_cut(enso):
    async with enso.offline():
        found = await enso.call("tables.query", sql=FOREVER, limit=3)
    assert (found["rows"], found["truncated"]) == ([[1], [2], [3]], True)


async def test_the_catalog_follows_renames_rebuilds_and_drops(enso):
    async def catalog_after(sql):
        await enso.call("tables.exec", sql=sql)
        return [(table["name"], table["kind"]) for table in await enso.call("tables.list")]

    async with enso.offline():
        for name in "az":
            sql = f"CREATE TABLE {name} (x)"
            await enso.call("tables.register", name=name, description="Things", sql=sql)
        enso.sql("DROP TABLE z")
        expected = [("b", "table"), ("z", "missing")]
        assert await catalog_after("ALTER TABLE a RENAME TO b") == expected
        rebuild = "ALTER TABLE b RENAME TO old; CREATE TABLE b (x, y); DROP TABLE old"
        assert await catalog_after(rebuild) == expected
        await enso.call("tables.unregister", name="Z")
        assert await catalog_after("DROP TABLE b") == []


@given(st.lists(st.text("a;'\"-/*[]`\n ", max_size=8), max_size=5))
def test_a_script_is_cut_only_between_statements(texts):
    script = ["SELECT '{}' /* ; ' */;".format(text.replace("'", "''")) for text in texts]
    assert list(statements("".join(script) + " -- the end;")) == script


def test_the_commands_print_for_people(enso):
    enso.serve()
    enso.cli("table", "register", "t", "-d", "Things", "--sql", "CREATE TABLE t (x)")
    script = "\ufeffINSERT INTO t VALUES ('[bold]é');\r\n"
    assert "1 row changed" in enso.cli("table", "exec", "-", input=script).stdout
    printed = enso.cli("table", "query", '-- why\nSELECT x, x, 1 AS "[/b]" FROM t').stdout
    assert printed.split() == ["x", "x:2", "[/b]", "[bold]é", "[bold]é", "1"]
    assert enso.cli("table", "schema", "t").stdout == "-- Things\nCREATE TABLE t (x);\n"
    stock = subprocess.run(["sqlite3", enso.home.db, "SELECT x FROM t"], capture_output=True)
    assert stock.stdout.decode() == "[bold]é\n"
