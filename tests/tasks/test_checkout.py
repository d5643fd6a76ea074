"""A landing that is cut short is undone, and what the owner has changed since is kept."""

import os

import pytest

from enso.core.errors import EnsoError
from enso.tasks.checkout import fast_forward, undo_interrupted
from enso.tasks.git import Git
from enso.wiring import open_env
from tests.support.harness import until
from tests.tasks.shop import LATIN_1, needs_any_file_name

LONG = "line\n" * 2000
ODD = 'new/deep/"odd" *\n.txt'


def stop_at_last_file(enso, shop, command):
    """Have Git run a command, once, as it is about to write z.txt in the owner's checkout."""
    fuse = enso.user_home / "fuse"
    fuse.touch()
    script = enso.script("smudge", f"[ -d .git ] && rm {fuse} 2>/dev/null && {{ {command}; }}\ncat")
    shop.git("config", "filter.stop.smudge", f"exec {script}")
    (shop.repo / ".git/info").mkdir(exist_ok=True)
    (shop.repo / ".git/info/attributes").write_text("z.txt filter=stop\n")


@pytest.fixture
def merge(enso, shop):
    """The arguments of a fast-forward that makes each kind of change."""
    enso.configure(agent={"sandbox": False})  # The tests' filters and hooks kill Git from outside.
    for name in ("gone.txt", "long.txt", "becomes-folder", "z.txt"):
        (shop.repo / name).write_text("old\n")
    shop.commit("other.txt", "old\n")
    base = shop.git("rev-parse", "HEAD")
    shop.git("checkout", "--quiet", "-b", "task")
    for name in ("gone.txt", "becomes-folder"):
        (shop.repo / name).unlink()
    for name in (ODD, "becomes-folder/a", "long.txt", "menu.txt"):
        (shop.repo / name).parent.mkdir(parents=True, exist_ok=True)
        (shop.repo / name).write_text(LONG)
    (shop.repo / "link").symlink_to("menu.txt")
    (shop.repo / "check.sh").chmod(0o755)
    shop.commit("z.txt", "new\n")
    commit = shop.git("rev-parse", "HEAD")
    shop.git("checkout", "--quiet", "main")
    return Git(open_env(enso.home, "command"), shop.repo), "main", base, commit


async def test_a_merge_that_dies_is_undone_and_can_be_made_again(enso, shop, merge):
    stop_at_last_file(enso, shop, "truncate -s 4096 long.txt; kill -9 $PPID")
    with pytest.raises(EnsoError, match="git merge"):
        await fast_forward(*merge)
    assert shop.git("status", "--porcelain") == ""
    assert not (shop.repo / "new").exists()
    await fast_forward(*merge)
    assert (shop.git("rev-parse", "HEAD"), shop.git("status", "--porcelain")) == (merge[-1], "")


@needs_any_file_name
async def test_files_and_links_with_latin_1_names_are_taken_back_too(enso, shop, merge):
    shop.git("checkout", "--quiet", "task")
    (shop.repo / "b-link").symlink_to(LATIN_1)
    (shop.repo / LATIN_1).write_text("new\n")
    shop.commit("z.txt", "newer\n")
    shop.git("checkout", "--quiet", "main")
    stop_at_last_file(enso, shop, "kill -9 $PPID")
    with pytest.raises(EnsoError, match="git merge"):
        await fast_forward(*merge[:3], shop.git("rev-parse", "task"))
    assert shop.git("status", "--porcelain") == ""


async def test_the_owners_changes_are_kept(enso, shop, merge):
    edits = "echo mine >> menu.txt; echo mine > other.txt; echo mine > new/deep/mine.txt"
    stop_at_last_file(enso, shop, f"{edits}; truncate -s 50 long.txt; kill -9 $PPID")
    with pytest.raises(EnsoError):
        await fast_forward(*merge)
    status = shop.git("status", "--porcelain", "--untracked-files=all").split()
    assert status[1::2] == ["long.txt", "menu.txt", "other.txt", "new/deep/mine.txt"]
    assert (shop.repo / "menu.txt").read_text() == f"{LONG}mine\n"


async def test_an_index_that_is_ahead_of_its_branch_goes_back(enso, shop, merge):
    hook = enso.script(
        "hook",
        "grep -q refs/heads/main && [ $1 = prepared ] && rm .git/hooks/reference-transaction "
        "&& kill -9 $PPID; exit 0",
    )
    (shop.repo / ".git/hooks").mkdir()
    (shop.repo / ".git/hooks/reference-transaction").symlink_to(hook)
    with pytest.raises(EnsoError):
        await fast_forward(*merge)
    assert shop.git("status", "--porcelain") == ""
    assert list(shop.repo.glob(".git/**/*.lock")) == []


async def test_a_refused_merge_takes_neither_an_identical_file_nor_anothers_lock(shop, merge):
    (shop.repo / "link").symlink_to("menu.txt")
    lock = shop.repo / ".git/index.lock"
    lock.touch()
    os.utime(lock, (0, 0))
    with pytest.raises(EnsoError):
        await fast_forward(*merge)
    await undo_interrupted(merge[0])
    assert lock.exists() and (shop.repo / "link").is_symlink()


@pytest.mark.slow
@pytest.mark.parametrize("victims", ["$(cat {pid})", "$(cat {pid}) $PPID"])
@pytest.mark.parametrize("edited", [False, True])
async def test_the_next_start_recovers_a_killed_landing(enso, shop, victims, edited):
    enso.configure(agent={"sandbox": False})  # Git's filter has to see the service to kill it.
    pid = enso.user_home / "pid"
    build = "echo coffee >> menu.txt; touch a.txt z.txt; git add -A; git commit -qm Coffee"
    async with enso.offline():
        await shop.project(
            [{"name": "build", "command": build}, {"name": "land", "integrate": True}]
        )
        await shop.add()
    kill = f"until [ -s {pid} ]; do sleep 0.05; done; kill -9 {victims.format(pid=pid)}; sleep 300"
    stop_at_last_file(enso, shop, kill)
    first = enso.spawn("serve")
    pid.write_text(str(first.pid))
    assert first.wait(60) == -9
    assert shop.git("status", "--porcelain") == "M menu.txt\n?? a.txt"
    if edited:
        (shop.repo / "check.sh").write_text("mine\n")

    enso.serve()
    until(lambda: shop.stages()["EN-001"] != "land")
    assert shop.stages()["EN-001"] == ("blocked" if edited else "done")
    assert shop.git("status", "--porcelain") == ("M check.sh" if edited else "")
    assert ("Coffee" in shop.subjects()) != edited
