"""What Enso itself does to a beat. Each function is one transaction, with any notice in it."""

from datetime import datetime

import apsw
from attrs import evolve, frozen

from enso.beats import lifecycle, store
from enso.beats.model import (
    MAX_EVIDENCE,
    MAX_GATE_FAILURES,
    MAX_RUN_FAILURES,
    MAX_WAITS,
    RETRY,
    Action,
    Beat,
    BeatRun,
    Check,
    Event,
    RunStatus,
    earliest,
    has_come,
)
from enso.core import times
from enso.outbox.notices import settle, tell_once
from enso.sandbox import exposure

RECENT_EVENTS = 20
UNSETTLED = "The agent ended without `wait` or `complete`."


@frozen
class GateAnswer:
    """A gate's answer. `text` is the evidence, or the failure.

    `baseline` is a watched command's new output.
    """

    check: Check
    text: str = ""
    crash: str = ""
    baseline: str | None = None


@frozen
class Briefing:
    """An open run, and what its agent is told."""

    beat: Beat
    run: BeatRun
    due_at: datetime
    followup: bool
    evidence: list[Event]
    history: list[Event]
    actions: list[Action]
    previous: BeatRun | None


def assess(
    db: apsw.Connection, seen: Beat, answer: GateAnswer | None, now: datetime
) -> Briefing | None:
    """Record a check, with the gate's answer if there is one, and open a run if one is needed.

    The beat's timing moves on in the same transaction, so no restart can repeat the run.
    """
    beat = store.get(db, seen.ref)
    if beat is None or beat.revision != seen.revision or beat.has_expired(now):
        return None
    due_at = beat.due_at
    if due_at is None or due_at > now or store.current_run(db, beat.id):
        return None
    followup = has_come(beat.followup_at, now)
    if has_come(beat.next_at, now):
        beat = evolve(beat, next_at=beat.slot_after(now))
    beat = evolve(beat, last_check_at=now, last_check=answer.check if answer else "ready")
    if answer and answer.check == "failed":
        _gate_failed(db, beat, answer.text, now)
        return None
    if answer:
        beat = _gate_answered(db, beat, answer)
    evidence = store.pending(db, beat.id)
    if beat.last_check == "quiet" and not evidence and not followup:
        store.save(db, beat if beat.schedule else evolve(beat, next_at=beat.next_at or now + RETRY))
        return None
    beat = store.save(db, evolve(beat, followup_at=None) if followup else beat)
    previous = next(iter(store.runs(db, beat.id, 1)), None)
    history = [e for e in store.history(db, beat.id, limit=RECENT_EVENTS) if not e.pending]
    actions = store.actions(db, beat.id)
    run = store.add_run(db, beat)
    return Briefing(beat, run, due_at, followup, evidence, history[::-1], actions, previous)


def take_mail(db: apsw.Connection, ref: str, text: str) -> bool:
    """Make a new mail evidence, and the beat due. False if the mail has to wait.

    It waits for the end of a run, which would settle it without having seen it.
    """
    beat = store.get(db, ref)
    if beat is None or beat.state != "active" or store.current_run(db, beat.id):
        return False
    if len(store.pending(db, beat.id)) >= MAX_EVIDENCE:
        return False
    exposure.mark(db, beat.subject)  # For good, since its history and checkpoint keep mail.
    store.add_event(db, beat.id, "evidence", "mail", text)
    store.save(db, evolve(beat, next_at=earliest(beat.next_at, times.now())))
    return True


def _gate_failed(db: apsw.Connection, beat: Beat, problem: str, now: datetime) -> None:
    if not beat.gate_failures:
        store.add_event(db, beat.id, "gate_failed", "enso", problem)
    beat = evolve(
        beat,
        problem=problem,
        gate_failures=beat.gate_failures + 1,
        next_at=beat.next_at or now + RETRY,
        followup_at=now + RETRY if has_come(beat.followup_at, now) else beat.followup_at,
    )
    if beat.gate_failures >= MAX_GATE_FAILURES:
        beat = _pause_and_tell(
            db, beat, f"Its check failed {beat.gate_failures} times in a row. {problem}"
        )
    store.save(db, beat)


def _gate_answered(db: apsw.Connection, beat: Beat, answer: GateAnswer) -> Beat:
    if beat.gate_failures:
        store.add_event(db, beat.id, "gate_recovered", "enso")
    evidence = answer.text or "(The gate opened, and printed nothing.)"
    is_news = beat.watch or all(each.message != evidence for each in store.pending(db, beat.id))
    if answer.check == "ready" and is_news:
        store.add_event(db, beat.id, "evidence", "gate", evidence)
    if answer.baseline is not None:
        store.set_baseline(db, beat, answer.baseline)
    _tell_of_crash(db, beat, answer)
    problem = answer.crash or (beat.problem if beat.run_failures else "")
    return evolve(beat, gate_failures=0, problem=problem)


def _tell_of_crash(db: apsw.Connection, beat: Beat, answer: GateAnswer) -> None:
    """Tell once that the gate crashes. The traceback is not quoted, since it may hold a secret."""
    subject = f"gate:{beat.ref}"
    if not answer.crash:
        settle(db, subject)
        return
    text = (
        f"{beat.ref} ({beat.title}) cannot notice anything, because the script that checks for it "
        f"crashes.\nSee: `enso heartbeat check {beat.ref}`"
    )
    tell_once(db, subject, "crash", beat.notify, text, source=beat.subject)


def end_run(
    db: apsw.Connection, ref: str, status: RunStatus, output: str, error: str, now: datetime
) -> Beat:
    beat = store.find(db, ref)
    run = store.close_run(db, beat.id, status, output, error)
    if run is None:
        return beat
    lifecycle.mark_actions_uncertain(db, beat)
    if beat.state != "active":
        return beat
    if run.settled:
        if beat.waits >= MAX_WAITS and not beat.expires_at:
            beat = _pause_and_tell(
                db, beat, f"Its agent has looked {beat.waits} times, and it is unresolved."
            )
    elif run.superseded:
        beat = evolve(beat, next_at=beat.next_at or now)
    else:
        beat = _unsettled(db, beat, run, now)
    return store.save(db, beat)


def cut_short(db: apsw.Connection, ref: str) -> None:
    """Close a run that was cancelled, either because its beat changed or because Enso stopped."""
    run = store.current_run(db, store.find(db, ref).id)
    if run and run.superseded:
        end_run(db, ref, "stopped", "", "It was changed while it ran.", times.now())
    elif run:
        end_run(db, ref, "interrupted", "", "", times.now())


def _unsettled(db: apsw.Connection, beat: Beat, run: BeatRun, now: datetime) -> Beat:
    interrupted = run.status == "interrupted"
    if interrupted:
        problem = "Enso stopped during its run."
    else:
        problem = run.error or UNSETTLED
    store.add_event(db, beat.id, "run_failed", "enso", problem)
    beat = evolve(beat, problem=problem, run_failures=beat.run_failures + 1)
    if beat.run_failures >= MAX_RUN_FAILURES:
        return _pause_and_tell(
            db, beat, f"{beat.run_failures} runs in a row settled nothing. {problem}"
        )
    if not interrupted:
        retry = now + RETRY * beat.run_failures
        return evolve(beat, followup_at=earliest(beat.followup_at, retry))
    # An interrupted run may have acted, so only a check that was coming anyway follows it.
    if beat.due_at:
        return beat
    return _pause_and_tell(db, beat, f"{problem} It may already have acted.")


def expire(db: apsw.Connection, ref: str, now: datetime) -> None:
    beat = store.get(db, ref)
    if beat and beat.has_expired(now):
        lifecycle.end(db, beat, "expired", "enso", "Its time ran out.")
        never = beat.at and not store.runs(db, beat.id, 1)
        if beat.has_run_out:
            how = "because its schedule has ended"
        elif never:
            how = "before it could run"
        else:
            how = "without being resolved"
        _tell(db, beat, f"expired {how}.\nSee: `enso heartbeat history {beat.ref}`")


def _pause_and_tell(db: apsw.Connection, beat: Beat, why: str) -> Beat:
    store.add_event(db, beat.id, "paused", "enso", why)
    _tell(db, beat, f"is paused. {why}\nTo carry on: `enso heartbeat resume {beat.ref}`")
    return evolve(beat, state="paused", problem=why)


def _tell(db: apsw.Connection, beat: Beat, news: str) -> None:
    text = f"{beat.ref} ({beat.title}) {news}"
    tell_once(db, beat.subject, news, beat.notify, text, source=beat.subject)
