"""One look at a beat: its gate and, if that gives cause, its agent."""

import logging
from zoneinfo import ZoneInfo

import trio

from enso.beats import prompt, verdicts
from enso.beats.model import Beat, RunStatus
from enso.beats.verdicts import Answer, Briefing
from enso.core.times import now
from enso.jobs.model import MAX_KEPT, tail
from enso.jobs.running import CLOSING_SECONDS
from enso.jobs.scripts import Ran, run_script
from enso.operations import Env
from enso.providers.model import Turn
from enso.providers.runner import run_background

log = logging.getLogger(__name__)


async def assess(env: Env, beat: Beat, stop: trio.CancelScope) -> None:
    """Cancelling `stop` ends the agent's run; any other cancellation counts as an interruption."""
    answer = answer_of(await run_gate(env, beat)) if beat.gate else None
    ending: tuple[RunStatus, str, str] = ("interrupted", "", "")
    try:
        if (briefing := await env.db.write(verdicts.assess, beat, answer, now())) is None:
            return
        with stop:
            ending = await _consult(env, briefing)
        if stop.cancelled_caught:
            ending = ("stopped", "", "Its beat was changed while it ran.")
        await env.db.insist(verdicts.end_run, beat.ref, *ending, now())
    except BaseException:
        with trio.move_on_after(CLOSING_SECONDS, shield=True):
            await env.db.insist(verdicts.end_run, beat.ref, *ending, now())
        raise
    log.info("Run %d ended: %s %s", briefing.run.id, ending[0], ending[2])


async def run_gate(env: Env, beat: Beat) -> Ran:
    assert beat.gate
    environ = env.child_env(beat.workspace, _variables(beat))
    return await run_script(env.home.heartbeat / beat.ref, beat.gate, environ, beat.gate_timeout)


def answer_of(gate: Ran) -> Answer:
    if gate.exit_code == 1:
        crash = f"The gate exited 1 with a Python traceback: {gate.crash}" if gate.crash else ""
        return Answer("quiet", crash=crash)
    if gate.exit_code != 0:
        return Answer("failed", gate.complaint("gate"))
    if len(gate.stdout) > MAX_KEPT:  # Cutting it would let a checkpoint pass over unseen news.
        return Answer("failed", f"The gate printed more than the limit of {MAX_KEPT:,} characters.")
    return Answer("ready", gate.stdout.strip())


async def _consult(env: Env, briefing: Briefing) -> tuple[RunStatus, str, str]:
    beat = briefing.beat
    zone = ZoneInfo(beat.timezone) if beat.timezone else env.config.zone
    variables = _variables(beat) | {"ENSO_BEAT_RUN_ID": str(briefing.run.id)}
    text = prompt.assemble(briefing, now(), zone)
    turn = Turn(beat.agent, beat.workspace, text, beat.timeout, variables)
    outcome = await run_background(env, turn, "beat", beat.ref)
    return outcome.status, tail(outcome.text), outcome.error


def _variables(beat: Beat) -> dict[str, str]:
    return {
        "ENSO_BEAT": beat.ref,
        "ENSO_BEAT_CHECKPOINT": beat.checkpoint,
        "ENSO_BEAT_NOTIFY": str(beat.notify),
    }
