"""The empty `.git` that Codex's sandbox puts in a folder that it may write in."""

import subprocess
import sys

import pytest

from enso.core.errors import EnsoError
from tests.chat.test_control import WAIT, release
from tests.support.harness import until


@pytest.fixture
def placeholder(enso):
    path = enso.home.workspace("default") / ".git"
    path.mkdir()
    return path


def test_it_is_removed_when_an_agent_ends_unless_a_sandbox_is_mounted_on_it(enso, placeholder):
    sandbox = [sys.executable, "-c", "import sys; sys.stdin.read()", "--tmpfs", placeholder]
    with subprocess.Popen(sandbox, stdin=subprocess.PIPE):
        enso.cli("chat", "hello")
        assert placeholder.exists()
    enso.cli("chat", "hello")
    assert not placeholder.exists()


def test_it_stays_until_the_last_agent_of_its_workspace_has_ended(enso, placeholder):
    enso.cli("job", "create", "long", "--schedule", "@yearly", "--prompt", WAIT)
    job = enso.spawn("job", "run", "long")
    until(enso.calls)
    enso.cli("chat", "hello")
    assert placeholder.exists()
    release(enso)
    assert job.wait() == 0
    assert not placeholder.exists()


def test_a_repository_and_a_link_are_left_alone(enso, placeholder):
    subprocess.run(["git", "init", "-q", placeholder.parent], check=True)
    enso.cli("chat", "hello")
    assert (placeholder / "HEAD").exists()

    placeholder.rename(enso.user_home / "moved")
    (enso.user_home / "empty").mkdir()
    placeholder.symlink_to(enso.user_home / "empty")
    enso.cli("chat", "hello")
    assert placeholder.is_dir()


async def test_it_is_not_taken_for_a_repository(enso, placeholder):
    plain = enso.user_home / "plain"
    (plain / ".git").mkdir(parents=True)
    project = {"name": "Plain", "workspace": "default", "repo": str(plain), "stages": ["do"]}
    enso.configure(projects={"EN": project})
    assert "the repo of EN, is not a Git repository" in enso.cli("doctor", code=1).stdout
    async with enso.running():
        assert (await enso.call("workspaces.audit", name="default"))["findings"] == []
        with pytest.raises(EnsoError, match="not the root of a Git repository"):
            await enso.call("authority.add", rule="shell:make", repo=str(plain))
