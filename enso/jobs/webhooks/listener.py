"""The actor that keeps a socket open wherever config.json says, and none if it names no port."""

import logging
from contextlib import suppress

import trio
from attrs import Factory, define

from actors import Actor, Child, Context, Node, Ref
from enso.config.model import WebhookSettings
from enso.core.redact import keep_secret
from enso.engine import Env
from enso.engine.wakeups import ConfigChanged, Tick
from enso.jobs import events
from enso.outbox import notices
from enso.outbox.places import owners_place
from enso.store import StorageError

SUBJECT = "webhooks"
log = logging.getLogger(__name__)


@define
class Listener(Actor[Tick]):
    """A port that cannot be had is reported once and tried on each tick. It stops nothing else."""

    env: Env
    _settings: WebhookSettings = WebhookSettings()  # Those that are in force.
    _serving: trio.CancelScope = Factory(trio.CancelScope)
    _sockets: list[trio.SocketListener] = Factory(list)

    async def start(self, ctx: Context[Tick]) -> None:
        for secret in (await self.env.db.read(events.secrets)).values():
            keep_secret(secret)
        await self.receive(Tick(), ctx)

    async def receive(self, message: Tick, ctx: Context[Tick]) -> None:
        wanted = self.env.config.webhooks
        if wanted == self._settings:
            return
        self._serving.cancel()
        while self._sockets:
            await self._sockets.pop().aclose()
        self._settings = WebhookSettings()
        with suppress(StorageError):  # Only a notice is lost.
            await self._listen(wanted, ctx)

    async def _listen(self, wanted: WebhookSettings, ctx: Context[Tick]) -> None:
        if wanted.port is None:
            return
        where = f"{wanted.host}, port {wanted.port}"
        try:
            self._sockets = await trio.open_tcp_listeners(wanted.port, host=wanted.host)
        except (OSError, UnicodeError) as error:
            await self._report(f"Enso cannot listen for webhooks on {where}", error)
            return
        self._settings = wanted
        self._serving = trio.CancelScope()
        ctx.spawn(_serve, self.env, list(self._sockets), self._serving)
        log.info("Listening for webhooks on %s", where)
        await self.env.db.write(notices.settle, SUBJECT)

    async def _report(self, problem: str, error: Exception) -> None:
        text = (
            f"{problem} ({getattr(error, 'strerror', None) or error}). It tries again each minute. "
            "To choose another port, run `enso config set webhooks.port PORT`."
        )
        if await self.env.db.read(notices.last_told, SUBJECT) != problem:
            log.error("%s", text)
            place = owners_place(self.env)
            await self.env.db.write(notices.tell_once, SUBJECT, problem, place, text)


async def _serve(env: Env, sockets: list[trio.SocketListener], scope: trio.CancelScope) -> None:
    # Imported here, so that a home without webhooks does not carry an HTTP server.
    from enso.jobs.webhooks.http import Server
    from enso.jobs.webhooks.receiver import Receiver

    with scope:
        await trio.serve_listeners(Server(Receiver(env).answer).serve, sockets)


def node(env: Env) -> Node:
    ref: Ref[Tick] = Ref("webhooks")
    for kind in (Tick, ConfigChanged):
        env.wakeups.on(kind, lambda _: ref.wake(Tick()))
    return Child(ref, lambda: Listener(env))
