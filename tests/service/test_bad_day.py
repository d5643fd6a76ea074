"""Whatever goes wrong, Enso keeps working or says why not, and loses nothing it accepted."""

import os
import time
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

import apsw
import pytest
import trio

from actors import Child, Supervisor
from enso.core.times import now, to_ms
from enso.engine.wakeups import Tick
from enso.service import run
from enso.wiring import open_env
from tests.support.harness import eventually, is_running, until

WAIT = "RUN: while [ ! -e go ]; do sleep 0.05; done; echo first"


def write_job(enso, schedule, extra=""):
    (folder := enso.home.jobs / "probe").mkdir()
    (folder / "JOB.md").write_text(
        f'---\nname: Probe\nworkspace: default\nenabled: true\nschedule: "{schedule}"\n'
        f"provider: claude\nmodel: opus\neffort: high\n{extra}---\nSAY: ran\n"
    )
    return folder


def problems(enso):
    return " ".join(enso.json("status")["problems"])


@pytest.mark.slow
def test_another_process_holds_the_write_lock_for_a_minute(enso, bot):
    enso.serve()
    bot.say(WAIT)
    until(enso.calls)
    other = apsw.Connection(str(enso.home.db))
    other.set_busy_timeout(10_000)
    other.execute("BEGIN IMMEDIATE")
    (enso.home.workspace("default") / "go").touch()
    bot.say("SAY: second")
    time.sleep(60)
    assert "write lock" in problems(enso)
    other.close()
    until(lambda: len(bot.replies()) == 2)
    assert (bot.replies(), len(enso.calls())) == (["first", "second"], 2)


@pytest.mark.slow
def test_the_clock_jumps_both_ways(enso, bot):
    offset = enso.user_home / "offset"
    nine = (datetime.now(UTC) + timedelta(days=1)).replace(hour=9, minute=0, second=0)

    def set_clock(to):
        offset.with_suffix(".new").write_text(f"{(to - datetime.now(UTC)).total_seconds():+.0f}")
        offset.with_suffix(".new").replace(offset)

    def runs():
        return [run["status"] for run in enso.json("runs", "list", "--job", "probe")]

    def jump(to):
        seen = enso.home.log.read_text().count("The clock moved")
        set_clock(to)
        until(lambda: enso.home.log.read_text().count("The clock moved") > seen)

    write_job(enso, "0 9 * * *")
    set_clock(nine - timedelta(hours=1))
    faked = {
        "LD_PRELOAD": str(next(Path("/usr/lib").glob("**/faketime/libfaketimeMT.so.1"))),
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    }
    enso.serve(env=faked)
    bot.say("SAY: before")
    until(bot.replies)
    jump(nine + timedelta(seconds=30))
    until(lambda: runs() == ["ok"])
    jump(nine - timedelta(hours=2))
    jump(nine + timedelta(seconds=10))
    bot.say("SAY: after")
    until(lambda: len(bot.replies()) == 2)
    assert (runs(), bot.replies()) == (["ok"], ["before", "after"])


def test_a_second_serve_is_refused_and_sigterm_mid_turn_loses_nothing(enso, bot):
    service = enso.serve()
    bot.say("SLEEP: 300")
    bot.say("SAY: queued")
    until(lambda: enso.calls() and not bot.pending)
    assert "already running" in enso.cli("serve", code=1).stderr
    assert is_running(enso.calls()[0]["pid"])

    service.terminate()
    assert service.wait() == 0
    assert not is_running(enso.calls()[0]["pid"])
    (notice,) = bot.replies()
    assert "interrupted" in notice
    enso.serve()
    until(lambda: bot.replies() == [notice, "queued"])


async def test_deleting_runtime_lets_no_second_service_start_and_the_first_comes_back(enso):
    async with enso.running():
        enso.home.runtime.rename(enso.user_home / "trash")  # In one step, as the service writes.
        with pytest.raises(run.AlreadyRunning):
            async with run.service(open_env(enso.home, "serve")):
                pass
        await eventually(lambda: enso.home.socket.exists() and enso.home.daemon.exists())
        status = await trio.to_thread.run_sync(enso.json, "status")
        assert status["pid"] == os.getpid()
        assert (enso.home.bin / "enso").exists()


async def test_no_more_scripts_run_at_once_than_providers_may(enso):
    enso.configure(agent={"max_parallel": 2})
    (running := enso.user_home / "running").mkdir()
    script = f"""touch {running}/$$; ls {running} | wc -l >> {running}.log
        until [ -e {running}.go ]; do sleep 0.05; done; rm {running}/$$; exit 1"""
    (write_job(enso, "@yearly", "prerun: gate.sh\n") / "gate.sh").write_text(script)
    async with enso.running() as env, trio.open_nursery() as nursery:
        await add_due_beats(enso, 4, script)
        env.wakeups.send(Tick())
        nursery.start_soon(partial(enso.call, "jobs.run", name="probe"))
        await eventually(lambda: len(env.admission.accepted) >= 5 and len(os.listdir(running)) >= 2)
        assert await enso.ask("SAY: here") == "here"
        running.with_suffix(".go").touch()
        await eventually(lambda: not env.admission.accepted)
    counts = [int(count) for count in running.with_suffix(".log").read_text().split()]
    assert (len(counts), max(counts)) == (5, 2)


@pytest.mark.slow
async def test_fifty_slow_gates_fit_in_128_open_files_and_chat_is_answered(enso, bot):
    async with enso.offline():
        await add_due_beats(enso, 50, "sleep 1; exit 1")
    enso.command[:0] = ["sh", "-c", 'ulimit -n 128; exec "$@"', "sh"]
    enso.serve()
    bot.say("SAY: here")
    until(lambda: enso.sql("SELECT count(last_check_at) FROM _enso_beats") == [(50,)])
    until(bot.replies)
    assert bot.replies() == ["here"]
    assert "Too many open files" not in str(enso.sql("SELECT * FROM _enso_beats"))


async def add_due_beats(enso, count, gate):
    texts = dict.fromkeys(("title", "instructions", "completion", "allowed_actions"), "Watch")
    for _ in range(count):
        beat = await enso.call("beats.create", schedule="0 0 29 2 *", gate_script=gate, **texts)
        await enso.call("beats.resume", ref=beat["ref"])
    enso.sql("UPDATE _enso_beats SET next_at = ?", to_ms(now()))


@pytest.mark.parametrize(
    ("misbehaviour", "timeout", "said"),
    [
        pytest.param("exec yes", 3600, "over the limit", marks=pytest.mark.slow),
        ("exec cat /dev/zero", 3600, "over the limit"),
        ("exec sleep 300", 1, "the time limit"),
    ],
)
async def test_a_provider_floods_or_hangs(enso, misbehaviour, timeout, said):
    good = (enso.user_home / "bin/claude").read_text()
    enso.configure(agent={"timeout": timeout})
    async with enso.running():
        enso.script("claude", misbehaviour)
        assert said in await enso.ask("hello")
        enso.script("claude", good)
        enso.configure(agent={"timeout": 3600})
        assert await enso.ask("SAY: fine") == "fine"


async def test_a_hook_forks_and_never_exits(enso):
    folder = write_job(enso, "@yearly", "prerun: gate.sh\nprerun_timeout: 1\n")
    (folder / "gate.sh").write_text("setsid sleep 300 & echo $! > pid; sleep 300\n")
    async with enso.running():
        ran = await enso.call("jobs.run", name="probe")
    assert (ran["status"], enso.calls()) == ("prerun_error", [])
    assert not is_running(int((folder / "pid").read_text()))


def fixed_actors(node):
    if isinstance(node, Child):
        yield node
    for child in node._children if isinstance(node, Supervisor) else ():
        yield from fixed_actors(child)


@pytest.mark.slow
async def test_each_fixed_actor_crashes_while_a_turn_runs(enso, bot):
    async def fault():
        raise RuntimeError("injected")

    async with enso.running() as env:
        bot.say(WAIT)
        await eventually(enso.calls)
        actors = list(fixed_actors(env.parts.tree))
        assert {"persistence", "control", "router"} <= {actor.name for actor in actors}
        for actor in actors:
            actor._ctx.spawn(fault)
            bot.say(f"SAY: {actor.name}")
            await eventually(lambda: (actor.restarts, actor.state) == (1, "running"))  # noqa: B023
        (enso.home.workspace("default") / "go").touch()
        await eventually(lambda: len(bot.replies()) > len(actors))
    assert bot.replies() == ["first", *(actor.name for actor in actors)]
