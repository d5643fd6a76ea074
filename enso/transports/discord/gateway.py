"""The gateway: keeping a session alive, resuming it, and starting a new one within the limit."""

import json
import logging
import random
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import trio
from attrs import Factory, define, field
from trio_websocket import ConnectionClosed, WebSocketConnection

from enso.core.errors import EnsoError
from enso.core.text import duration
from enso.transports.base import BadToken, TryLater
from enso.transports.discord.api import BAD_TOKEN, Api, Json
from enso.transports.pace import Backoff
from enso.transports.remote import Remote
from enso.transports.websocket import CLOSE_SECONDS, open_websocket

EVENT = 0
HEARTBEAT = 1
IDENTIFY = 2
RESUME = 6
RECONNECT = 7
INVALID_SESSION = 9
HELLO = 10
HEARTBEAT_ACK = 11

MESSAGES = 1 << 0 | 1 << 9 | 1 << 12  # The intents for servers, their messages and direct ones.
MESSAGE_CONTENT = 1 << 15
# Discord allows one in five seconds. The rest is for a file's time, which lags behind the clock.
IDENTIFY_EVERY = 5.5
SPARE_IDENTIFIES = 20  # Discord resets the token of a bot that uses up the day's thousand.
MAX_RESUMES = 3
OPEN_SECONDS = 30.0
STEADY_SECONDS = 5.0  # A socket that lasted this long was no failure.
MAX_FRAME = 32 * 1024 * 1024  # One frame describes a whole server.
KEEP_SESSION = 4000  # Closing with the usual 1000 would end the session.
_SESSION_IS_OVER = (4007, 4009)
_FATAL = {
    4004: BAD_TOKEN,
    4010: "Discord refused the connection's shard (4010).",
    4011: "The bot is in too many servers for one connection (4011). Give Enso its own bot.",
    4012: "Discord no longer has this version of its gateway (4012). Update Enso.",
    4013: "Discord refused the intents that Enso asks for (4013). Update Enso.",
    4014: (
        "The bot may not read messages (4014). Switch on Message Content Intent on the "
        "application's Bot page, then run: enso service restart"
    ),
}
log = logging.getLogger(__name__)


class Fatal(EnsoError):
    """Discord closed the socket for a reason that trying again cannot cure."""


@define
class Session:
    id: str = field(repr=False)
    url: str
    sequence: int | None = None
    resumes: int = 0  # Tries since it was last live.


@define
class GatewayConnection:
    """The state of one socket."""

    scope: trio.CancelScope = Factory(trio.CancelScope)  # Cancelling it closes the socket.
    live_since: float | None = None
    awaits_ack: bool = False


@define
class Gateway:
    """Hands each event to `on_event`. A READY says that events may have been missed before it."""

    transport: Remote
    api: Api
    intents: int
    identified: Path  # Its time is that of the last identify, whichever process made it.
    on_event: Callable[[str, Json], None]
    _session: Session | None = None

    async def run(self) -> None:
        """Open one socket after another until cancelled, or until Discord says not to."""
        backoff = Backoff()
        while True:
            link = GatewayConnection()
            failure = await self._hold(link)
            self.transport.lost(failure)
            if isinstance(failure, Fatal | BadToken):
                await trio.sleep_forever()  # A new token starts a new receiver.
            if link.live_since is None:
                await trio.sleep(backoff.after(failure))
            elif trio.current_time() - link.live_since > STEADY_SECONDS:
                backoff.reset()
            else:  # Discord can be reached, and the session will not wait long.
                await trio.sleep(backoff.after(failure) / 8)

    async def _hold(self, link: GatewayConnection) -> EnsoError:
        """Run one socket from its opening to its end, and return why it ended."""
        failure: EnsoError = TryLater("Discord's socket went silent.")
        try:
            async with trio.open_nursery() as nursery:
                await self._connect(link, nursery)
                nursery.cancel_scope.cancel()
        except* EnsoError as errors:
            failure = cast(EnsoError, errors.exceptions[0])
        except* ConnectionClosed as errors:
            failure = self._closed(cast(ConnectionClosed, errors.exceptions[0]))
        except* (OSError, ValueError, LookupError, TypeError) as errors:
            failure = TryLater(f"Discord's socket failed ({type(errors.exceptions[0]).__name__}).")
        return failure

    def _closed(self, closed: ConnectionClosed) -> EnsoError:
        code = closed.reason.code if closed.reason else 0
        if code in _FATAL:
            return Fatal(_FATAL[code])
        if code in _SESSION_IS_OVER:
            self._session = None
        return TryLater(f"Discord's socket closed ({code:d}).")

    async def _connect(self, link: GatewayConnection, nursery: trio.Nursery) -> None:
        if self._session and self._session.resumes < MAX_RESUMES:
            self._session.resumes += 1
            url = self._session.url
        else:
            self._session = None
            url = await self._leave_to_identify()
        url = f"{url.rstrip('/')}/?v=10&encoding=json"
        link.scope.relative_deadline = OPEN_SECONDS
        with link.scope:
            async with open_websocket(nursery, self.api.http, url, MAX_FRAME) as socket:
                try:
                    while True:
                        await self._read(await socket.get_message(), socket, link, nursery)
                finally:
                    with trio.move_on_after(CLOSE_SECONDS, shield=True):
                        await socket.aclose(KEEP_SESSION)

    async def _leave_to_identify(self) -> str:
        """Wait until a new session may be started, and return the address for it."""
        with suppress(FileNotFoundError):
            wait = self.identified.stat().st_mtime + IDENTIFY_EVERY - time.time()
            await trio.sleep(min(max(wait, 0), IDENTIFY_EVERY))
        answer = await self.api.get("/gateway/bot")
        limit = answer["session_start_limit"]
        if limit["remaining"] <= SPARE_IDENTIFIES:
            wait = limit["reset_after"] / 1000 + 1
            reason = (
                "The bot has nearly used up the day's connections, and Discord would reset its "
                f"token. Enso connects again in {duration(wait)}."
            )
            raise TryLater(reason, wait)
        return str(answer["url"])

    async def _read(
        self,
        text: str | bytes,
        socket: WebSocketConnection,
        link: GatewayConnection,
        nursery: trio.Nursery,
    ) -> None:
        frame = json.loads(text)
        op = frame["op"]
        if op == HELLO:
            nursery.start_soon(self._keep_beating, socket, link, frame["d"]["heartbeat_interval"])
            await self._introduce(socket)
        elif op == EVENT:
            self._dispatch(frame, link)
        elif op == HEARTBEAT:
            await self._beat(socket)
        elif op == HEARTBEAT_ACK:
            link.awaits_ack = False
        elif op == RECONNECT:
            raise TryLater("Discord asked for a new socket.")
        elif op == INVALID_SESSION:
            if not frame.get("d"):
                self._session = None
            raise TryLater("Discord ended the session.")
        if link.live_since is not None:
            self.transport.heard("connected")

    async def _introduce(self, socket: WebSocketConnection) -> None:
        token = self.api.settings().bot_token
        if self._session:
            resume = {"token": token, "session_id": self._session.id, "seq": self._session.sequence}
            await _send(socket, RESUME, resume)
        else:
            self._note_identify()
            properties = {"os": sys.platform, "browser": "enso", "device": "enso"}
            identify = {"token": token, "intents": self.intents, "properties": properties}
            await _send(socket, IDENTIFY, identify)

    def _note_identify(self) -> None:
        with suppress(OSError):  # A full disk must not keep Enso from connecting.
            self.identified.parent.mkdir(parents=True, exist_ok=True)
            self.identified.touch()

    def _dispatch(self, frame: Json, link: GatewayConnection) -> None:
        name = frame["t"]
        if name == "READY":
            self._note_identify()  # Discord counts from when it heard, which is no later than now.
            self._session = Session(frame["d"]["session_id"], frame["d"]["resume_gateway_url"])
        if self._session is None:
            return
        self._session.sequence = frame.get("s") or self._session.sequence
        if name in ("READY", "RESUMED"):
            self._session.resumes = 0
            link.live_since = trio.current_time()
            link.scope.deadline = float("inf")
        try:
            self.on_event(name, frame["d"])
        except Exception:
            log.exception("An event from Discord could not be handled: %.40s", name)

    async def _keep_beating(
        self, socket: WebSocketConnection, link: GatewayConnection, every_ms: int
    ) -> None:
        """Send heartbeats, and close the socket if one is still unanswered at the next."""
        await trio.sleep(every_ms / 1000 * random.random())
        with suppress(ConnectionClosed):
            while not link.awaits_ack:
                link.awaits_ack = True
                await self._beat(socket)
                await trio.sleep(every_ms / 1000)
            link.scope.cancel()

    async def _beat(self, socket: WebSocketConnection) -> None:
        await _send(socket, HEARTBEAT, self._session.sequence if self._session else None)


async def _send(socket: WebSocketConnection, op: int, data: Any) -> None:
    await socket.send_message(json.dumps({"op": op, "d": data}))
