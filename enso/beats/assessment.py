"""One look at a beat: its gate and, if that gives cause, its agent."""

import logging

from enso.beats import limits, prompt, verdicts
from enso.beats.model import Beat
from enso.beats.verdicts import Briefing, GateAnswer
from enso.core.text import one_line
from enso.core.times import now
from enso.engine import Env
from enso.providers.model import Outcome, Turn
from enso.runs.agent import BackgroundWork, ask_agent
from enso.runs.lifecycle import closed_if_cut_short
from enso.runs.model import MAX_KEPT
from enso.runs.scripts import ScriptResult, run_script

log = logging.getLogger(__name__)


async def assess(env: Env, beat: Beat) -> None:
    """Cancelling ends the gate or the agent, and closes the run as stopped or interrupted."""
    answer = answer_of(await run_gate(env, beat)) if beat.gate else None
    async with closed_if_cut_short(lambda _: env.db.write_with_retry(verdicts.cut_short, beat.ref)):
        briefing = await env.db.write(verdicts.assess, beat, answer, now())
        if briefing is None:
            return
        outcome = await _consult(env, briefing)
        await env.db.write_with_retry(limits.end_run, beat.ref, outcome, env.config.zone)
    log.info("Run %d ended: %s %s", briefing.run.id, outcome.status, outcome.error)


async def run_gate(env: Env, beat: Beat) -> ScriptResult:
    assert beat.gate
    environ = env.child_env(beat.workspace, _variables(beat))
    async with env.script_slot():
        return await run_script(
            env.home.heartbeat / beat.ref, beat.gate, environ, beat.gate_timeout
        )


def answer_of(gate: ScriptResult) -> GateAnswer:
    if gate.crash:
        return GateAnswer("quiet", crash=f"The gate exited 1 with a traceback: {gate.crash}")
    if gate.exit_code == 1:
        return GateAnswer("quiet")
    if gate.exit_code != 0:
        return GateAnswer("failed", gate.complaint("gate"))
    if len(gate.stdout) > MAX_KEPT:  # Cutting it would let a checkpoint pass over unseen news.
        return GateAnswer(
            "failed", f"The gate printed more than the limit of {MAX_KEPT:,} characters."
        )
    return GateAnswer("ready", gate.stdout.strip())


async def _consult(env: Env, briefing: Briefing) -> Outcome:
    beat = briefing.beat
    zone = env.config.zone_for(beat.timezone)
    variables = _variables(beat) | {"ENSO_BEAT_RUN_ID": str(briefing.run.id)}
    text = prompt.assemble(briefing, now(), zone)
    turn = Turn(beat.agent, beat.workspace, text, beat.timeout, variables)
    turn = await env.db.read(limits.going_on, beat, turn)
    title = f"Beat {beat.ref} ({one_line(beat.title, 60)})"
    work = BackgroundWork("beat", beat.ref, briefing.run.id, title, beat.notify, tuple(beat.allow))
    return await ask_agent(env, turn, work)


def _variables(beat: Beat) -> dict[str, str]:
    return {
        "ENSO_BEAT": beat.ref,
        "ENSO_BEAT_CHECKPOINT": beat.checkpoint,
        "ENSO_BEAT_NOTIFY": str(beat.notify),
    }
