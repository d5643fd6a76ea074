"""Any sequence of an agent's changes, undone in reverse, leaves the home as it was."""

import os
import random
import stat
from contextlib import suppress

import pytest

from enso.core.errors import EnsoError

PATHS = ["a", "b", "a/c", "a/d", "b/c/e", "knowledge/Own.md", "'x y'", "$(printf 'caf\\351')"]
SHELL = [
    "mkdir -p $(dirname {0}); echo {n} >> {0}",
    "rm -rf {0}; echo {n} > {0}",
    "rm -rf {0}; mkdir -p {0}",
    "rm -rf {0}",
    "mv {0} {1}",
    "ln -s {1} {0}",
    "[ -L {0} ] || chmod 750 {0}",
]
TABLES = ["plain", "keyed", "child", "words"]
SETUP = """
    CREATE TABLE plain (id INTEGER PRIMARY KEY, v UNIQUE, kind AS (typeof(v)));
    CREATE TABLE keyed (id TEXT PRIMARY KEY, v) WITHOUT ROWID;
    CREATE TABLE child (id REFERENCES plain ON DELETE CASCADE, v);
    CREATE VIRTUAL TABLE words USING fts5 (id, v);
    CREATE TRIGGER copied AFTER INSERT ON plain BEGIN INSERT INTO child VALUES (new.id, 0); END;
    INSERT INTO plain (v) VALUES (x'00ff'), (1.5), ('é'); INSERT INTO keyed VALUES ('k', NULL);
"""
SQL = [
    "REPLACE INTO {0} (id, v) VALUES ({small}, {n})",
    "UPDATE {0} SET v = hex(v) || {n}",
    "UPDATE plain SET id = id + {n} WHERE id NOT IN (SELECT id FROM child)",
    "DELETE FROM {0}",
    "DELETE FROM {0} WHERE id = {small}",
    "DROP TABLE {0}",
    "DROP TABLE IF EXISTS {0}; CREATE TABLE {0} (id, v)",
    "ALTER TABLE {0} ADD COLUMN c{n} DEFAULT 7",
    "ALTER TABLE {0} RENAME TO t{n}",
    "CREATE INDEX i{n} ON {0} (v)",
    "CREATE VIEW w{n} AS SELECT 1",
]


async def change_something(enso, agent, chance):
    n = chance.randrange(10, 10_000)
    name = chance.choice(["one", "two"])
    note = chance.choice(["One", "Deep/Two"])
    beat = f"HB-00{chance.randint(1, 3)}"
    task = f"EN-00{chance.randint(1, 3)}"
    table = chance.choice(TABLES)
    script = "; ".join(chance.choice(SHELL).format(*chance.sample(PATHS, 2), n=n) for _ in range(3))
    sql = chance.choice(SQL).format(table, n=n, small=chance.randint(1, 4))
    revision = enso.sql("SELECT revision FROM _enso_summaries WHERE name = ?", name)
    memory = {"id": name, "expected_revision": revision[0][0] if revision else 0}
    fact = {"topic": "t", "summary": f"fact {n}", "source_messages": [1], "pinned": n % 2 == 0}
    calls = [
        *[("tables.exec", {"sql": sql})] * 5,
        ("tables.register", {"name": table, "description": f"About {n}"}),
        ("tables.unregister", {"name": table}),
        ("knowledge.create", {"path": note, "text": "See [[One]]."}),
        ("knowledge.update", {"ref": note, "text": str(n), "append": True}),
        ("knowledge.move", {"source": note, "destination": f"Moved/{n}"}),
        ("jobs.create", {"name": name, "schedule": "@yearly", "prompt": "p"}),
        ("jobs.update", {"name": name, "prompt": str(n)}),
        ("jobs.delete", {"name": name}),
        ("beats.remind", {"text": str(n), "at": "2040-01-01T09:00"}),
        ("beats.update", {"ref": beat, "changes": {"at": f"2041-01-0{n % 9 + 1}T09:00"}}),
        (chance.choice(["beats.pause", "beats.cancel"]), {"ref": beat, "message": "So."}),
        ("tasks.add", {"project": "EN", "title": str(n)}),
        ("tasks.edit", {"ref": task, "title": str(n), "priority": n}),
        ("tasks.move", {"ref": task, "verb": chance.choice(["block", "drop"]), "message": "So."}),
        ("memory.notes.save", memory | fact),
        ("memory.notes.forget", memory),
    ]
    if chance.random() < 0.2:
        await enso.ask(f"RUN: exec 2>/dev/null; {script}")
    else:
        operation, args = chance.choice(calls)
        with suppress(EnsoError):
            await agent(operation, **args)


def files_of(home):
    found = {}
    for folder in (home.workspaces, home.knowledge, home.jobs):
        for parent, folders, files in os.walk(folder):
            for path in (os.path.join(parent, name) for name in folders + files):
                mode = os.lstat(path).st_mode
                found[path] = (mode, os.readlink(path) if stat.S_ISLNK(mode) else None)
                if stat.S_ISREG(mode):
                    with open(path, "rb") as file:
                        found[path] = (mode, file.read())
    return found


async def state_of(enso):
    theirs = "tbl_name NOT GLOB '_enso_*' AND tbl_name NOT GLOB 'sqlite_*'"
    tables = [each for each in await enso.call("tables.list", all=True) if each["kind"] == "table"]
    beats = "SELECT ref, state, title, at, next_at FROM _enso_beats WHERE closed_at IS NULL"
    tasks = "SELECT ref, title, stage, priority, block FROM _enso_tasks WHERE stage <> 'cancelled'"
    return {
        "files": files_of(enso.home),
        "schema": sorted(enso.sql(f"SELECT name, sql FROM sqlite_schema WHERE {theirs}")),
        "tables": tables,
        "rows": [enso.sql(f"SELECT * FROM {each['name']}") for each in tables],
        "grants": [(each["scope"], each["rule"]) for each in await enso.call("authority.list")],
        "beats": enso.sql(beats),
        "tasks": enso.sql(tasks),
        "notes": enso.sql("SELECT name, summary, pinned FROM _enso_summaries WHERE name NOTNULL"),
        "found": len((await enso.call("memory.search", query="fact", kind="notes"))["items"]),
    }


@pytest.mark.parametrize("seed", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (0, 2))])
async def test_undoing_in_reverse_restores_each_earlier_state_and_can_be_undone(enso, agent, seed):
    chance = random.Random(seed)
    project = {"name": "Shop", "workspace": "default", "stages": ["look:human"]}
    enso.configure(projects={"EN": project})
    async with enso.running():
        await enso.ask("RUN: mkdir a; echo old > a/c; echo old > b")
        await enso.call("tables.exec", sql=SETUP)
        await enso.call("jobs.create", name="one", schedule="@yearly", prompt="Mine")
        await enso.call("authority.add", rule="web", job="one")
        await enso.call("beats.remind", text="Mine", at="2040-01-01T09:00", to="terminal:default")
        await enso.call("tasks.add", project="EN", title="Mine")
        before = {}
        for _ in range(70):
            state = await state_of(enso)
            await change_something(enso, agent, chance)
            before.setdefault((await enso.call("undo.list", limit=1))[0]["id"], state)
        last = await state_of(enso)
        before.pop(1, None)
        assert len(before) > 20

        undos = []
        for id in reversed(before):
            undos.append(await enso.call("undo.put_back", id=id))
            assert undos[-1]["left_alone"] == []
            assert await state_of(enso) == before[id]
        for undone in reversed(undos):
            if undone["id"]:
                await enso.call("undo.put_back", id=undone["id"])
        assert await state_of(enso) == last
