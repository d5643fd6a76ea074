"""The service is killed at one step of a task's way, and started again."""

import pytest

from tests.support.harness import until
from tests.tasks.shop import ADVANCE

STEPS = [
    "worktree",
    "setup",
    "edit",
    "submit",
    "check",
    "accept",
    "rebase",
    "recheck",
    "before-update",
    "after-update",
    "done",
    "teardown",
]


@pytest.mark.parametrize(
    "step", [s if s == "after-update" else pytest.param(s, marks=pytest.mark.slow) for s in STEPS]
)
async def test_a_kill_loses_nothing_lands_once_and_accepts_nothing_unchecked(enso, shop, step):
    pid, fuse = enso.user_home / "pid", enso.user_home / step
    fuse.touch()
    enso.configure(agent={"sandbox": False})  # The hooks kill the service.
    at = enso.script(
        "at",
        f"""echo $1 >> {shop.log}
        rm {enso.user_home}/$1 2>/dev/null || exit 0
        until [ -s {pid} ]; do sleep 0.05; done; kill -9 $(cat {pid}); sleep 300""",
    )
    git_hooks = {
        "post-checkout": f"if git symbolic-ref -q HEAD; then {at} worktree; else {at} rebase; fi",
        "reference-transaction": f"""grep -q ' ORIG_HEAD$' && [ $1 = committed ] &&
            [ -d .git ] && {at} before-update; exit 0""",
        "post-merge": f"{at} after-update",
    }
    command = f"""mkdir -p cache && touch cache/litter && sh check.sh &&
        if [ -e hours.txt ]; then {at} recheck; else {at} check; fi"""
    async with enso.offline():
        await shop.project(
            [
                {"name": "build", "checks": [{"name": "test", "command": command}]},
                {"name": "land", "integrate": True},
            ],
            setup=f"{at} setup",
            hooks={
                # The base moves on, so that there is something to rebase on.
                "after:land": f"""{at} accept; cd '{shop.repo}'; [ -e hours.txt ] && exit
                    touch hours.txt; git add -A; git commit -qm Hours""",
                "after:done": f"{at} done",
                "teardown": f"{at} teardown",
            },
        )
        shop.agent(
            "build",
            f"""grep -q coffee menu.txt || {{ echo coffee >> menu.txt; echo wrote >> {shop.log}; }}
            {at} edit; {ADVANCE} Added.; {at} submit""",
        )
        await shop.add()
    (shop.repo / ".git/hooks").mkdir()
    for name, body in git_hooks.items():
        (shop.repo / ".git/hooks" / name).symlink_to(enso.script(name, body))

    first = enso.spawn("serve")
    pid.write_text(str(first.pid))
    assert first.wait(60) == -9
    if step.endswith("-update"):
        assert shop.stages() == {"EN-001": "land"}
        assert ("Add coffee" in shop.subjects()) == (step == "after-update")
    enso.serve()
    ended = "SELECT kind FROM _enso_task_events WHERE kind IN ('swept', 'kept') OR to_stage = ?"
    assert until(lambda: enso.sql(ended, "blocked")) == [("swept",)], enso.json("task", "list")

    assert shop.subjects() == ["Add coffee", "Hours", "Write menu.txt"]
    assert (shop.repo / "menu.txt").read_text() == "tea\ncoffee\n"
    assert shop.git("status", "--porcelain") == ""
    passed = enso.sql("SELECT stage, candidate FROM _enso_task_checks WHERE ok")
    moves = enso.sql("SELECT from_stage, candidate FROM _enso_task_events WHERE kind = 'moved'")
    assert [stage for stage, _ in moves] == ["build", "land"]
    assert set(moves) <= set(passed)
    assert moves[-1][1] == shop.git("rev-parse", "main")
    reached = shop.log.read_text().split()
    assert reached.count("wrote") == 1
    assert {"accept", "done", "teardown"} <= set(reached)
    assert len(enso.calls()) == (2 if step in ("edit", "submit") else 1)
    assert reached.count("recheck") == (2 if step in ("recheck", "before-update") else 1)
    set_aside = list(shop.repo.glob(".git/enso/set-aside/EN-001-*/cache/litter"))
    assert len(set_aside) == (step in ("check", "recheck"))
