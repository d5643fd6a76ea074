"""Watching: running a beat's command, and finding how its output differs from the last."""

import re
from pathlib import Path
from tempfile import TemporaryDirectory

import trio

from enso.beats import store
from enso.beats.model import Beat
from enso.beats.verdicts import GateAnswer
from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.text import duration, one_line
from enso.core.times import zone_variables
from enso.engine import Env
from enso.runs.model import MAX_KEPT
from enso.runs.scripts import ScriptResult

MAX_OUTPUT = 16 * 1024 * 1024
_STATUSES = "ENSO_STATUSES:"
# What curl and other programs exit with when `head` or the like has stopped reading.
_CUT_OFF = (23, 141)
_LONG_LINE = 400
# A piece ends where the text says so, or one insertion would shift all that follow it.
_PIECE = re.compile(rf".{{1,{_LONG_LINE}}}?(?:>(?=<)|[,;.] |[}}\]],|$)|.{{{_LONG_LINE}}}")


async def run_watch(env: Env, beat: Beat) -> ScriptResult:
    """Run the command. Its exit code is 0 if its output can be trusted."""
    assert beat.watch
    script = f'{beat.watch}\necho "\n{_STATUSES} ${{PIPESTATUS[*]}}" >&2'
    environ = env.child_env(beat.workspace, zone_variables(env.config.zone_for(beat.timezone)))
    # Not in the workspace, where an agent could leave something for the command to load.
    env.home.heartbeat.mkdir(parents=True, exist_ok=True)
    try:
        async with env.script_slot():
            done = await processes.run(
                ["bash", "-c", script],
                cwd=env.home.heartbeat,
                env=environ,
                timeout=beat.gate_timeout,
                max_output=MAX_OUTPUT,
            )
    except EnsoError as error:
        return ScriptResult(None, trouble=f"did not run ({error})")
    if done.timed_out:
        return ScriptResult(None, trouble=f"was stopped after {duration(beat.gate_timeout)}")
    if done.cut:
        return ScriptResult(None, trouble=f"printed more than the limit of {MAX_OUTPUT:,} bytes")
    reported = re.search(rf"\n{_STATUSES} ([0-9 ]+)\n?\Z", done.stderr)
    statuses = [*map(int, reported[1].split())] if reported else [done.exit_code]
    stderr = done.stderr[: reported.start()] if reported else done.stderr
    return ScriptResult(_failure(beat.watch, statuses), done.stdout.strip(), stderr)


def _failure(command: str, statuses: list[int]) -> int:
    """The status of the first program in a pipeline that failed, or 0.

    A failed download is not a page that has become empty, but a `grep` that finds nothing is.
    """
    *earlier, last = statuses
    failed = [*(status for status in earlier if status not in _CUT_OFF), last]
    failed = [status for status in failed if status]
    searches = len(re.findall(r"\b(?:[efp]?grep|rg)\b", command))
    if set(failed) <= {1} and len(failed) <= searches:
        return 0
    return failed[0]


async def take_baseline(env: Env, beat: Beat) -> str:
    result = await run_watch(env, beat)
    if result.exit_code != 0:
        raise EnsoError(
            f"Nothing was saved. {result.complaint('watched command')}",
            hint=one_line(result.stderr.strip().rpartition("\n")[2], 300),
        )
    return result.stdout


async def compare(env: Env, beat: Beat, result: ScriptResult) -> GateAnswer:
    """Quiet if the output is as it was, and otherwise ready, with the difference."""
    if result.exit_code != 0:
        return GateAnswer("failed", result.complaint("watched command"))
    before = await env.db.read(store.baseline, beat)
    if before == result.stdout:
        return GateAnswer("quiet")
    if before is None:  # It was forgotten, or an undo has brought back an earlier command.
        return GateAnswer("quiet", baseline=result.stdout)
    try:
        changes = await _difference(env, before, result.stdout)
    except (EnsoError, OSError) as error:
        return GateAnswer("failed", f"Its output could not be compared: {error}")
    evidence = f"The output has changed; - is gone, and + is new.\n{changes}"
    return GateAnswer("ready", evidence, baseline=result.stdout)


async def _difference(env: Env, before: str, after: str) -> str:
    """By `diff`, since difflib takes minutes over a large page with many like lines."""
    with TemporaryDirectory(dir=env.home.heartbeat, prefix=".diff-") as scratch:
        for name, text in (("before", before), ("after", after)):
            await trio.to_thread.run_sync(_write_in_lines, Path(scratch, name), text)
        done = await processes.run(
            ["diff", "-a", "-U", "3", "before", "after"],
            cwd=Path(scratch),
            env=env.child_env("", {}),
            timeout=60,
            max_output=4 * MAX_OUTPUT,
        )
    if done.timed_out or done.exit_code not in (0, 1):
        raise EnsoError(one_line(done.stderr) or "diff did not finish.")
    return await trio.to_thread.run_sync(_shortened, done.stdout)


def _write_in_lines(path: Path, text: str) -> None:
    """Write the text with its long lines broken up, as a page may be all on one."""
    with path.open("w", encoding="utf-8", errors="replace") as file:
        for line in text.splitlines():
            pieces = _PIECE.findall(line) if len(line) > _LONG_LINE else [line]
            file.writelines(f"{piece}\n" for piece in pieces)


def _shortened(diff: str) -> str:
    """The difference without its heading. Of one that is too long, new lines are kept first."""
    lines = diff.splitlines()[2:]
    if len(diff) <= MAX_KEPT:
        return "\n".join(lines)
    changed = "\n".join(line for sign in "+-" for line in lines if line.startswith(sign))
    if len(changed) <= MAX_KEPT:
        return changed
    return f"{changed[:MAX_KEPT]}\n({len(changed) - MAX_KEPT:,} more characters differ.)"
