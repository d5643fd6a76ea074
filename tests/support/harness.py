"""A scratch Enso, driven as a user would or from inside the test's own event loop."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import aclosing, asynccontextmanager, suppress
from pathlib import Path

import apsw
import psutil
import pytest
import trio
from attrs import evolve

from actors import running
from enso.config.agents import Agent
from enso.core import client, lineage
from enso.home.layout import prepare_home, write_launcher
from enso.home.paths import Home
from enso.jobs.bundled import install_bundled_jobs
from enso.operations import answer
from enso.providers.operations import first_config
from enso.sandbox import probe
from enso.service.run import service
from enso.settings.format import config_source
from enso.wiring import open_env

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "fixtures"
PATIENCE = 60  # Only a failing test waits this long.


# Where no sandbox works, the tests' homes turn it off.
CAN_SANDBOX = trio.run(probe.obstacle, ["socat"]) is None
needs_sandbox = pytest.mark.skipif(not CAN_SANDBOX, reason="No sandbox works on this machine.")


def until(condition):
    """Wait for `condition()` to be true, and return its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


async def eventually(condition):
    """`until`, for a test whose service runs on its own event loop."""
    with trio.fail_after(PATIENCE):
        while not (value := condition()):
            await trio.sleep(0.01)
    return value


def operation_names():
    sources = (path.read_text() for path in (ROOT / "enso").rglob("*.py"))
    return sorted(re.findall(r'@operation\(\s*"([\w.]+)"', "".join(sources)))


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def merged(base, changes):
    both = {
        key: merged(base[key], value)
        for key, value in changes.items()
        if isinstance(value, dict) and isinstance(base.get(key), dict)
    }
    return base | changes | both


class Enso:
    def __init__(self, scratch):
        self.user_home = scratch / "user"
        self.user_home.mkdir()
        self.home = Home(self.user_home / ".enso")
        self.command = [sys.executable, "-I", "-m", "enso"]
        self.environ = {
            "HOME": str(self.user_home),
            "ENSO_HOME": str(self.home.root),
            "PATH": "/usr/bin:/bin",
            "TZ": "UTC",
        }
        self.env = None  # Set inside `running` and `offline`.
        self._children = []

    def prepare(self):
        """Make a new home, as the first run does, whose `claude` is the scripted provider."""
        prepare_home(self.home)
        write_launcher(self.home)
        script = Path(__file__).with_name("scripted.py")
        provider = self.script("claude", f'exec "{sys.executable}" -IS "{script}" "$@"')
        self.home.config.write_text(json.dumps(first_config(Agent("claude", "opus", "high"))))
        self.configure(timezone="UTC", providers={"claude": {"path": str(provider)}})
        self.disable_bundled_jobs()
        if not CAN_SANDBOX:
            self.configure(agent={"sandbox": False})

    def run_once_per_turn(self):
        """Have the scripted provider stand in for a CLI with a flag that rules out a live run."""
        once = {"path": str(self.user_home / "bin/claude"), "args": ["--no-such-flag"]}
        self.configure(defaults={"provider": "grok"}, providers={"grok": once})
        self.configure(agent={"sandbox": False})  # The stand-in keeps its records in the home.

    def disable_bundled_jobs(self):
        """Or a test that happened to run across one's slot would see a run it did not ask for."""
        install_bundled_jobs(self.home, config_source(self.home).current())
        for path in self.home.jobs.glob("*/JOB.md"):
            path.write_text(path.read_text().replace("enabled: true", "enabled: false", 1))

    def remove_bundled_jobs(self):
        """Back to a home that never had them."""
        shutil.rmtree(self.home.jobs)
        self.home.jobs.mkdir()
        hashes = json.loads(self.home.bundles.read_text())
        others = {name: hash for name, hash in hashes.items() if not name.startswith("jobs/")}
        self.home.bundles.write_text(json.dumps(others))

    def script(self, name, body):
        path = self.user_home / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/sh\n{body}\n")
        path.chmod(0o755)
        return path

    def add_service_managers(self):
        """Put stand-ins for the service managers' commands beside the other scripts."""
        manager = ROOT / "tests/upkeep/standin_manager.py"
        for name in ("systemctl", "launchctl", "loginctl", "journalctl"):
            self.script(name, f'exec "{sys.executable}" -IS "{manager}" {name} "$@"')

    def configure(self, **changes):
        """Merge keys into config.json."""
        draft = self.home.config.with_suffix(".draft")
        draft.write_text(json.dumps(merged(json.loads(self.home.config.read_text()), changes)))
        draft.replace(self.home.config)

    def calls(self):
        """What the scripted provider has been asked: argv, prompt, cwd, env, pid, session."""
        path = self.home.root / "calls.jsonl"
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        return [json.loads(line) for line in lines if line.endswith("\n")]

    def sql(self, statement, *bindings):
        db = apsw.Connection(str(self.home.db))
        try:
            db.set_busy_timeout(PATIENCE * 1000)
            return db.execute(statement, bindings).fetchall()
        finally:
            db.close()

    # As a user: real processes.

    def cli(self, *args, input="", env=None, code=0):
        done = subprocess.run(
            [*self.command, *map(str, args)],
            input=input,
            env=self.environ | (env or {}),
            cwd=self.user_home,
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stdout + done.stderr
        return done

    def json(self, *args, **options):
        return json.loads(self.cli(*args, "--json", **options).stdout)

    def spawn(self, *args, env=None):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
        argv, environ = [*self.command, *map(str, args)], self.environ | (env or {})
        self._children.append(subprocess.Popen(argv, env=environ, cwd=self.user_home, **pipes))
        return self._children[-1]

    def serve(self, env=None):
        """Start `enso serve` and return its process once it is ready."""
        process = self.spawn("serve", env=env)

        def ready():
            assert process.poll() is None, "enso serve exited"
            with suppress(FileNotFoundError):
                return json.loads(self.home.daemon.read_text())["pid"] == process.pid

        until(ready)
        return process

    def close(self):
        for process in self._children:
            process.send_signal(signal.SIGKILL)
            process.wait()
            process.stdout.close()
        for process in lineage.orphans(str(self.home.root)) if self._children else ():
            with suppress(psutil.Error):
                process.kill()

    # From inside: much quicker, as no interpreter starts.

    @asynccontextmanager
    async def running(self, mode="serve"):
        """The whole service."""
        self.env = open_env(self.home, mode)
        async with service(self.env):
            yield self.env

    @asynccontextmanager
    async def offline(self, inline=False):
        """Only the database, as a command has when the service is down."""
        self.env = open_env(self.home, "command", inline=inline)
        async with running(self.env.db.node()), aclosing(self.env.parts):
            yield self.env

    async def call(self, operation, /, caller=None, events=None, **args):
        """Call an operation as a door would. `caller` holds ENSO_* variables."""

        async def emit(event):
            if events is not None:
                events.append(event)

        request = client.request_for(operation, args) | {"caller": caller or {}}
        return client.result_of(json.loads(await answer(request, evolve(self.env, emit=emit))))

    async def ask(self, text, workspace="default"):
        """Say something in the terminal, and return the reply."""
        events = []
        await self.call("chat.ask", events=events, workspace=workspace, text=text)
        return [event["text"] for event in events if event["kind"] == "message"][-1]
