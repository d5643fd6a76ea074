"""The policy of a run, and what the wrapper makes of it."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from enso.sandbox import machine
from enso.sandbox.policy import Openings, Policy
from enso.sandbox.reach import Reach, policy_for
from enso.sandbox.wrapper import wrap
from enso.wiring import open_env
from tests.support.harness import needs_sandbox
from tests.tasks.shop import Shop

FOLDERS = ["a", "a/b", "a/b/c", "a/d", "e", "e/f g"]
TRY = 'for f; do cat "$f/file"; echo changed > "$f/file"; done 2>/dev/null'


@needs_sandbox
@settings(max_examples=25)
@given(st.dictionaries(st.sampled_from(FOLDERS), st.sampled_from(["write", "read", "hidden"])))
def test_the_wrapper_allows_just_what_the_policy_says(tmp_path_factory, rules):
    root = tmp_path_factory.mktemp("files").resolve()
    folders = [root / name for name in FOLDERS]
    for folder in folders:
        folder.mkdir()
        (folder / "file").write_text(f"{folder}\n")
    system = {path: "read" for path in machine.SYSTEM if path.exists()}
    policy = Policy(system | {root: "hidden"} | {root / name: rules[name] for name in rules})
    argv = wrap(
        ["/bin/sh", "-c", TRY, "sh", *map(str, folders)], policy, Path("/usr"), has_network=False
    )
    seen = subprocess.run(argv, capture_output=True, text=True).stdout.splitlines()
    for folder in folders:
        access = policy.access_to(folder / "file")
        assert (str(folder) in seen) == (access != "hidden")
        assert ((folder / "file").read_text() == "changed\n") == (access == "write")


@pytest.fixture
def access(enso):
    def to(path, folder=None, path_variable="/usr/bin", **opened):
        reach = Reach("default", [folder or enso.home.workspace("default")], Openings(**opened))
        environ = enso.environ | {"PATH": path_variable}
        config = open_env(enso.home, "command").config
        return policy_for(enso.home, config, reach, environ).access_to(path)

    return to


def test_a_grant_for_the_owners_home_leaves_out_ensos(enso, access):
    (enso.user_home / "diary.txt").touch()
    everything = {"writes": (enso.user_home,)}
    assert access(enso.user_home / "diary.txt", **everything) == "write"
    assert access(enso.home.config, **everything) == "hidden"
    assert access(enso.home.secrets, **everything) == "hidden"


def test_a_home_on_the_path_opens_nothing(enso, access):
    assert access(enso.user_home / ".ssh/key", path_variable=str(enso.user_home)) == "hidden"


def test_a_link_that_an_agent_made_opens_nothing(enso, access):
    (enso.user_home / ".ssh").mkdir()
    link = enso.home.workspace("default") / "bin"
    link.symlink_to(enso.user_home / ".ssh")
    assert access(link / "key", path_variable=str(link)) == "hidden"


def test_a_forged_git_file_opens_no_other_repository(enso, access):
    shop, workspace = Shop(enso), enso.home.workspace("default")
    (workspace / ".git").write_text(f"gitdir: {shop.repo}/.git\n")
    assert access(shop.repo / ".git/objects") == "hidden"


def test_a_worktree_can_commit_but_not_touch_what_git_executes(enso, access):
    shop = Shop(enso)
    shop.git("worktree", "add", "--quiet", shop.worktree())
    assert access(shop.repo / ".git/objects", shop.worktree()) == "write"
    for name in ("config", "hooks/pre-commit", "worktrees/EN-001/commondir"):
        assert access(shop.repo / ".git" / name, shop.worktree()) == "read"
    assert access(shop.repo / "menu.txt", shop.worktree()) == "hidden"
