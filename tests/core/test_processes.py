import os
import subprocess

import psutil
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from enso.core import lineage, processes
from enso.core.errors import EnsoError
from enso.core.redact import keep_secret
from tests.support.harness import eventually, is_running


@pytest.fixture
def sh(tmp_path):
    async def run(script, **options):
        env = {"PATH": os.defpath}
        return await processes.run(["sh", "-c", script], cwd=tmp_path, env=env, **options)

    return run


async def test_stdin_is_written_and_closed_and_only_the_tail_is_kept(sh):
    done = await sh("cat; echo oops >&2; exit 3", stdin="a" * 500_000 + "end", max_output=10)
    assert (done.exit_code, done.stdout, done.stderr, done.cut) == (3, "aaaaaaaend", "oops\n", True)


async def test_a_timeout_ends_descendants_that_left_the_session_or_cleared_their_environment(sh):
    done = await sh(
        "setsid -f sh -c 'echo $$; exec sleep 300'; setsid env -i sleep 300 & echo $!; sleep 300",
        timeout=1,
    )
    pids = [int(line) for line in done.stdout.split()]
    assert done.timed_out and len(pids) == 2
    assert not any(map(is_running, pids))


async def test_a_hook_that_forks_and_leaves_does_not_hold_up_its_caller(sh):
    done = await sh("setsid sleep 300 & echo $!")
    assert done.ok
    assert not is_running(int(done.stdout))


async def test_an_endless_line_is_refused_and_its_writer_ended(tmp_path):
    with pytest.raises(EnsoError, match="over the limit"):
        async with processes.started(["/bin/cat", "/dev/zero"], tmp_path, {}) as child:
            await anext(processes.lines(child.stdout))
    assert not is_running(child.process.pid)


async def test_output_never_holds_a_known_secret(sh):
    keep_secret("hunter2-hunter2")
    assert (await sh("echo it is hunter2-hunter2")).stdout == "it is [redacted]\n"


async def test_a_missing_program_is_named(tmp_path):
    with pytest.raises(processes.CannotStart, match="no-such-program"):
        await processes.run(["no-such-program"], cwd=tmp_path, env={})


def test_an_owner_is_alive_only_with_its_own_boot_and_start_time():
    pid, boot, started = lineage.myself().split("@")
    assert lineage.is_alive(lineage.myself())
    assert not lineage.is_alive(f"{pid}@{boot}@{int(started) - 100}")
    assert not lineage.is_alive(f"{pid}@earlier@{started}")


@pytest.mark.parametrize("step", [3600, -3600])
def test_on_macos_an_owner_stays_alive_when_the_clock_is_set(monkeypatch, step):
    # Setting a Mac's clock moves its time of boot, but not the start that the kernel has noted.
    released = lineage.myself()
    monkeypatch.setattr("sys.platform", "darwin")
    owner = lineage.identity(os.getpid())
    assert lineage.is_alive(released)
    booted = psutil.boot_time()
    monkeypatch.setattr(psutil, "boot_time", lambda: booted + step)
    assert lineage.is_alive(owner)
    assert not lineage.is_alive(owner.replace(str(os.getpid()), str(os.getppid()), 1))


async def test_a_process_that_macos_will_not_show_is_spared_and_stops_no_sweep(
    tmp_path, monkeypatch
):
    left_behind = {"ENSO_HOME": str(tmp_path), lineage.VARIABLE: "1@earlier@1/1"}
    hidden, orphan = (subprocess.Popen(["sleep", "300"], env=left_behind) for _ in range(2))
    environ = psutil.Process.environ

    def refusing(process):
        if process.pid == hidden.pid:
            raise SystemError("proc_environ returned a result with an exception set")
        return environ(process)

    monkeypatch.setattr(psutil.Process, "environ", refusing)
    try:
        await eventually(
            lambda: all(
                lineage.VARIABLE in environ(psutil.Process(p.pid)) for p in (hidden, orphan)
            )
        )
        assert await processes.end_all(lambda: lineage.orphans(str(tmp_path))) == 1
        assert (hidden.poll(), orphan.wait()) == (None, -15)
    finally:
        for process in (hidden, orphan):
            process.kill()
            process.wait()


@given(st.lists(st.sampled_from([b"a", b"\n", b"bc\n\nd", b"\r\n"]), max_size=12))
def test_lines_do_not_depend_on_how_the_stream_is_cut(chunks):
    class Chunks:
        pending = list(chunks)

        async def receive_some(self, size):
            return self.pending.pop(0) if self.pending else b""

    async def collect():
        return [line async for line in processes.lines(Chunks())]

    whole = b"".join(chunks)
    assert trio.run(collect) == (whole.removesuffix(b"\n").split(b"\n") if whole else [])
