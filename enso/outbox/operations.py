"""Sending outside a reply, and seeing what became of it."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Literal

import trio
from attrs import evolve, frozen

from enso.core.errors import EnsoError, check_size
from enso.core.place import Place
from enso.operations import Env, operation, perform
from enso.outbox import files, store
from enso.outbox.delivery import Delivery, Doubts, sole_sender
from enso.outbox.model import Outgoing
from enso.outbox.places import callers_place
from enso.transports.base import NobodyThere, TryLater
from enso.transports.hub import Transports, transports_of

WATCH_SECONDS = 10.0  # How long a sender waits to hear of delivery by the service.
ALONE_SECONDS = 60.0  # How long it delivers by itself when there is none.
MAX_KEY = 200
_CHANNEL = {"slack": r"[A-Z0-9]+(:\d+\.\d+)?", "telegram": r"-?\d+|@\w+"}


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
class One:
    id: int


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


@operation("outbox.send")
async def send(request: Send, env: Env) -> Sent:
    check_size("The message", len(request.text.encode(errors="replace")))
    if not request.text.strip():
        raise EnsoError("The message is empty.")
    async with transports_of(env) as transports:
        place = await _destination(request.to, env, transports)
        return await _queue(place, request.text, None, request.action_key, env, transports)


@operation("outbox.attach")
async def attach(request: Attach, env: Env) -> Sent:
    check_size("The caption", len(request.caption.encode(errors="replace")))
    if not (file := Path(request.file)).is_file():
        raise EnsoError(f"{file} is not a file." if file.exists() else f"There is no file {file}.")
    if not (size := file.stat().st_size):
        raise EnsoError(f"{file} is empty.")
    async with transports_of(env) as transports:
        place = await _destination(request.to, env, transports)
        if limit := transports.get(place.transport).max_upload:
            check_size(str(file), size, limit)
            file = await trio.to_thread.run_sync(files.keep, env.home, file)
        return await _queue(place, request.caption, file, request.action_key, env, transports)


@operation("outbox.list")
async def list_messages(request: List, env: Env) -> list[Outgoing]:
    chat = Place.parse(request.to).chat if request.to else None
    return await env.db.read(store.recent, min(max(request.limit, 0), 1 << 31), request.state, chat)


@operation("outbox.retry")
async def retry(request: One, env: Env) -> Sent:
    row = await env.db.write(store.reconsider, request.id, "queued")
    async with transports_of(env) as transports:
        return await _follow(row.id, row.place, env, transports)


@operation("outbox.drop")
async def drop(request: One, env: Env) -> Outgoing:
    row = await env.db.write(store.reconsider, request.id, "dropped")
    files.release(env.home, row.file)
    return row


async def _destination(to: str | None, env: Env, transports: Transports) -> Place:
    place = Place.parse(to) if to else callers_place(env)
    if place.transport == "terminal":
        env.home.workspace(place.channel)
        return place
    transports.settings(place.transport)
    if place.transport == "slack" and place.channel.startswith(("#", "@")):
        found = await perform("transports.slack.operations.resolve", {"name": place.channel}, env)
        place = evolve(place, channel=found)
    if not re.fullmatch(_CHANNEL[place.transport], str(place).partition(":")[2]):
        raise EnsoError(
            f"{str(place)[:80]!r} is not a destination.",
            hint="Write slack:C0123456789, slack:#general, slack:@name or telegram:123456.",
        )
    return place


async def _queue(
    place: Place, text: str, file: Path | None, key: str | None, env: Env, transports: Transports
) -> Sent:
    caller, is_new = env.caller, False
    # A beat keeps its own record of keys, by which one that failed may be tried again.
    action = {"ref": beat, "key": key} if key and (beat := caller.get("BEAT")) else None
    try:
        check_size("The action key", len((key or "").encode()), MAX_KEY)
        if action:
            await perform("beats.action", action, env)
        text = text.encode(errors="replace").decode()  # A shell can pass bytes that are not text.
        id, is_new = await env.db.write(
            store.add_sent,
            place,
            text,
            caller.name,
            caller.turn_id,
            file,
            None if action else key or None,
        )
    except EnsoError:
        files.release(env.home, file)
        raise
    if not is_new:
        files.release(env.home, file)
    env.changed("outbox", place.chat)
    if action:
        await perform("beats.action_result", action | {"status": "succeeded"}, env)
    return evolve(await _follow(id, place, env, transports), repeated=not is_new)


async def _follow(id: int, place: Place, env: Env, transports: Transports) -> Sent:
    """See a queued message delivered, parked or held up."""
    if env.mode == "command":
        await _deliver_alone(place, env, transports)
        row = await env.db.read(store.progress, id)
        reason = f"{row.error or ''} Enso is not running; it will deliver this when it starts."
    else:
        env.changed("outbox", place.chat)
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
    deadline, pause = trio.current_time() + WATCH_SECONDS, 0.005
    while True:
        await trio.sleep(pause := min(pause * 1.5, 0.2))
        row = await env.db.read(store.progress, id)
        if row.state != "queued" or row.error or trio.current_time() > deadline:
            return row


async def _deliver_alone(place: Place, env: Env, transports: Transports) -> None:
    # A service that has only just started holds the lock, and its first tick finds the message.
    with trio.move_on_after(WATCH_SECONDS) as scope, suppress(TryLater, NobodyThere):
        async with sole_sender(env.home):
            scope.relative_deadline = ALONE_SECONDS
            await Delivery(place.chat, env, transports, Doubts()).flush()
