"""Creating, reading and steering beats."""

from functools import partial
from typing import Any, Concatenate, Literal, ParamSpec

import apsw
from attrs import evolve, frozen

from enso.authority import store as grants
from enso.beats import consent, details, lifecycle, reminders, store, watching, zones
from enso.beats.assessment import look
from enso.beats.definition import (
    AT,
    REMINDER_TITLE,
    REPEAT,
    SCHEDULE,
    Definition,
    drafted,
    moment,
    patched,
)
from enso.beats.details import BeatDetail, BeatOverview
from enso.beats.keeper import BeatKeeper, label_of
from enso.beats.model import GATE, LATE, Action, Beat, Check, Event, has_come
from enso.config.agents import OFFLINE
from enso.core.errors import EnsoError, check_size
from enso.core.fields import optional, required
from enso.core.text import one_line
from enso.core.times import now
from enso.core.wording import when
from enso.history.keeping import doer_of
from enso.operations import ROUTINE, Caller, Change, Env, Tool, operation
from enso.operations.registry import closed_to_guests
from enso.outbox.places import callers_place, destination
from enso.runs.mail import listen_for_mail
from enso.runs.rights import check_tool_rules
from enso.runs.scripts import save_script
from enso.sandbox import exposure
from enso.store.database import StoreFunction, Work

P = ParamSpec("P")
BeatAction = StoreFunction[Concatenate[str, Caller, P], Beat]
MAX_CHECKPOINT = 16 * 1024
MAX_MESSAGE = 64 * 1024


@frozen
class GateTrial:
    ok: bool
    check: Check
    exit_code: int | None
    stdout: str
    stderr: str
    error: str | None


@frozen
class Remind:
    text: str = required("The Markdown to send, exactly as the user should read it.")
    at: str | None = optional(AT)
    schedule: str | None = optional(SCHEDULE)
    repeat: str | None = optional(REPEAT)
    timezone: str | None = optional("Only to pin it; one that repeats follows the user's zone.")
    to: str | None = optional("As PLATFORM:ID; by default this chat.")


@frozen
class ListBeats:
    all: bool = False


@frozen
class Named:
    ref: str
    message: str = ""

    def __attrs_post_init__(self) -> None:
        check_size("The message", len(self.message.encode()), MAX_MESSAGE)


@frozen
class History:
    ref: str
    before: int | None = None
    limit: int = 100


@frozen
class UpdateBeat:
    ref: str
    changes: dict[str, Any]
    if_revision: int | None = None


@frozen
class Snooze(Named):
    until: reminders.Until = "hour"


@frozen
class Wait(Named):
    followup_at: str | None = None
    checkpoint: str | None = None


@frozen(kw_only=True)
class ActionKey(Named):
    key: str


@frozen(kw_only=True)
class ActionResult(ActionKey):
    status: Literal["succeeded", "failed", "uncertain"]


async def _within_reach(request: Named | History | UpdateBeat, env: Env) -> list[Change]:
    """Everyday work, except that a guest's agent has only its own workspace's beats."""
    if env.guest_workspace:
        beat = await env.db.read(store.find, request.ref)
        if beat.workspace != env.guest_workspace:
            raise closed_to_guests()
    return []


async def _create_changes(request: Definition, env: Env) -> list[Change]:
    return consent.beat_changes(None, _draft(request, env), request.gate_script, [], env)


@operation(
    "beats.create",
    effect=_create_changes,
    for_guests=True,
    tool=Tool(
        "beat_create",
        "Arrange one action by an agent in the future (`at`), or follow a situation until it is "
        "settled (`watch`). Pass on any warnings in the result.",
    ),
)
async def create(request: Definition, env: Env) -> BeatDetail:
    """Create a beat: one action in the future, or a situation followed until it is settled."""
    check_tool_rules(request.allow, env)
    draft = _draft(request, env)
    baseline = await watching.take_baseline(env, draft) if draft.watch else None

    def store_with_gate(db: apsw.Connection) -> Beat:
        beat = lifecycle.create(db, draft, env.caller)
        _save_check(db, env, beat, request.gate_script, baseline)
        return beat

    return await _change(env, None, store_with_gate)


async def _remind_changes(request: Remind, env: Env) -> list[Change]:
    return consent.beat_changes(None, await _draft_reminder(request, env), None, [], env)


@operation(
    "beats.remind",
    effect=_remind_changes,
    for_guests=True,
    tool=Tool(
        "reminder_create",
        "Have a text sent to the user at a time (`at`) or regularly (`repeat`), with Done and "
        "Snooze buttons. It needs no model, so prefer it for every plain reminder. Pass on any "
        "warnings in the result.",
    ),
)
async def remind(request: Remind, env: Env) -> BeatDetail:
    """Create a beat that sends a text at its time, with no agent."""
    draft = await _draft_reminder(request, env)
    return await _change(env, None, lambda db: lifecycle.create(db, draft, env.caller))


async def _draft_reminder(request: Remind, env: Env) -> Beat:
    text = request.text
    check_size("The reminder", len(text.encode()), MAX_MESSAGE)
    title = one_line(text.strip(), REMINDER_TITLE)
    if not title:
        raise EnsoError("The reminder is empty.")
    if not (request.at or request.repeat or request.schedule):
        raise EnsoError("A reminder needs either `at`, for one moment, or `repeat`.")
    place = await destination(request.to, env)
    given = Definition(
        title,
        text,
        completion="The reminder has been sent.",
        allowed_actions="",
        workspace=env.caller.workspace,
        at=request.at,
        repeat=request.repeat,
        schedule=request.schedule,
        timezone=request.timezone,
        agent=OFFLINE,  # It is never started, and unlike any other it stays valid.
        notify=place,
    )
    return drafted(given, env.home, env.config, now(), reminder=True)


@operation("beats.done", effect=_within_reach, for_guests=True)
async def done(request: Named, env: Env) -> str:
    await env.db.write(reminders.mark_done, request.ref, env.caller)
    return "Done."


@operation("beats.snooze", effect=_within_reach, for_guests=True)
async def snooze(request: Snooze, env: Env) -> str:
    zone = env.config.zone
    again = await env.db.write(reminders.snooze, request.ref, env.caller, request.until, zone)
    return f"Snoozed until {when(again, zone)}."


async def _update_changes(request: UpdateBeat, env: Env) -> list[Change]:
    await _within_reach(request, env)
    before = await env.db.read(store.find, request.ref)
    after = _redraft(before, request, env)
    script = patched(before, request.changes, env.config).gate_script
    granted = await env.db.read(grants.list_grants, [before.subject])
    return consent.beat_changes(before, after, script, granted, env)


@operation("beats.update", effect=_update_changes, for_guests=True)
async def update(request: UpdateBeat, env: Env) -> BeatDetail:
    check_tool_rules(request.changes.get("allow"), env)
    seen = await env.db.read(lifecycle.own, request.ref, env.caller)
    baseline = None
    if request.changes.get("watch") not in (None, "", seen.watch) and not seen.closed_at:
        baseline = await watching.take_baseline(env, _redraft(seen, request, env))

    def store_with_gate(db: apsw.Connection) -> Beat:
        before = store.find(db, request.ref)
        draft = partial(_redraft, before, request, env)
        beat = lifecycle.update(db, request.ref, env.caller, draft, request.if_revision)
        script = patched(before, request.changes, env.config).gate_script
        _save_check(db, env, beat, script, baseline)
        return beat

    changed = await _change(env, request.ref, store_with_gate)
    if changed.closed_at:
        return evolve(changed, warnings=["It has been sent. To have it come again, give --at."])
    return changed


def _redraft(before: Beat, request: UpdateBeat, env: Env) -> Beat:
    given = patched(before, request.changes, env.config)
    return drafted(given, env.home, env.config, now(), reminder=before.reminder, stored=before)


def _draft(request: Definition, env: Env) -> Beat:
    workspace = request.workspace or env.caller.workspace
    given = evolve(request, workspace=workspace, notify=request.notify or callers_place(env))
    return drafted(given, env.home, env.config, now())


@operation("beats.list", effect=ROUTINE, for_guests=True)
async def list_beats(request: ListBeats, env: Env) -> list[BeatOverview]:
    beats = await env.db.read(details.overviews, request.all, env.config.zone)
    own = env.guest_workspace
    return [beat for beat in beats if own in (None, beat.workspace)]


@operation("beats.show", effect=_within_reach, for_guests=True)
async def show(request: Named, env: Env) -> BeatDetail:
    detail = await env.db.read(details.detail, request.ref, env.home.heartbeat, env.config.zone)
    await exposure.expose_to(env, [detail.subject])
    return detail


@operation("beats.history", effect=_within_reach, for_guests=True)
async def history(request: History, env: Env) -> list[Event]:
    """The newest events, oldest first."""
    beat = await env.db.read(store.find, request.ref)
    await exposure.expose_to(env, [beat.subject])
    return (await env.db.read(store.history, beat.id, request.before, request.limit))[::-1]


@operation("beats.check", effect=_within_reach, for_guests=True)
async def check(request: Named, env: Env) -> GateTrial:
    """Try the gate, recording nothing and starting no agent."""
    beat = await env.db.read(store.find, request.ref)
    if not (beat.gate or beat.watch):
        raise EnsoError(f"{beat.ref} has no gate, and watches no command.")
    gate, answer = await look(env, beat)
    if beat.watch:  # Its output may be huge, and only the difference matters.
        gate = evolve(gate, stdout=answer.text if answer.check == "ready" else "")
    error = answer.crash or None
    if answer.check == "failed":
        error = answer.text
    return GateTrial(not error, answer.check, gate.exit_code, gate.stdout, gate.stderr, error)


@operation("beats.pause", effect=_within_reach, for_guests=True)
async def pause(request: Named, env: Env) -> BeatDetail:
    return await _steer(env, lifecycle.pause, request.ref, request.message)


@operation("beats.resume", effect=_within_reach, for_guests=True)
async def resume(request: Named, env: Env) -> BeatDetail:
    return await _steer(env, lifecycle.resume, request.ref, request.message, env.home.heartbeat)


@operation("beats.cancel", effect=_within_reach, for_guests=True)
async def cancel(request: Named, env: Env) -> BeatDetail:
    return await _steer(env, lifecycle.close, request.ref, "cancelled", request.message)


@operation("beats.complete", effect=_within_reach, for_guests=True)
async def complete(request: Named, env: Env) -> BeatDetail:
    return await _steer(env, lifecycle.close, request.ref, "fulfilled", _why(request))


@operation("beats.wait", effect=_within_reach, for_guests=True)
async def wait(request: Wait, env: Env) -> BeatDetail:
    check_size("The checkpoint", len((request.checkpoint or "").encode()), MAX_CHECKPOINT)
    beat = await env.db.read(store.find, request.ref)
    zone = env.config.zone_for(beat.timezone)
    followup = moment(request.followup_at, zone) if request.followup_at else None
    if has_come(followup, now() - LATE):
        raise EnsoError(f"The follow-up time {request.followup_at} has passed.")
    return await _steer(env, lifecycle.wait, beat.ref, _why(request), followup, request.checkpoint)


@operation("beats.note", effect=_within_reach, for_guests=True)
async def note(request: Named, env: Env) -> Beat:
    beat = await env.db.write(lifecycle.note, request.ref, env.caller, _why(request))
    return await env.db.read(details.without_mail, beat)


@operation("beats.action", effect=_within_reach, for_guests=True)
async def action(request: ActionKey, env: Env) -> Action:
    return await env.db.write(
        lifecycle.begin_action, request.ref, env.caller, request.key, request.message
    )


@operation("beats.action_result", effect=_within_reach, for_guests=True)
async def action_result(request: ActionResult, env: Env) -> Action:
    return await env.db.write(
        lifecycle.end_action, request.ref, env.caller, request.key, request.status, request.message
    )


def _why(request: Named) -> str:
    if not request.message.strip():
        raise EnsoError("The message is empty.", hint="Say what happened, for the beat's history.")
    return request.message


def _save_check(
    db: apsw.Connection, env: Env, beat: Beat, script: str | None, baseline: str | None
) -> None:
    if baseline is not None:
        store.set_baseline(db, beat, baseline)
    directory = env.home.heartbeat / beat.ref
    if script:
        save_script(directory / GATE, script)
    elif beat.gate:
        directory.mkdir(parents=True, exist_ok=True)


async def _steer(
    env: Env, act: BeatAction[P], ref: str, *args: P.args, **kwargs: P.kwargs
) -> BeatDetail:
    return await _change(env, ref, lambda db: act(db, ref, env.caller, *args, **kwargs))


async def _change(env: Env, ref: str | None, change: Work[Beat]) -> BeatDetail:
    """Change a beat or, without `ref`, make one.

    It is read in the same transaction, since once woken it may move on at once.
    """
    keeper = BeatKeeper(env.home)
    doer = await doer_of(env)
    zone = env.config.zone

    def change_and_read(db: apsw.Connection) -> BeatDetail:
        zones.follow_home(db, zone)
        before = keeper.state(db, ref) if ref else None
        beat = change(db)
        keeper.note(db, doer, beat.ref, label_of(beat), before)
        if ref is None or before != keeper.state(db, ref):
            exposure.hand_on(db, doer, beat.subject)
        return details.without_mail(db, details.detail(db, beat.ref, env.home.heartbeat, zone))

    detail = await env.db.write(change_and_read)
    if detail.closed_at:
        return detail
    warnings = list(details.warnings(detail, env))
    if detail.on_mail:
        warnings += await listen_for_mail(env)
    return evolve(detail, warnings=warnings)
