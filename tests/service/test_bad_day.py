"""Whatever goes wrong, Enso keeps working or says why not, and loses nothing it accepted."""

import shutil
import subprocess
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import apsw
import pytest

from actors import Child, Supervisor
from enso.home.paths import Home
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


@pytest.mark.real
def test_the_disk_fills(enso, bot):
    disk = enso.user_home / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", disk], check=True)
    try:
        enso.home = Home(shutil.move(enso.home.root, disk / "home"))
        enso.environ["ENSO_HOME"] = str(enso.home.root)
        service = enso.serve()
        bot.say(WAIT)
        until(enso.calls)
        enso.sql("PRAGMA wal_checkpoint(TRUNCATE)")
        with suppress(OSError):
            (disk / "filler").write_bytes(bytes(8 << 20))
        (enso.home.workspace("default") / "go").touch()
        bot.say("SAY: second")
        until(lambda: "disk is full" in problems(enso))
        assert bot.replies() == []

        (disk / "filler").unlink()
        until(lambda: len(bot.replies()) == 2)
        assert bot.replies() == ["first", "second"]
        assert (service.poll(), problems(enso), len(enso.calls())) == (None, "", 2)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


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
        ran = await enso.call("service.work.run_job", name="probe")
    assert (ran["status"], enso.calls()) == ("prerun_error", [])
    assert not is_running(int((folder / "pid").read_text()))


def fixed_actors(node):
    if isinstance(node, Child):
        yield node
    for child in node._children if isinstance(node, Supervisor) else ():
        yield from fixed_actors(child)


async def test_each_fixed_actor_crashes_while_a_turn_runs(enso, bot):
    async def fault():
        raise RuntimeError("injected")

    async with enso.running() as env:
        bot.say(WAIT)
        await eventually(enso.calls)
        actors = list(fixed_actors(env.part(Supervisor)))
        assert {"persistence", "control", "router"} <= {actor.name for actor in actors}
        for actor in actors:
            actor._ctx.spawn(fault)
            bot.say(f"SAY: {actor.name}")
            await eventually(lambda: (actor.restarts, actor.state) == (1, "running"))  # noqa: B023
        (enso.home.workspace("default") / "go").touch()
        await eventually(lambda: len(bot.replies()) > len(actors))
    assert bot.replies() == ["first", *(actor.name for actor in actors)]
