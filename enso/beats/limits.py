"""Going on with a beat's run that a usage limit stopped. See `enso.runs.continuations`."""

from datetime import tzinfo

import apsw
from attrs import evolve

from enso.beats import lifecycle, store, verdicts
from enso.beats.model import Beat
from enso.core.text import one_line
from enso.core.times import now
from enso.outbox.model import Action, Offer
from enso.outbox.store import add_background
from enso.providers.model import Outcome, Turn
from enso.runs import continuations
from enso.runs.continuations import Continuation
from enso.runs.model import tail


def going_on(db: apsw.Connection, beat: Beat, turn: Turn) -> Turn:
    """The turn for a beat's run: in the stopped run's session, if that run was the last."""
    plan = _plan_before(db, beat)
    if plan is None or plan.seconds_left > 0:  # An early run is one that the owner asked for.
        return turn
    prompt = f"{continuations.prompt('')}\n\n{turn.prompt}"
    return evolve(turn, agent=plan.agent, session=plan.session, prompt=prompt)


def end_run(db: apsw.Connection, ref: str, outcome: Outcome, zone: tzinfo) -> None:
    """Close the beat's run. If a limit stopped it, the beat waits for the reset."""
    beat = store.find(db, ref)
    run = store.current_run(db, beat.id)
    earlier = _plan_before(db, beat)
    continuations.end(db, "beat", ref)
    plan = None
    if run and beat.state == "active" and not run.settled and not run.superseded:
        plan = continuations.plan("beat", run.id, ref, beat.workspace, outcome, earlier)
    if plan is None:
        verdicts.end_run(db, ref, outcome.status, tail(outcome.text), outcome.error, now())
        return
    store.close_run(db, beat.id, outcome.status, tail(outcome.text), outcome.error)
    lifecycle.mark_actions_uncertain(db, beat)
    problem = f"{outcome.error} {continuations.say_reset(plan.agent, plan.at, zone)}"
    store.add_event(db, beat.id, "run_failed", "enso", problem)
    next_at = beat.next_at and max(beat.next_at, plan.at)
    store.save(db, evolve(beat, problem=problem, followup_at=plan.at, next_at=next_at))
    continuations.add(db, plan)
    text = (
        f"{ref} ({one_line(beat.title, 60)}) was stopped. {problem} It goes on then, unless you "
        f"pause it: `enso heartbeat pause {ref}`"
    )
    pause = Action("Pause", "beats.pause", {"ref": ref})
    add_background(db, beat.notify, Offer(text, [pause], plan.subject), f"beat:{ref}")


def _plan_before(db: apsw.Connection, beat: Beat) -> Continuation | None:
    """The plan of the run before the open one, unless the beat has been changed since."""
    for run in store.runs(db, beat.id, 2)[1:]:
        for plan in continuations.waiting(db, "beat", beat.ref):
            if plan.stopped_id == run.id and run.revision == beat.revision:
                return plan
    return None
