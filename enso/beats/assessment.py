"""One look at a beat: its gate and, if that gives cause, its agent."""

import logging

from enso.beats import limits, prompt, verdicts, watching
from enso.beats.model import Beat
from enso.beats.verdicts import Briefing, GateAnswer
from enso.core.text import one_line
from enso.core.times import now, zone_variables
from enso.engine import Env
from enso.providers.model import Outcome, Turn
from enso.runs.agent import BackgroundWork, ask_agent
from enso.runs.lifecycle import closed_if_cut_short
from enso.runs.model import MAX_KEPT
from enso.runs.scripts import ScriptResult, run_script

log = logging.getLogger(__name__)


async def assess(env: Env, beat: Beat) -> None:
    """Cancelling ends the gate or the agent, and closes the run as stopped or interrupted."""
    answer = (await look(env, beat))[1] if beat.gate or beat.watch else None
    async with closed_if_cut_short(lambda _: env.db.write_with_retry(verdicts.cut_short, beat.ref)):
        briefing = await env.db.write(verdicts.assess, beat, answer, now())
        if briefing is None:
            return
        outcome = await _consult(env, briefing)
        await env.db.write_with_retry(limits.end_run, beat.ref, outcome, env.config.zone)
    log.info("Run %d ended: %s %s", briefing.run.id, outcome.status, outcome.error)


async def look(env: Env, beat: Beat) -> tuple[ScriptResult, GateAnswer]:
    """Run the beat's watched command or gate, and say what its result means."""
    if beat.watch:
        result = await watching.run_watch(env, beat)
        return result, await watching.compare(env, beat, result)
    assert beat.gate
    environ = env.child_env(beat.workspace, _variables(env, beat))
    directory = env.home.heartbeat / beat.ref
    async with env.script_slot():
        result = await run_script(directory, beat.gate, environ, beat.gate_timeout)
    return result, _answer_of(result)


def _answer_of(gate: ScriptResult) -> GateAnswer:
    if gate.crash:
        return GateAnswer("quiet", crash=f"Its check crashed: {gate.crash}")
    if gate.exit_code == 1:
        return GateAnswer("quiet")
    if gate.exit_code != 0:
        return GateAnswer("failed", gate.complaint("check"))
    if len(gate.stdout) > MAX_KEPT:  # Cutting it would let a checkpoint pass over unseen news.
        return GateAnswer(
            "failed", f"Its check printed more than the limit of {MAX_KEPT:,} characters."
        )
    return GateAnswer("ready", gate.stdout.strip())


async def _consult(env: Env, briefing: Briefing) -> Outcome:
    beat = briefing.beat
    zone = env.config.zone_for(beat.timezone)
    variables = _variables(env, beat) | {"ENSO_BEAT_RUN_ID": str(briefing.run.id)}
    text = prompt.assemble(briefing, now(), zone)
    turn = Turn(beat.agent, beat.workspace, text, beat.timeout, variables)
    turn = await env.db.read(limits.going_on, beat, turn)
    title = f"{beat.ref} ({one_line(beat.title, 60)})"
    work = BackgroundWork("beat", beat.ref, briefing.run.id, title, beat.notify, tuple(beat.allow))
    return await ask_agent(env, turn, work)


def _variables(env: Env, beat: Beat) -> dict[str, str]:
    return zone_variables(env.config.zone_for(beat.timezone)) | {
        "ENSO_BEAT": beat.ref,
        "ENSO_BEAT_CHECKPOINT": beat.checkpoint,
        "ENSO_BEAT_NOTIFY": str(beat.notify),
    }
