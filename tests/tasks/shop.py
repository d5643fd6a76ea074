"""A project on a real Git repository, whose agents are shell scripts."""

import os
import subprocess
import sys

import pytest

from enso.jobs.files import Draft, save_job
from enso.settings.format import config_source
from tests.support.harness import eventually

ADVANCE = 'enso task advance "$ENSO_TASK" --commit --message'
CHAT = {
    "ENSO_ORIGIN_TRANSPORT": "terminal",
    "ENSO_ORIGIN_CHANNEL": "kitchen",
    "ENSO_ORIGIN_USER_ID": "me",
}
LATIN_1 = os.fsdecode(b"caf\xe9")
needs_any_file_name = pytest.mark.skipif(sys.platform == "darwin", reason="APFS takes only UTF-8")


class Shop:
    def __init__(self, enso):
        self.enso = enso
        self.repo = enso.user_home / "the shop"
        self.log = enso.user_home / "log"
        self.repo.mkdir()
        self.log.touch()
        self.git("init", "--quiet", "--initial-branch=main", "--template=")
        with (self.repo / ".git/config").open("a") as config:
            config.write("[user]\nname = Test\nemail = test@example.com\n")
        (self.repo / "check.sh").write_text("! grep -H BUG *.txt\n")
        self.commit("menu.txt", "tea\n")

    def git(self, *args, cwd=None):
        argv, env = ["git", *args], self.enso.environ
        done = subprocess.run(argv, cwd=cwd or self.repo, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def commit(self, name, text, cwd=None):
        ((cwd or self.repo) / name).write_text(text)
        self.git("add", "--all", cwd=cwd)
        self.git("commit", "--quiet", "--message", f"Write {name}", cwd=cwd)

    def subjects(self):
        return self.git("log", "--format=%s", "main").splitlines()

    def worktree(self, ref="EN-001"):
        return self.repo / ".worktrees" / ref

    async def project(self, stages, **settings):
        project = {"name": "Shop", "workspace": "default", "repo": str(self.repo)}
        self.enso.configure(projects={"EN": project | {"stages": stages} | settings})
        await self.enso.call("tasks.projects.sync", key="EN")
        await self.enso.call("authority.add", rule=f"write:{self.log}")

    def agent(self, stage, script):
        """Make this script the stage's agent. It runs in the task's directory."""
        path = self.enso.script(f"agent-{stage}", f'cd "$ENSO_TASK_DIR"\n{script}')
        config = config_source(self.enso.home).current()
        save_job(self.enso.home, config, Draft(f"en-{stage}", {}, f"RUN: {path}"))

    async def add(self, title="Add coffee", **options):
        return (await self.enso.call("tasks.add", project="EN", title=title, **options))["ref"]

    async def move(self, verb, ref="EN-001", message="Because.", **options):
        return await self.enso.call("tasks.move", ref=ref, verb=verb, message=message, **options)

    async def run(self, stage):
        return await self.enso.call("jobs.run", name=f"en-{stage}")

    async def show(self, ref="EN-001"):
        return await self.enso.call("tasks.show", ref=ref)

    def stages(self):
        return dict(self.enso.sql("SELECT ref, stage FROM _enso_tasks"))

    async def settled(self, ref="EN-001"):
        await eventually(lambda: self.stages()[ref] in ("done", "blocked"))
        return await self.show(ref)

    def notices(self):
        return self.enso.sql("SELECT place, text FROM _enso_outbox WHERE source LIKE 'task:%'")


def path_of(task):
    return [event["to_stage"] for event in task["timeline"] if event["kind"] == "moved"]
