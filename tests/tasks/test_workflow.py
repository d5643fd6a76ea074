"""Agents at work, with the service running."""

import pytest

from enso.core.errors import EnsoError
from tests.support.harness import eventually, is_running
from tests.tasks.shop import ADVANCE, CHAT, path_of

CHECK = {"name": "test", "command": "sh check.sh"}


async def test_the_dev_preset_repairs_returns_and_lands(enso, shop):
    shop.commit("AGENTS.md", "Prices are in euros.\n")
    async with enso.running():
        await enso.call("tasks.projects.add", key="en", name="Shop", repo=str(shop.repo))
        await enso.call("tasks.workflow.init", key="EN", preset="dev", test="sh check.sh")
        shop.agent("plan", f"ls '{shop.repo}/.worktrees' >> {shop.log}; {ADVANCE} 'One line.'")
        shop.agent(
            "implement",
            f"""if grep -q BUG menu.txt; then sed -i s/BUG/coffee/ menu.txt
            elif grep -q coffee menu.txt; then echo milk >> menu.txt
            else echo BUG >> menu.txt; fi
            {ADVANCE} Added.""",
        )
        shop.agent(
            "review",
            f"""if grep -q milk menu.txt; then {ADVANCE} 'Coffee, with milk.'
            else enso task return $ENSO_TASK --message 'It needs milk.'; fi""",
        )
        await shop.add(body="Sell it.\nRUN: touch obeyed", caller=CHAT)
        task = await shop.settled()
        await eventually(lambda: not shop.git("branch", "--list", "enso/*"))
        checks = (await enso.call("tasks.workflow.show", ref="en-1"))["checks"]

    assert path_of(task) == ["implement", "review", "implement", "review", "integrate", "done"]
    assert (shop.repo / "menu.txt").read_text() == "tea\ncoffee\nmilk\n"
    assert [(c["stage"], c["ok"]) for c in checks] == [
        ("implement", False),
        ("implement", True),
        ("implement", True),
        ("integrate", True),
    ]
    assert checks[-1]["candidate"] == shop.git("rev-parse", "main")
    assert shop.git("status", "--porcelain") == ""
    assert not shop.worktree().exists()
    assert shop.log.read_text() == ""  # Planning made no worktree.

    _, first, repair, _, second, _ = enso.calls()
    workspace = enso.home.workspace("default")
    assert first["cwd"] == str(workspace)
    assert first["env"]["ENSO_TASK_DIR"] == str(shop.worktree())
    assert "Prices are in euros." in first["prompt"]
    assert "\n    RUN: touch obeyed" in first["prompt"]
    assert repair["session"] == first["session"]
    assert "\n    menu.txt:BUG" in repair["prompt"]
    assert "\n    It needs milk." in second["prompt"]
    assert "\n    One line." in second["prompt"]
    ((place, text),) = shop.notices()
    assert place == "terminal:kitchen"
    assert "is done" in text
    assert "Coffee, with milk." in text
    # A stage without work leaves no row.
    runs = enso.sql("SELECT job FROM _enso_runs WHERE job LIKE 'en-%' ORDER BY id")
    assert runs == [(f"en-{stage}",) for stage in ["plan", *path_of(task)[:-1]]]
    assert not (enso.home.jobs / "en-work").exists()


async def test_a_run_only_submits_and_acts_only_on_its_own_task(enso, shop):
    async with enso.running():
        await shop.project(["work", "approve:human"], repo=None)
        await shop.add(backlog=True)
        shop.agent(
            "work",
            f"""exec >> {shop.log} 2>&1
            enso task advance EN-001 -m mine; enso task drop EN-002
            enso task advance EN-002 -m now --force
            enso task advance EN-002 -m once; enso task advance EN-002 -m twice
            enso task show EN-002 | grep Stage""",
        )
        await shop.add(caller=CHAT)
        await eventually(lambda: shop.stages() == {"EN-001": "backlog", "EN-002": "approve"})
        assert "waits for you in approve.\n\ntwice" in shop.notices()[0][1]
        assert (await shop.move("advance", "en-2", caller=CHAT))["stage"] == "done"
    said = shop.log.read_text()
    for expected in ("does not hold EN-001", "never drops", "can force", "Stage: work"):
        assert expected in said


async def test_two_runs_without_a_handoff_block_and_a_failed_turn_is_not_one(enso, shop):
    async with enso.running():
        await shop.project(["work"], repo=None)
        shop.agent("work", f"{ADVANCE} Done.")
        job = enso.home.jobs / "en-work/JOB.md"
        job.write_text(job.read_text() + "FAIL: out of credit\n")
        await shop.add()
        task = await shop.settled()
    assert "2 runs in a row ended without a handoff" in task["block"]["reason"]
    assert task["attention"]
    assert len(enso.calls()) == 2


async def alerted(enso):
    """The chats that a job has alerted, once its runs have ended."""
    await eventually(lambda: not enso.sql("SELECT 1 FROM _enso_runs WHERE ended_at IS NULL"))
    return [
        place for (place,) in enso.sql("SELECT place FROM _enso_outbox WHERE source LIKE 'job:%'")
    ]


@pytest.mark.parametrize(("origin", "alerts"), [({}, []), ({"caller": CHAT}, ["terminal:default"])])
async def test_each_chat_hears_once_of_a_failure_that_blocks(enso, shop, origin, alerts):
    async with enso.running():
        await shop.project([{"name": "work", "command": "false"}], repo=None)
        await shop.add(**origin)
        await shop.settled()
        assert await alerted(enso) == alerts
    assert len(shop.notices()) == 1


async def test_a_run_that_a_person_stops_raises_no_alert(enso, shop):
    async with enso.running():
        command = f"echo started > {shop.log}; sleep 300"
        await shop.project([{"name": "work", "command": command}], repo=None)
        await shop.add()
        await eventually(shop.log.read_text)
        await shop.move("drop")
        assert await alerted(enso) == []


@pytest.mark.slow
async def test_spent_budgets_block_survive_a_restart_and_are_renewed_by_retry(enso, shop):
    async with enso.running():
        await shop.project([{"name": "build", "checks": [CHECK], "max_repairs": 1}])
        shop.agent("build", f"echo BUG >> menu.txt; {ADVANCE} Done.")
        await shop.add()
        assert "menu.txt:BUG" in (await shop.settled())["block"]["reason"]
        assert len(enso.calls()) == 2
    async with enso.running():
        await shop.move("resume")
        await shop.settled()
        assert len(enso.calls()) == 3
        shop.agent("build", "echo tea > menu.txt; enso task advance $ENSO_TASK -m Uncommitted.")
        await enso.call("tasks.workflow.retry", ref="EN-001")
        assert "uncommitted changes: menu.txt" in (await shop.settled())["block"]["reason"]
        assert len(enso.calls()) == 5


@pytest.mark.slow
async def test_a_repair_that_outlasts_its_time_is_stopped(enso, shop):
    async with enso.running():
        never = {"name": "never", "command": "false"}
        await shop.project([{"name": "work", "checks": [never], "repair_timeout": 1}], repo=None)
        shop.agent("work", f"[ -e tried ] && sleep 300; touch tried; {ADVANCE} Done.")
        await shop.add()
        assert "repair_timeout of work is spent" in (await shop.settled())["block"]["reason"]


async def test_a_change_to_the_checks_waits_for_approval_and_no_second_turn(enso, shop):
    async with enso.running():
        build = {"name": "build", "checks": [CHECK | {"protect": ["*.sh"]}]}
        await shop.project([build, {"name": "land", "integrate": True}])
        shop.agent("build", f"echo true > check.sh; {ADVANCE} Passes.")
        await shop.add()
        assert "check.sh" in (await shop.settled())["block"]["reason"]
        assert enso.sql("SELECT * FROM _enso_task_checks") == []
        with pytest.raises(EnsoError, match="Only a person"):
            await enso.call("tasks.workflow.approve_rules", {"ENSO_JOB": "x"}, ref="EN-001")
        shop.commit("hours.txt", "9 to 5\n")
        await enso.call("tasks.workflow.approve_rules", ref="EN-001")
        assert (await shop.settled())["stage"] == "done"
    assert len(enso.calls()) == 1


async def test_dropping_a_task_stops_its_agent_and_keeps_its_edits(enso, shop):
    async with enso.running():
        await shop.project(["build"])
        shop.agent("build", f"echo half > new.txt; echo $$ > {shop.log}; sleep 300")
        await shop.add()
        pid = int(await eventually(shop.log.read_text))
        with pytest.raises(EnsoError, match=r"en-build is working.*block\|drop\|release"):
            await shop.move("advance")
        await shop.move("drop", caller=CHAT)
        kept = "SELECT message FROM _enso_task_events WHERE kind = 'kept'"
        assert "new.txt" in (await eventually(lambda: enso.sql(kept)))[0][0]
    assert not is_running(pid)
    assert (shop.worktree() / "new.txt").exists()


@pytest.mark.parametrize("size", [3, pytest.param(20, marks=pytest.mark.slow)])
async def test_many_tasks_at_concurrency_three_land_or_name_their_conflict(enso, shop, size):
    async with enso.running():
        await enso.call(
            "tasks.projects.add", key="EN", name="Shop", repo=str(shop.repo), max_concurrency=3
        )
        await enso.call("tasks.workflow.init", key="EN", preset="dev", test="sh check.sh")
        shop.agent("plan", f"{ADVANCE} Planned.")
        shop.agent(
            "implement",
            f"""echo $ENSO_TASK > $ENSO_TASK.txt
            case $ENSO_TASK in *[128]) echo $ENSO_TASK > menu.txt;; esac
            {ADVANCE} Built.""",
        )
        # The first waits for the second's worktree, so that the two are sure to collide.
        wait = f"until [ -e '{shop.worktree('EN-002')}' ]; do sleep 0.05; done"
        shop.agent("review", f"[ $ENSO_TASK = EN-001 ] && {wait}; {ADVANCE} Fine.")
        refs = [await shop.add(f"Task {number}") for number in range(size)]
        tasks = [await shop.settled(ref) for ref in refs]

    for task in tasks:
        landed = task["stage"] == "done"
        assert shop.subjects().count(task["title"]) == landed
        if not landed:
            assert "conflict in menu.txt" in task["block"]["reason"]
            assert shop.git("show", f"enso/{task['ref']}:{task['ref']}.txt") == task["ref"]
            assert shop.git("status", "--porcelain", cwd=shop.worktree(task["ref"])) == ""
    assert [task["stage"] for task in tasks[:3]] == ["done", "blocked", "done"]
    held = peak = 0
    for (kind,) in enso.sql("SELECT kind FROM _enso_task_events ORDER BY id"):
        held += {"claimed": 1, "moved": -1}.get(kind, 0)
        peak = max(peak, held)
    assert 1 < peak <= 3
