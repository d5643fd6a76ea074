"""Two agents that Enso has no module for, run from config.json alone."""

import json
from contextlib import suppress

import psutil
import pytest

from enso.core.times import now
from tests.real.person import Person, enso_tool, steps, write_file
from tests.support.harness import is_running, until
from tests.tasks.shop import Shop

pytestmark = [
    pytest.mark.real,
    pytest.mark.parametrize("real", ["copilot", "gemini"], indirect=True),
]


def is_sleeping(process):
    with suppress(psutil.Error):
        return process.name() == "sleep"


def as_pilot(real):
    real.cli("init")
    pilot = {"protocol": "acp", "path": real.provider, "args": ["--acp"]}
    defaults = {"provider": "pilot", "model": "default", "effort": "high"}
    config = {"version": 1, "defaults": defaults, "providers": {"pilot": pilot}}
    real.home.config.write_text(json.dumps(config))
    real.disable_bundled_jobs()


def test_chat_has_sessions_approvals_tools_usage_and_stop(real):
    as_pilot(real)
    person, workspace = Person(real), real.home.workspace("default")
    assert person.ask("The first word is otter.\nSAY: first answer") == "first answer"
    assert "You are Enso" in json.dumps(real.model.requests[0])

    person.say("RUN: perl -e 'mkdir q(yes)'")
    assert "perl -e 'mkdir q(yes)'" in person.answer("Always")
    assert "first answer" not in person.reply()  # The session was loaded, and replayed.
    assert (workspace / "yes").exists()
    assert "otter" in json.dumps(real.model.requests[-1])
    (workspace / "yes").rmdir()
    person.ask("RUN: perl -e 'mkdir q(yes)'")
    assert (workspace / "yes").exists()

    person.say("RUN: perl -e 'mkdir q(no)'")
    person.answer("Deny")
    assert person.reply()
    assert not (workspace / "no").exists()

    assert "The first word" in person.ask(enso_tool(real, "memory_search", query="otter"))
    assert real.sql("SELECT output_tokens FROM _enso_usage")[0] == (10,)
    assert real.sql("SELECT count(DISTINCT id) FROM _enso_sessions") == [(1,)]

    person.say("RUN: sh -c 'sleep 300'")
    person.answer("Allow")
    below = psutil.Process(person.service.pid).children
    (pid,) = until(lambda: [x.pid for x in below(recursive=True) if is_sleeping(x)])
    assert person.ask("/stop") == "Stopped."
    until(lambda: not is_running(pid))

    person.ask("SAY: stopped and stored")
    real.sql("UPDATE _enso_sessions SET id = '01a2ae09-7092-7ac1-a752-69e5719c9640'")
    assert person.ask("SAY: fresh").endswith("this is a new one.)\n\nfresh")
    assert "is not signed in" in person.ask("FAIL: 401")


def test_a_job_a_beat_and_a_stage_run_on_it(real):
    as_pilot(real)
    person, shop = Person(real), Shop(real)
    prompt = "RUN: enso message send 'From the job'"
    real.cli("job", "create", "hello", "--schedule", "@yearly", "--prompt", prompt)
    assert real.json("job", "run", "hello")["refused"] == []
    assert person.reply() == "From the job"

    beat = dict.fromkeys(("title", "completion", "allowed_actions"), "x") | {
        "at": now().isoformat()
    }
    beat["instructions"] = "RUN: enso heartbeat complete HB-001 --message Done"
    real.cli("heartbeat", "create", "--file", "-", input=json.dumps(beat))
    until(lambda: real.sql("SELECT state FROM _enso_beats") == [("fulfilled",)])

    real.cli("project", "add", "EN", "--name", "Shop", "--repo", shop.repo)
    advance = "RUN: enso task advance EN-001 --commit --message Done"
    order = steps(write_file(real, shop.worktree() / "coffee.txt"), advance)
    real.cli("job", "update", "en-work", "--prompt", order)
    real.cli("task", "add", "Add coffee", "--project", "EN")
    assert "is done" in person.reply()
    assert shop.git("diff", "--name-only", "main", "enso/EN-001") == "coffee.txt"
    assert person.questions.empty()


def test_the_first_run_finds_it_on_the_path(real):
    real.start_anew()
    assert real.json("config", "show")["config"]["providers"][real.provider]["protocol"] == "acp"
    assert real.cli("chat", "SAY: hello").stdout == "hello\n"
