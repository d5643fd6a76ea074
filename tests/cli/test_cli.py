import shutil
import subprocess
import sys

import pytest

from enso.home.paths import Home
from tests.support.harness import until


def test_help_imports_only_click():
    code = (
        "import sys; before = set(sys.modules)\n"
        "from enso.cli.main import enso; enso(['--help'], standalone_mode=False)\n"
        "new = {name.partition('.')[0] for name in set(sys.modules) - before}\n"
        "print(sorted(new - sys.stdlib_module_names))"
    )
    done = subprocess.run([sys.executable, "-Ic", code], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines()[-1] == "['click', 'enso']"


def test_failures_follow_the_conventions(enso):
    assert enso.json("workspace", "create", "No Good", code=1)["ok"] is False
    assert "Usage:" in enso.cli("workspace", "create", code=2).stderr
    refused = enso.json("chat", "-", input="x" * 1_100_000, code=1)
    assert "1,100,000 bytes, over the limit of 1,048,576" in refused["error"]


def test_with_no_provider_the_offline_agent_answers_and_no_config_is_written(enso):
    shutil.rmtree(enso.home.root)
    assert "no model" in enso.cli("chat", input="hello\n").stdout
    assert not enso.home.config.exists()


def test_a_service_never_falls_back_to_the_offline_agent(enso):
    enso.home.config.unlink()
    assert "There is no" in enso.cli("serve", code=1).stderr


@pytest.mark.slow
def test_the_offline_agents_advice_works_and_its_reminder_outlives_it(enso):
    config = enso.home.config.read_text()
    enso.home.config.unlink()
    assert enso.cli("chat", "remind me in 1 second to stretch").stdout.endswith("Run: enso serve\n")
    enso.cli("chat", "remind me in 1 hour to rest")
    enso.serve()
    until(lambda: enso.json("heartbeat", "show", "HB-001")["state"] == "fulfilled")
    enso.cli("config", "apply", "--file", "-", input=config)
    assert enso.json("doctor")["ok"]


def test_the_first_piped_chat_picks_an_installed_cli_in_its_safe_mode(enso):
    shutil.rmtree(enso.home.root)
    done = enso.cli("chat", input="SAY: hi", env={"PATH": f"{enso.user_home}/bin:/usr/bin:/bin"})
    assert done.stdout == "hi\n"
    assert "Using claude opus high" in done.stderr
    argv = " ".join(enso.calls()[0]["argv"])
    assert "acceptEdits" in argv and "dangerously" not in argv


@pytest.mark.parametrize("depth", [0, 120])
def test_chat_attaches_to_the_running_service_however_long_the_homes_path(enso, depth):
    moved = enso.user_home / ("d" * depth or ".") / "home"
    shutil.move(enso.home.root, moved)
    enso.home, enso.environ["ENSO_HOME"] = Home(moved), str(moved)
    service = enso.serve()
    assert enso.cli("chat", "SAY: attached").stdout == "attached\n"
    status = enso.json("status")
    assert (status["pid"], status["tree"]["children"][0]["name"]) == (service.pid, "persistence")
    service.terminate()
    assert service.wait() == 0


def test_providers_prints_an_object_as_only_list_prints_an_array(enso):
    configured = [
        each["name"] for each in enso.json("providers")["providers"] if each["configured"]
    ]
    assert configured == ["claude"]


def test_two_chats_at_once_with_no_service_each_get_their_own_reply(enso):
    first = enso.spawn("chat", "RUN: while [ ! -e go ]; do sleep 0.02; done; echo one")
    until(enso.calls)
    second = enso.spawn("chat", "SLEEP: 0.3\nSAY: two")
    until(lambda: len(enso.sql("SELECT 1 FROM _enso_turns")) == 2)
    (enso.home.workspace("default") / "go").touch()
    assert (first.stdout.read(), second.stdout.read()) == ("one\n", "two\n")
    assert (first.wait(), second.wait()) == (0, 0)
