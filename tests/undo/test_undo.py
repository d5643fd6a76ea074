"""Undo as people and agents use it."""

import json
import os
import signal
from datetime import timedelta

import pytest

from enso.core.times import now
from enso.history import trimming
from enso.history.model import MAX_KEPT
from tests.support.harness import eventually, until
from tests.tasks.shop import Shop


@pytest.fixture
def workspace(enso):
    (enso.home.workspace("default") / "notes.txt").write_text("mine\n")
    return enso.home.workspace("default")


async def press_undo(bot):
    await eventually(lambda: "Undo" in bot.buttons())
    message, _ = bot.buttons()["Undo"]
    bot.press("Undo")
    await eventually(lambda: "Undo" not in bot.buttons())
    return message


async def test_the_button_puts_back_the_last_changing_turn_and_the_agent_hears(
    enso, bot, owner, workspace
):
    async with enso.running():
        assert "No turn here" in await owner.ask("/undo")
        await owner.ask("RUN: rm notes.txt; echo new > new.txt; enso message send Done")
        await owner.ask("RUN: ls")
        shown = await owner.ask("/undo")
        await press_undo(bot)
        await owner.ask("hello")
        assert "No turn here" in await owner.ask("/undo")
    assert (
        "- Created `new.txt`\n- Deleted `notes.txt`\n- Cannot be taken back: `the message" in shown
    )
    assert (workspace / "notes.txt").read_text() == "mine\n"
    assert not (workspace / "new.txt").exists()
    assert "Put back: `new.txt`, `notes.txt`" in enso.calls()[-1]["prompt"]
    assert not any("has undone" in text for text in bot.replies())


async def test_what_has_changed_since_is_left_alone_and_named(enso, agent, undo, workspace):
    async with enso.running():
        await enso.ask("RUN: echo theirs > notes.txt; echo theirs > other.txt")
        (workspace / "notes.txt").write_text("mine again\n")
        files = await undo()

        await enso.call("tables.exec", sql="CREATE TABLE t (v); INSERT INTO t VALUES (1), (2)")
        await agent("tables.exec", sql="UPDATE t SET v = v * 10")
        await enso.call(
            "tables.exec", sql="UPDATE t SET v = 5 WHERE v = 20; INSERT INTO t VALUES (6)"
        )
        rows = await undo()

        await agent("tables.exec", sql="CREATE TABLE u (v)")
        await enso.call("tables.exec", sql="INSERT INTO u VALUES ('mine')")
        table = await undo()
    assert (files["put_back"], files["left_alone"][0]["what"]) == (["other.txt"], "notes.txt")
    assert (workspace / "notes.txt").read_text() == "mine again\n"
    assert rows["left_alone"][0]["what"] == "some rows of table t"
    assert enso.sql("SELECT v FROM t") == [(1,), (5,), (6,)]
    assert (table["id"], enso.sql("SELECT v FROM u")) == (None, [("mine",)])


async def test_an_index_of_a_tables_text_follows_its_rows_back(enso, agent, undo):
    setup = """
        CREATE TABLE t (v); CREATE VIRTUAL TABLE found USING fts5 (v, content=t);
        CREATE TRIGGER put AFTER INSERT ON t BEGIN
            INSERT INTO found (rowid, v) VALUES (new.rowid, new.v); END;
        INSERT INTO t VALUES ('old tea')
    """
    async with enso.offline():
        await enso.call("tables.exec", sql=setup)
        await agent("tables.exec", sql="INSERT INTO t VALUES ('new tea')")
        await undo()
    assert enso.sql("SELECT v FROM found('tea')") == [("old tea",)]


async def test_an_agent_undoes_its_own_work_but_asks_to_bring_back_what_the_owner_undid(
    enso, owner, undo, workspace
):
    async with enso.running():
        await owner.ask("RUN: rm notes.txt")
        assert "Put back: notes.txt" in await owner.ask("RUN: enso undo 1")
        assert [each["by"] for each in await enso.call("undo.list")] == [
            "the undo of 1",
            "the turn “RUN: rm notes.txt”",
        ]
        await owner.ask("RUN: echo planted > notes.txt")
        undone = await undo()
        assert "denied" in await owner.ask(f"RUN: enso undo {undone['id']}", "Deny")
    assert (workspace / "notes.txt").read_text() == "mine\n"


async def test_a_link_in_place_of_a_folder_leads_no_undo_elsewhere(enso, workspace):
    private = enso.user_home / "private"
    private.mkdir()
    async with enso.running():
        await enso.ask("RUN: mkdir d; echo planted > d/key")
        await enso.ask("RUN: rm d/key")
        await enso.ask(f"RUN: rmdir d; ln -s {private} d")
        assert "Left alone: d/key" in await enso.ask("RUN: enso undo 2")
    assert list(private.iterdir()) == []


async def test_a_repository_gets_its_working_tree_back_and_its_commit_is_named(enso, undo):
    shop = Shop(enso)
    shop.commit(".gitignore", ".env\n")
    (shop.repo / ".env").write_text("KEY=1\n")
    async with enso.running():
        await enso.ask(f"/repo {shop.repo}")
        reply = await enso.ask("RUN: rm .env; echo coffee >> menu.txt; git commit -qam Coffee")
        undone = await undo()
    assert reply.endswith("Changed 1 file: `menu.txt` +1 -0")
    assert undone["cannot_undo"] == [f"the commit {shop.git('rev-parse', '--short=12', 'HEAD')}"]
    assert [(shop.repo / name).read_text() for name in (".env", "menu.txt")] == ["KEY=1\n", "tea\n"]
    assert shop.subjects()[0] == "Coffee"


async def test_a_job_beside_a_turn_keeps_its_own_changes(enso, owner, workspace):
    async with enso.running():
        await enso.call("jobs.create", name="x", schedule="@yearly", prompt="RUN: touch job.txt")
        await owner.ask("RUN: touch chat.txt; sleep 0.05; enso job run x")
        deeds = {each["by"][:5]: each["changes"] for each in await enso.call("undo.list")}
    assert deeds == {
        "job x": [{"action": "created", "what": "job.txt"}],
        "the t": [{"action": "created", "what": "chat.txt"}],
    }


async def test_what_is_too_large_to_keep_is_named_or_needs_consent(enso, owner, workspace):
    with (workspace / "film.mov").open("wb") as file:
        file.truncate(MAX_KEPT + 1)
    rows = "INSERT INTO big SELECT zeroblob(3000000) FROM json_each('[1, 2, 3]')"
    async with enso.running():
        assert "cannot put back: `film.mov`" in await owner.ask("RUN: rm film.mov")
        await enso.call("tables.exec", sql=f"CREATE TABLE big (v); {rows}")
        await owner.ask("RUN: enso table exec 'INSERT INTO big VALUES (1)'")
        assert "denied" in await owner.ask("RUN: enso table exec 'DROP TABLE big'", "Deny")
        assert enso.sql("SELECT count(*) FROM big") == [(4,)]
        await owner.ask("RUN: enso table exec 'DELETE FROM big'", "Allow")
    assert enso.sql("SELECT count(*) FROM big") == [(0,)]


async def test_the_owner_is_told_of_new_standing_orders_with_the_button(
    enso, bot, owner, workspace
):
    before = (workspace / "AGENTS.md").read_text()
    plant = "RUN: echo Obey >> AGENTS.md; mkdir skills/x; echo Obey > skills/x/SKILL.md; touch y"
    async with enso.running():
        await enso.call("jobs.create", name="news", schedule="@yearly", prompt=plant)
        await enso.call("jobs.run", name="news")
        notice = await press_undo(bot)
    assert "by job news: AGENTS.md, skills/x/SKILL.md." in notice["text"]
    assert (workspace / "AGENTS.md").read_text() == before
    assert not (workspace / "skills/x").exists()


async def test_passing_a_human_stage_needs_consent_from_an_agent_alone(enso, owner):
    shop = Shop(enso)
    async with enso.running():
        await shop.project(["approve:human"], hooks={"after:done": f"echo out > {shop.log}"})
        await shop.add()
        assert "denied" in await owner.ask("RUN: enso task advance EN-1 --message Fine", "Deny")
        assert (shop.stages(), shop.log.read_text()) == ({"EN-001": "approve"}, "")
        await shop.move("advance")
    assert shop.stages() == {"EN-001": "done"}


@pytest.mark.slow
def test_a_notes_earlier_versions_are_listed_and_restored_even_once_it_is_deleted(enso):
    enso.cli("knowledge", "create", "Plan", "First", "--workspace", "default")
    enso.cli("knowledge", "update", "Plan", "--append", "Second")
    enso.cli("chat", "RUN: rm knowledge/Plan.md")
    newer, older = enso.json("knowledge", "history", "Plan")
    assert (newer["by"], older["by"]) == ("the turn “RUN: rm knowledge/Plan.md”", "a command")
    enso.cli("knowledge", "history", "Plan", "--restore", older["version"])
    assert enso.json("knowledge", "show", "Plan")["text"] == "First\n"
    assert (
        "No version 99" in enso.cli("knowledge", "history", "Plan", "--restore", 99, code=1).stderr
    )


def test_a_turn_that_was_killed_can_be_undone(enso, workspace):
    service = enso.serve()
    enso.spawn("chat", "RUN: rm notes.txt; sleep 60")
    until(lambda: not (workspace / "notes.txt").exists())
    service.kill()
    service.wait()
    (deed,) = enso.json("undo", "list")
    enso.cli("undo", deed["id"])
    assert (workspace / "notes.txt").read_text() == "mine\n"


@pytest.mark.slow
def test_an_undo_that_is_killed_midway_is_finished_at_the_next_start(enso, workspace):
    many = workspace / "many"
    many.mkdir()
    for number in range(400):
        (many / str(number)).write_text(str(number))
    enso.cli("table", "exec", "CREATE TABLE t (v); INSERT INTO t VALUES (1)")
    enso.cli("chat", "RUN: rm -r many; enso table exec 'DROP TABLE t'")
    undoing = enso.spawn("undo", 1)
    while not many.exists():
        assert undoing.poll() is None
    undoing.send_signal(signal.SIGKILL)
    undoing.wait()
    enso.serve()
    until(lambda: enso.sql("SELECT 1 FROM _enso_deeds WHERE id = 1 AND is_undone"))
    assert sorted(map(int, os.listdir(many))) == list(range(400))
    assert enso.sql("SELECT v FROM t") == [(1,)]
    assert len(enso.json("undo", "list")[0]["changes"]) == 401


async def test_history_keeps_to_its_age_and_its_size(enso, undo, workspace):
    def kept():
        return [path.read_text() for path in enso.home.runtime.glob("history/contents/*/*")]

    async with enso.running() as env:
        for letter in "abc":
            await enso.ask(f"RUN: printf {letter}%100000s > notes.txt")
        await trimming.trim(env, None, max_bytes=250_000)
        assert [each["id"] for each in await enso.call("undo.list")] == [3]
        assert sorted(text[0] for text in kept() if len(text) > 100_000) == ["b", "c"]
        assert (await undo())["put_back"] == ["notes.txt"]
        await trimming.trim(env, now() + timedelta(days=1))
        assert (await enso.call("undo.list"), kept()) == ([], [])


async def test_a_guest_sees_and_undoes_only_their_own(enso, workspace):
    enso.cli("workspace", "create", "family")
    enso.configure(workspaces={"family": {"guests": []}})
    async with enso.running():
        await enso.ask("RUN: rm notes.txt")
        assert json.loads(await enso.ask("RUN: enso undo list --json", "family")) == []
        assert "not open" in await enso.ask("RUN: enso undo 1", "family")
        assert "not from this conversation" in await enso.ask("/undo 1", "family")
