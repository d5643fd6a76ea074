"""Worktrees, integration, hooks and the sweep, driven by `job run` with the service down."""

import pytest
import trio

from enso.core.errors import EnsoError
from enso.tasks import hooks as task_hooks
from enso.tasks.audit import audit
from tests.support.harness import eventually
from tests.tasks.shop import ADVANCE, CHAT, LATIN_1, needs_any_file_name

CHECK = {"name": "test", "command": "sh check.sh"}
LAND = {"name": "land", "integrate": True}
BUILD = {"name": "build", "command": "echo coffee > new.txt; git add -A; git commit -qm Coffee"}


async def built(shop, stages=(BUILD, LAND), **settings):
    await shop.project(list(stages), **settings)
    await shop.add()
    assert (await shop.run("build"))["task"] == "EN-001"


async def test_a_worktree_gets_its_copies_and_setup_and_outlives_a_config_change(enso, shop):
    (shop.repo / ".env").write_text("KEY=1\n")
    async with enso.offline():
        await built(shop, copy=[".env", "absent"], setup=f"cat .env >> {shop.log}")
        assert (await shop.run("build"))["status"] == "no_work"
        shop.git("branch", "next")
        enso.configure(projects={"EN": {"base": "next", "worktree_root": "../elsewhere"}})
        assert (await shop.run("land"))["status"] == "ok"
    assert shop.log.read_text() == "KEY=1\n"
    assert shop.git("ls-tree", "--name-only", "main").split() == ["check.sh", "menu.txt", "new.txt"]
    assert not shop.worktree().exists()


async def test_a_failed_setup_blocks_with_its_output_and_is_tried_again(enso, shop):
    async with enso.offline():
        await built(shop, setup=f"echo no network >&2; test -s {shop.log}")
        assert "no network" in (await shop.show())["block"]["reason"]
        shop.log.write_text("up")
        await shop.move("resume")
        await shop.run("build")
    assert shop.stages() == {"EN-001": "land"}


async def test_a_dirty_checkout_is_never_touched(enso, shop):
    async with enso.offline():
        await built(shop)
        (shop.repo / "menu.txt").write_text("my own edit\n")
        assert (await shop.run("land"))["status"] == "error"
        assert "uncommitted changes: menu.txt" in (await shop.show())["block"]["reason"]
        assert "Coffee" not in shop.subjects()
        shop.git("switch", "--quiet", "--create", "mine")
        await shop.move("resume")
        await shop.run("land")
    assert shop.subjects()[0] == "Coffee"
    assert shop.git("status", "--porcelain") == "M menu.txt"
    assert not (shop.repo / "new.txt").exists()


@needs_any_file_name
@pytest.mark.slow
async def test_a_latin_1_name_is_protected_approved_named_and_landed(enso, shop):
    command = r"echo new > $(printf 'caf\351'); git add -A; git commit -qm Coffee"
    build = {"name": "build", "command": command, "checks": [CHECK | {"protect": ["caf?"]}]}
    (shop.repo / LATIN_1).write_text("mine\n")
    async with enso.offline():
        await built(shop, (build, LAND))
        assert r"protected files: caf\xe9" in (await shop.show())["block"]["reason"]
        await enso.call("tasks.workflow.approve_rules", ref="EN-001")
        await shop.run("build")
        await shop.run("land")
        assert "git merge" in (await shop.show())["block"]["reason"]
        assert (shop.repo / LATIN_1).read_text() == "mine\n"
        (shop.repo / LATIN_1).unlink()
        await shop.move("resume")
        await shop.run("land")
    assert (shop.repo / LATIN_1).read_text() == "new\n"


async def test_an_untracked_file_stops_a_landing_only_when_it_is_in_the_way(enso, shop):
    async with enso.offline():
        await built(shop)
        (shop.repo / "new.txt").write_text("mine\n")
        await shop.run("land")
        assert "new.txt" in (await shop.show())["block"]["reason"]
        assert "Coffee" not in shop.subjects()
        (shop.repo / "new.txt").rename(shop.repo / "notes.txt")
        await shop.move("resume")
        await shop.run("land")
    assert shop.subjects()[0] == "Coffee"
    assert (shop.repo / "notes.txt").read_text() == "mine\n"


async def test_what_breaks_only_after_the_rebase_goes_back_and_does_not_land(enso, shop):
    async with enso.offline():
        await built(shop, [BUILD | {"checks": [CHECK]}, LAND | {"return_to": "build"}])
        shop.commit("check.sh", "! grep -H coffee *.txt\n")
        await shop.run("land")
        task = await shop.show()
    assert task["stage"] == "build"
    assert "new.txt:coffee" in task["handoff"]
    assert "Coffee" not in shop.subjects()


async def test_a_base_that_moves_during_the_checks_is_rebased_on_again(enso, shop):
    enso.configure(agent={"sandbox": False})  # The check stands in for the owner.
    once = f"[ -s {shop.log} ] || git -C '{shop.repo}' commit --allow-empty -m Mine > {shop.log}"
    async with enso.offline():
        await built(shop, [BUILD, LAND | {"checks": [{"name": "slow", "command": once}]}])
        await shop.run("land")
    assert shop.subjects() == ["Coffee", "Mine", "Write menu.txt"]
    assert len(set(enso.sql("SELECT candidate FROM _enso_task_checks"))) == 2


@pytest.mark.parametrize(
    ("command", "stage"),
    [("touch cache.tmp", "land"), ("echo x >> menu.txt", "blocked"), ("sleep 300", "blocked")],
)
async def test_a_check_may_leave_litter_but_not_edit_the_candidate_or_hang(
    enso, shop, command, stage
):
    check = {"name": "test", "command": command, "timeout": 1 if "sleep" in command else 60}
    async with enso.offline():
        await built(shop, [BUILD | {"checks": [check]}, LAND])
    assert shop.stages() == {"EN-001": stage}
    assert not (shop.worktree() / "cache.tmp").exists()


async def test_a_check_that_is_stopped_leaves_no_litter(enso, shop):
    check = {"name": "test", "command": "touch cache.tmp; sleep 300"}
    async with enso.offline():
        await shop.project([BUILD | {"checks": [check]}, LAND])
        await shop.add()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(shop.run, "build")
            await eventually((shop.worktree() / "cache.tmp").exists)
            nursery.cancel_scope.cancel()
    assert shop.git("status", "--porcelain", cwd=shop.worktree()) == ""


async def test_a_persons_advance_needs_the_same_evidence_unless_forced(enso, shop):
    async with enso.offline():
        await shop.project([{"name": "build", "checks": [CHECK]}, "approve:human", LAND])
        await shop.add()
        assert (await enso.call("tasks.workflow.verify", ref="EN-001"))["ok"]
        shop.commit("menu.txt", "BUG\n", cwd=shop.worktree())
        with pytest.raises(EnsoError, match=r"menu\.txt:BUG"):
            await shop.move("advance", caller=CHAT)
        with pytest.raises(EnsoError, match="at a terminal"):
            await shop.move("advance", caller=CHAT, force=True)
        await shop.move("advance", force=True)
        await shop.move("advance")
        with pytest.raises(EnsoError, match="only when its job has run"):
            await shop.move("advance")
        await shop.run("land")
    assert shop.stages() == {"EN-001": "blocked"}


async def test_the_sweep_keeps_blocked_dirty_and_unmerged_work_and_says_why(enso, shop):
    async def kept():
        return [each["reason"] for each in (await enso.call("tasks.sweep"))["kept"]]

    async with enso.offline():
        await built(shop)
        await shop.move("block")
        assert await kept() == ["the task is still open (blocked)"]
        await shop.move("drop")
        assert "unmerged" in (await kept())[0]
        shop.git("merge", "--quiet", "enso/EN-001")
        (shop.worktree() / "idea.md").touch()
        assert "idea.md" in (await kept())[0]
        (shop.worktree() / "idea.md").unlink()
        assert await kept() == []
    assert not shop.worktree().exists()


async def test_hooks_run_in_order_three_times_and_a_failure_keeps_the_worktree(
    enso, shop, monkeypatch
):
    monkeypatch.setattr(task_hooks, "RETRY_PAUSE", 0)
    hooks = {
        "after_transition": f"echo $ENSO_FROM_STAGE-$ENSO_TO_STAGE-$(cat new.txt) >> {shop.log}",
        "after:done": f"echo try >> {shop.log}; false",
        "teardown": f"echo teardown >> {shop.log}",
    }
    async with enso.offline():
        await built(shop, hooks=hooks)
        await shop.run("land")
        task = await shop.show()
        assert (task["stage"], task["attention"]) == ("done", True)
        assert task["worktree"]["kept"] == "the hook after:done failed"
        enso.configure(projects={"EN": {"hooks": {"after:done": f"echo fixed >> {shop.log}"}}})
        await enso.call("tasks.workflow.retry", ref="EN-001")
    transitions = ["build-land-coffee", "land-done-coffee"]
    assert shop.log.read_text().split() == [*transitions, "try", "try", "try", "fixed", "teardown"]
    assert not shop.worktree().exists()


async def test_a_branch_that_the_task_did_not_make_is_left_alone(enso, shop):
    shop.git("branch", "enso/EN-001")
    async with enso.offline():
        await built(shop)
        assert "exists already" in (await shop.show())["block"]["reason"]


@pytest.mark.slow
async def test_a_hook_fails_for_good_even_if_its_project_has_gone(enso, shop):
    enso.configure(agent={"sandbox": False})
    hook = f"enso config unset projects.EN; echo try >> {shop.log}; false"
    async with enso.offline():
        await shop.project(["work"], hooks={"after:cancelled": hook})
        await shop.add()
        assert (await shop.move("drop"))["attention"]
    assert enso.sql("SELECT state FROM _enso_task_hooks") == [("failed",)]
    assert shop.log.read_text().split() == ["try"] * 3


@pytest.mark.parametrize("setting", ["repo", "worktree_root"])
async def test_a_tilde_that_names_no_user_is_an_ordinary_name(enso, shop, setting):
    async with enso.offline():
        await shop.project([{"name": "build", "command": "true"}], **{setting: "~code/shop"})
        await shop.add()
        run = await shop.run("build")
        findings = await enso.env.db.read(audit, enso.home, enso.env.config)
        report = await enso.call("upkeep.doctor.run")
    assert "space" in {finding["area"] for finding in report["findings"]}
    if setting == "repo":
        assert "is not the top of a Git repository" in run["error"]
        assert "is not a Git repository" in findings[0].message
    else:
        assert run["status"] == "ok"


async def test_an_agent_plans_even_if_the_repo_names_no_user(enso, shop):
    async with enso.offline():
        await shop.project(["plan"], repo="~code/shop")
        shop.agent("plan", f"{ADVANCE} Planned.")
        await shop.add()
        assert (await shop.run("plan"))["status"] == "ok"
