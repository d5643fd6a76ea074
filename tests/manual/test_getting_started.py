"""docs/getting-started.md, from no home to a job's message on the phone."""

import re
import shlex
import shutil
import subprocess
from datetime import UTC, datetime

import pytest
import trio

from tests.manual.reader import blocks, paste, play_the_model, put_enso_on_the_path
from tests.support.bot_api import TOKEN, BotApi
from tests.support.harness import eventually


def step(heading):
    (block,) = blocks("getting-started.md", heading)
    return block


@pytest.fixture
def machine(enso):
    """An installed Enso with no home, and a service manager that really starts its unit."""
    shutil.rmtree(enso.home.root)
    put_enso_on_the_path(enso)
    enso.add_service_managers()
    yield
    enso.cli("service", "uninstall")


async def answer_setup(enso, bot):
    # It is early afternoon in this zone, so no job's slot comes during the test.
    zone = f"Etc/GMT{(datetime.now(UTC).hour - 1) % 24 - 12:+d}"
    argv = [*shlex.split(step("Pair your phone")), "--api-url", bot.url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # In a session of its own it has no terminal, and so reads the token from stdin.
    with subprocess.Popen(
        argv, env=enso.environ, text=True, start_new_session=True, **pipes
    ) as setup:
        print(zone, "telegram", TOKEN, "y", sep="\n", file=setup.stdin, flush=True)
        setup.stdin.close()
        printed = ""
        while line := await trio.to_thread.run_sync(setup.stdout.readline):
            printed += line
            if "Waiting" in line:
                bot.say(re.search(r"\b[A-Z0-9]{8}\b", line)[0])
    assert setup.returncode == 0, printed
    return printed


async def test_the_steps_lead_to_a_paired_phone_and_a_first_job(enso, machine):
    play_the_model(enso, {"one Git tip": ["RUN: enso message send 'Try git switch.'"]})
    with BotApi() as bot:
        assert await paste(enso, step("Say hello")) == "ok\n"
        assert "Enso is running" in await answer_setup(enso, bot)
        await eventually(lambda: "ok" in bot.replies())
        assert "tip" in await paste(enso, step("Create a job"))
        await eventually(lambda: "Try git switch." in bot.replies())
        assert "error:" not in await paste(enso, step("Check on it"))
