"""Creating, reading and steering beats."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo

import apsw
from attrs import Factory, asdict, evolve, frozen

from enso.beats import lifecycle, store
from enso.beats.assessment import answer_of, run_gate
from enso.beats.definition import Definition, drafted, moment, patched
from enso.beats.model import GATE, Action, Beat, BeatRun, Check, Event, has_come
from enso.beats.prompt import LATE
from enso.core.errors import EnsoError, check_size
from enso.core.files import write_atomic
from enso.core.schedule import Schedule
from enso.core.times import now
from enso.operations import Env, operation
from enso.outbox.places import callers_place

MAX_CHECKPOINT = 16 * 1024
MAX_MESSAGE = 64 * 1024
RECENT_RUNS = 5


@frozen
class BeatDetail(Beat):
    directory: Path = Path()
    warnings: list[str] = Factory(list)
    pending: list[Event] = Factory(list)
    actions: list[Action] = Factory(list)
    runs: list[BeatRun] = Factory(list)


@frozen
class Tried:
    ok: bool
    check: Check
    exit_code: int | None
    stdout: str
    stderr: str
    error: str | None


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
class Update:
    ref: str
    changes: dict[str, Any]
    if_revision: int | None = None


@frozen
class Wait(Named):
    followup_at: str | None = None
    checkpoint: str | None = None


@frozen(kw_only=True)
class Keyed(Named):
    key: str


@frozen(kw_only=True)
class ActionResult(Keyed):
    status: Literal["succeeded", "failed", "uncertain"]


@operation("beats.create")
async def create(request: Definition, env: Env) -> BeatDetail:
    """Create a beat: one action in the future, or a situation followed until it is settled."""
    workspace = request.workspace or env.caller.workspace
    given = evolve(request, workspace=workspace, notify=request.notify or callers_place(env))
    draft = drafted(given, env.home, env.config, now())
    beat = await env.db.write(lifecycle.create, draft, env.caller)
    _write_gate(env, beat, request.gate_script)
    return await _changed(beat, env)


@operation("beats.update")
async def update(request: Update, env: Env) -> BeatDetail:
    config = env.config

    def redraft(beat: Beat) -> Beat:
        given = patched(beat, request.changes)
        draft = drafted(given, env.home, config, now())
        scripts.append(given.gate_script)
        return draft

    scripts: list[str | None] = []
    beat = await env.db.write(
        lifecycle.update, request.ref, env.caller, redraft, request.if_revision
    )
    _write_gate(env, beat, scripts[-1])
    return await _changed(beat, env)


@operation("beats.list")
async def list_beats(request: ListBeats, env: Env) -> list[Beat]:
    return await env.db.read(store.list_beats, request.all)


@operation("beats.show")
async def show(request: Named, env: Env) -> BeatDetail:
    return await env.db.read(_detail, request.ref, env.home.heartbeat)


@operation("beats.history")
async def history(request: History, env: Env) -> list[Event]:
    """The newest events, oldest first."""
    beat = await env.db.read(store.find, request.ref)
    return (await env.db.read(store.history, beat.id, request.before, request.limit))[::-1]


@operation("beats.check")
async def check(request: Named, env: Env) -> Tried:
    """Try the gate, recording nothing and starting no agent."""
    beat = await env.db.read(store.find, request.ref)
    if not beat.gate:
        raise EnsoError(f"{beat.ref} has no gate.")
    gate = await run_gate(env, beat)
    answer = answer_of(gate)
    error = answer.text if answer.check == "failed" else answer.crash or None
    return Tried(not error, answer.check, gate.exit_code, gate.stdout, gate.stderr, error)


@operation("beats.pause")
async def pause(request: Named, env: Env) -> BeatDetail:
    beat = await env.db.write(lifecycle.pause, request.ref, env.caller, request.message)
    return await _changed(beat, env)


@operation("beats.resume")
async def resume(request: Named, env: Env) -> BeatDetail:
    ref, root = request.ref, env.home.heartbeat
    beat = await env.db.write(lifecycle.resume, ref, env.caller, request.message, root)
    return await _changed(beat, env)


@operation("beats.cancel")
async def cancel(request: Named, env: Env) -> BeatDetail:
    beat = await env.db.write(lifecycle.close, request.ref, env.caller, "cancelled", _why(request))
    return await _changed(beat, env)


@operation("beats.complete")
async def complete(request: Named, env: Env) -> BeatDetail:
    beat = await env.db.write(lifecycle.close, request.ref, env.caller, "fulfilled", _why(request))
    return await _changed(beat, env)


@operation("beats.wait")
async def wait(request: Wait, env: Env) -> BeatDetail:
    check_size("The checkpoint", len((request.checkpoint or "").encode()), MAX_CHECKPOINT)
    beat = await env.db.read(store.find, request.ref)
    zone = ZoneInfo(beat.timezone) if beat.timezone else env.config.zone
    followup = moment(request.followup_at, zone) if request.followup_at else None
    if has_come(followup, now() - LATE):
        raise EnsoError(f"The follow-up time {request.followup_at} has passed.")
    beat = await env.db.write(
        lifecycle.wait, beat.ref, env.caller, _why(request), followup, request.checkpoint
    )
    return await _changed(beat, env)


@operation("beats.note")
async def note(request: Named, env: Env) -> Beat:
    return await env.db.write(lifecycle.note, request.ref, env.caller, _why(request))


@operation("beats.action")
async def action(request: Keyed, env: Env) -> Action:
    if not re.fullmatch(r"\S(.{0,198}\S)?", request.key):
        raise EnsoError("An action's key is one line of up to 200 characters, like email-shop.")
    return await env.db.write(
        lifecycle.begin_action, request.ref, env.caller, request.key, request.message
    )


@operation("beats.action_result")
async def action_result(request: ActionResult, env: Env) -> Action:
    return await env.db.write(
        lifecycle.end_action, request.ref, env.caller, request.key, request.status, request.message
    )


def _why(request: Named) -> str:
    if not request.message.strip():
        raise EnsoError("The message is empty.", hint="Say what happened, for the beat's history.")
    return request.message


def _write_gate(env: Env, beat: Beat, script: str | None) -> None:
    directory = env.home.heartbeat / beat.ref
    if script:
        write_atomic(directory / GATE, script.replace("\r\n", "\n").rstrip("\n") + "\n", 0o755)
    elif beat.gate:
        directory.mkdir(parents=True, exist_ok=True)


async def _changed(beat: Beat, env: Env) -> BeatDetail:
    # Read first: once woken, a beat that is due may move on before its creator has seen it.
    detail = await env.db.read(_detail, beat.ref, env.home.heartbeat)
    env.changed("beat", beat.ref)
    return evolve(detail, warnings=[] if beat.closed_at else list(_warnings(beat, env)))


def _warnings(beat: Beat, env: Env) -> Iterator[str]:
    yield from env.unattended
    if not env.config.heartbeat.enabled:
        yield "No beat is checked until you run: enso config set heartbeat.enabled true"
    if beat.has_expired(now()):
        yield "Its expires_at has passed, so it expires at once."
    elif has_come(beat.due_at, now() - LATE):
        yield "Its time has passed, so it runs at once."
    if beat.schedule:
        surprises = Schedule.parse(beat.schedule, env.config.zone).warnings
        yield from (f"schedule: {each}" for each in surprises)


def _detail(db: apsw.Connection, ref: str, root: Path) -> BeatDetail:
    beat = store.find(db, ref)
    return BeatDetail(
        **asdict(beat, recurse=False),
        directory=root / beat.ref,
        pending=store.pending(db, beat.id),
        actions=store.actions(db, beat.id),
        runs=store.runs(db, beat.id, RECENT_RUNS),
    )
