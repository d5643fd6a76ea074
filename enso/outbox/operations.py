"""Sending outside a reply, and seeing what became of it."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import apsw
import trio
from attrs import evolve, frozen

from enso.core.errors import EnsoError, check_size
from enso.core.place import Place
from enso.history.keeping import doer_of
from enso.history.store import record_lasting
from enso.operations import ROUTINE, Change, Env, Numbered, Tool, operation, path_changes
from enso.outbox import files, store
from enso.outbox.delivery import Delivery, UnconfirmedSends, sole_sender
from enso.outbox.model import Outgoing
from enso.outbox.places import destination, destination_changes
from enso.sandbox import exposure
from enso.transports.base import NobodyThere, TryLater

WATCH_SECONDS = 10.0  # How long a sender waits to hear of delivery by the service.
ALONE_SECONDS = 60.0  # How long it delivers by itself when there is none.
MAX_KEY = 200


@frozen
class Send:
    text: str
    to: str | None = None
    action_key: str | None = None


@frozen
class Attach:
    file: str
    caption: str = ""
    to: str | None = None
    action_key: str | None = None


@frozen
class List:
    limit: int = 20
    state: Literal["queued", "delivered", "parked", "dropped"] | None = None
    to: str | None = None


@frozen
class Sent:
    """`state` is delivered, or queued with the reason in `waiting`."""

    ok: bool
    id: int
    to: Place
    state: str
    receipts: list[str]
    waiting: str | None = None
    repeated: bool = False  # Its key had been used, so this describes the earlier message.


async def _send_changes(request: Send | Attach, env: Env) -> list[Change]:
    place = await destination(request.to, env)
    changes = destination_changes(place, env)
    if isinstance(request, Send):
        return [Change(f"{change.text}:\n{request.text}") for change in changes]
    changes = [Change(f"{change.text}:\n{request.file}\n{request.caption}") for change in changes]
    return path_changes(request.file, "read", env) + changes


@operation(
    "outbox.send",
    effect=_send_changes,
    for_guests=True,
    tool=Tool(
        "message_send",
        "Send a Markdown message now, apart from your final reply. Without `to` (the platform and "
        "the chat's id, as PLATFORM:ID) it goes where this turn, job or beat reports. A message "
        "with an `action_key` is sent only once.",
    ),
)
async def send(request: Send, env: Env) -> Sent:
    check_size("The message", len(request.text.encode(errors="replace")))
    if not request.text.strip():
        raise EnsoError("The message is empty.")
    place = await destination(request.to, env)
    return await _queue(place, request.text, None, request.action_key, env)


@operation("outbox.attach", effect=_send_changes, for_guests=True)
async def attach(request: Attach, env: Env) -> Sent:
    check_size("The caption", len(request.caption.encode(errors="replace")))
    if not (file := Path(request.file)).is_file():
        raise EnsoError(f"{file} is not a file." if file.exists() else f"There is no file {file}.")
    size = file.stat().st_size
    if not size:
        raise EnsoError(f"{file} is empty.")
    place = await destination(request.to, env)
    limit = env.parts.transports.get(place.transport).max_upload
    if limit:
        check_size(str(file), size, limit)
        file = await trio.to_thread.run_sync(files.keep, env.home, file)
    return await _queue(place, request.caption, file, request.action_key, env)


@operation("outbox.list", effect=ROUTINE)
async def list_messages(request: List, env: Env) -> list[Outgoing]:
    chat = Place.parse(request.to).chat if request.to else None
    rows = await env.db.read(store.recent, min(max(request.limit, 0), 1 << 31), request.state, chat)
    await exposure.expose_to(env, [f"message:{row.id}" for row in rows])
    return rows


@operation("outbox.retry", effect=ROUTINE)
async def retry(request: Numbered, env: Env) -> Sent:
    row = await env.db.write(store.reconsider, request.id, "queued")
    return await _follow(row.id, row.place, env)


async def _drop_changes(request: Numbered, env: Env) -> list[Change]:
    """An agent may withdraw its own message, but not a warning or a question about it."""
    row = await env.db.read(store.get, request.id)
    if row.source == env.caller.name and row.kind == "background" and row.turn_id:
        return []
    return [Change(f"Drop message {row.id} to {row.place}, so that it is never sent:\n{row.text}")]


@operation("outbox.drop", effect=_drop_changes)
async def drop(request: Numbered, env: Env) -> Outgoing:
    row = await env.db.write(store.reconsider, request.id, "dropped")
    files.release(env.home, row.file or files.overflow_path(env.home, row.id))
    return row


async def _queue(place: Place, text: str, file: Path | None, key: str | None, env: Env) -> Sent:
    caller = env.caller
    doer = await doer_of(env)

    def add(db: apsw.Connection) -> tuple[int, bool]:
        # A beat keeps its own record of keys, by which one that failed may be tried again.
        is_recorded_elsewhere = key and env.parts.claim_action(db, caller, key)
        our_key = None if is_recorded_elsewhere else key or None
        record_lasting(db, doer, f"the message to {place}")
        id, is_new = store.add_sent(db, place, text, caller.name, caller.turn_id, file, our_key)
        exposure.hand_on(db, doer, f"message:{id}")
        env.parts.note_sent(db, caller)
        return id, is_new

    try:
        check_size("The action key", len((key or "").encode()), MAX_KEY)
        id, is_new = await env.db.write(add)
    except EnsoError:
        files.release(env.home, file)
        raise
    if not is_new:
        files.release(env.home, file)
    return evolve(await _follow(id, place, env), repeated=not is_new)


async def _follow(id: int, place: Place, env: Env) -> Sent:
    """See a queued message delivered, parked or held up."""
    if env.parts.tree is None:
        await _deliver_alone(place, env)
        row = await env.db.read(store.progress, id)
        reason = f"{row.error or ''} Enso is not running; it will deliver this when it starts."
    else:
        row = await _watch(id, env)
        reason = f"{row.error or 'Its chat is busy.'} Enso will deliver it when it can."
    if row.state in ("parked", "dropped"):
        raise EnsoError(
            f"Message {id} to {row.place} is {row.state}. {row.error or ''}".strip(),
            hint=f"Once that is put right: enso message retry {id}" if row.error else "",
        )
    waiting = reason.strip() if row.state == "queued" else None
    return Sent(True, id, row.place, row.state, row.receipts, waiting)


async def _watch(id: int, env: Env) -> Outgoing:
    deadline = trio.current_time() + WATCH_SECONDS
    pause = 0.005
    while True:
        await trio.sleep(pause := min(pause * 1.5, 0.2))
        row = await env.db.read(store.progress, id)
        if row.state != "queued" or row.error or trio.current_time() > deadline:
            return row


async def _deliver_alone(place: Place, env: Env) -> None:
    # A service that has only just started holds the lock, and its first tick finds the message.
    with trio.move_on_after(WATCH_SECONDS) as scope, suppress(TryLater, NobodyThere):
        async with sole_sender(env.home):
            scope.relative_deadline = ALONE_SECONDS
            await Delivery(place.chat, env, UnconfirmedSends()).flush()
