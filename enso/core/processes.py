"""The one way to run another program: bounded output, a timeout, and nothing left behind."""

import math
import os
import signal
import subprocess
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from itertools import filterfalse
from pathlib import Path

import psutil
import trio
from attrs import frozen

from enso.core import disk, lineage
from enso.core.errors import EnsoError
from enso.core.redact import hide_secrets

MAX_LINE = 64 * 1024 * 1024
MAX_LINES = 1_000_000
MAX_STREAM = 1024 * 1024 * 1024
MAX_OUTPUT = 1024 * 1024
TERM_GRACE = 2.0
PIPE_GRACE = 1.0
_CHUNK = 256 * 1024


class CannotStart(EnsoError):
    """The program, or its working directory, is missing or not usable."""

    def __init__(self, program: str, reason: str, hint: str = "") -> None:
        super().__init__(f"Cannot start {program} ({reason}).", hint=hint)
        self.reason = f"{reason}. {hint}" if hint else reason


@frozen
class Finished:
    """How a program ended. The outputs are tails, and `cut` says that stdout lost its start."""

    exit_code: int
    stdout: str
    stderr: str
    timed_out: bool = False
    cut: bool = False

    @property
    def ok(self) -> bool:
        return self.exit_code == 0 and not self.timed_out


class Tail:
    """The last `limit` bytes of a stream."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._data = bytearray()
        self.cut = False

    async def fill(self, stream: trio.abc.ReceiveStream) -> None:
        while chunk := await stream.receive_some(_CHUNK):
            self._data += chunk
            if len(self._data) > self._limit:
                del self._data[: -self._limit]
                self.cut = True

    @property
    def text(self) -> str:
        return hide_secrets(self._data.decode(errors="replace"))

    @property
    def exact(self) -> str:
        return os.fsdecode(bytes(self._data))


async def lines(
    stream: trio.abc.ReceiveStream, limit: int = MAX_LINE
) -> AsyncGenerator[bytes, None]:
    """The lines of a stream. One longer than `limit`, or a flood of them, raises EnsoError."""
    pending = bytearray()
    count = 0
    size = 0
    while chunk := await stream.receive_some(_CHUNK):
        *ends, rest = bytes(chunk).split(b"\n")
        for end in ends:
            yield bytes(pending + end)
            pending.clear()
            count += 1
            if count % 500 == 0:  # One chunk can hold a great many.
                await trio.lowlevel.checkpoint()
        pending += rest
        size += len(chunk)
        if size > MAX_STREAM or count > MAX_LINES:
            raise EnsoError(
                f"The output is over the limit of {MAX_LINES:,} lines or {MAX_STREAM:,} bytes."
            )
        if len(pending) > limit:
            raise EnsoError(f"A line of output is over the limit of {limit:,} bytes.")
    if pending:
        yield bytes(pending)


class Running:
    """A started program and its three pipes."""

    def __init__(self, process: trio.Process, mark: str) -> None:
        assert process.stdin and process.stdout and process.stderr
        self.process = process
        self.stdin = process.stdin
        self.stdout = process.stdout
        self.stderr = process.stderr
        self._mark = mark
        self.tidy = False  # Set once it has exited and closed its pipes by itself.

    async def end(self) -> None:
        """End the program and all it started: SIGTERM, a short grace, then SIGKILL."""
        await end_all(lambda: lineage.marked(self._mark, self.process.pid))


@asynccontextmanager
async def started(
    argv: Sequence[str], cwd: Path, env: Mapping[str, str], *, is_agent: bool = False
) -> AsyncIterator[Running]:
    """Run a program during the block. Leaving early, by cancellation too, ends its whole family.

    After a tidy exit only its process group is ended, so what it put in a session of its own,
    away from our pipes, lives until the service next starts.
    """
    mark = lineage.new_mark(is_agent=is_agent)
    marks = f"{env.get(lineage.VARIABLE, '')} {mark}".strip()
    try:
        process = await trio.lowlevel.open_process(
            argv,
            cwd=cwd,
            env={**env, lineage.VARIABLE: marks, "PWD": str(cwd)},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        path = error.filename or cwd
        obstacle = disk.obstacle_behind(error, path)
        if obstacle:
            raise CannotStart(argv[0], f"{obstacle.cause}: {path}", obstacle.fix) from None
        raise CannotStart(argv[0], f"{error.strerror}: {path}") from None
    except ValueError as error:
        raise CannotStart(argv[0], str(error)) from None
    child = Running(process, mark)
    try:
        yield child
    finally:
        with trio.CancelScope(shield=True):
            if not child.tidy:
                await child.end()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
            for pipe in (child.stdin, child.stdout, child.stderr):
                await pipe.aclose()


async def run(
    argv: Sequence[str],
    *,
    cwd: Path,
    env: Mapping[str, str],
    stdin: str = "",
    timeout: float = math.inf,
    max_output: int = MAX_OUTPUT,
    is_agent: bool = False,
    exact: bool = False,
) -> Finished:
    """Run a program to its end. Cancelling ends it and all that it started.

    With `exact`, stdin and stdout keep every byte as file names do, and stdout keeps its secrets.
    """
    data = os.fsencode(stdin) if exact else stdin.encode(errors="replace")
    out = Tail(max_output)
    err = Tail(max_output)

    async def feed() -> None:
        with suppress(trio.BrokenResourceError):
            await child.stdin.send_all(data)
        await child.stdin.aclose()

    async with started(argv, cwd, env, is_agent=is_agent) as child:
        with trio.move_on_after(timeout) as clock:
            async with trio.open_nursery() as pipes:
                pipes.start_soon(feed)
                pipes.start_soon(out.fill, child.stdout)
                pipes.start_soon(err.fill, child.stderr)
                await child.process.wait()
                # Something it forked may hold the pipes open for ever.
                clock.deadline = math.inf
                pipes.cancel_scope.deadline = trio.current_time() + PIPE_GRACE
            child.tidy = not pipes.cancel_scope.cancel_called
    assert child.process.returncode is not None
    stdout = out.exact if exact else out.text
    return Finished(child.process.returncode, stdout, err.text, clock.cancelled_caught, out.cut)


async def end_all(find: Callable[[], list[psutil.Process]]) -> int:
    """End the processes that `find` lists, looking again for late forks. Returns how many."""
    victims = first = await trio.to_thread.run_sync(find)
    for sig in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
        if not victims:
            break
        for victim in victims:
            with suppress(psutil.Error):
                victim.send_signal(sig)
        with trio.move_on_after(TERM_GRACE):
            while victims := list(filterfalse(has_ended, victims)):  # noqa: ASYNC110
                await trio.sleep(0.02)
        victims += await trio.to_thread.run_sync(find)
    return len(first)


def has_ended(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.Error:
        return True


def detach(argv: Sequence[str], env: Mapping[str, str], log: Path) -> int:
    """Start a program that is meant to outlive Enso, appending its output to `log`."""
    free = {name: value for name, value in env.items() if name != lineage.VARIABLE}
    with log.open("ab") as output:
        return subprocess.Popen(
            argv,
            cwd=log.parent,
            env=free,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ).pid
