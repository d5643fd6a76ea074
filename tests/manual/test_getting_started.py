"""docs/getting-started.md, from no home to a job's message on the phone."""

import shlex
import shutil

import pytest
import trio

from tests.manual.reader import blocks, paste, play_the_model, put_enso_on_the_path
from tests.support.bot_api import BotApi
from tests.support.harness import eventually
from tests.support.wizard import pair_through_setup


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


def answer_setup(enso, bot):
    argv = shlex.split(step("Pair your phone"))
    return pair_through_setup(argv, enso.environ, bot, install_service=True)


@pytest.mark.slow
async def test_the_steps_lead_to_a_paired_phone_and_a_first_job(enso, machine):
    play_the_model(enso, {"one Git tip": ["SAY: Try git switch."]})
    with BotApi() as bot:
        assert await paste(enso, step("Say hello")) == "ok\n"
        assert "Enso is running" in await trio.to_thread.run_sync(answer_setup, enso, bot)
        await eventually(lambda: "ok" in bot.replies())
        assert "tip" in await paste(enso, step("Create a job"))
        await eventually(lambda: "Try git switch." in bot.replies())
        assert "error:" not in await paste(enso, step("Check on it"))
