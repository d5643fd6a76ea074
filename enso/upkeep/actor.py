"""Tells the owner in chat about a broken config.json and about how an update ended."""

import logging

from attrs import define, frozen

from actors import Actor, Child, Context, Node, Ref
from enso.chat.store import last_private_chat
from enso.core.errors import EnsoError
from enso.core.files import sha256
from enso.core.place import Place
from enso.engine import Env
from enso.engine.wakeups import ConfigChanged, Tick
from enso.engine.worker import Wake
from enso.install.detached import send_recovery
from enso.install.runtime import Runtime
from enso.outbox import notices
from enso.outbox.places import fallback_place

log = logging.getLogger(__name__)


@frozen
class UpdateEnded:
    """An update may have ended."""


@define
class Notifier(Actor[Wake]):
    """Looks at config.json and the latest update when woken, and tells each piece of news once."""

    env: Env

    async def receive(self, message: Wake, ctx: Context[Wake]) -> None:
        try:
            await self._report_config()
            await self._report_update(ctx)
        except EnsoError as error:
            log.debug("The next tick tries again: %s", error)

    async def _report_config(self) -> None:
        self.env.source.current()
        problem = self.env.source.problem
        if problem:
            text = (
                f"{problem}\n\nI am still using the last valid configuration, but could not start "
                "again like this. Mend the file, then run `enso config check`."
            )
            await tell_owner(self.env, "config", sha256(str(problem)), text)
        elif await self.env.db.read(notices.last_told, "config"):
            await self.env.db.write(notices.settle, "config")

    async def _report_update(self, ctx: Context[Wake]) -> None:
        runtime = Runtime(self.env.home)
        if runtime.abandoned():
            ctx.spawn(send_recovery, self.env.home)
        elif (update := runtime.last_update()) and update.report_to and not runtime.unfinished():
            await tell_owner(self.env, "update", update.id, update.summary, update.report_to)


async def tell_owner(
    env: Env, subject: str, occasion: str, text: str, place: Place | None = None
) -> None:
    """`tell_once`, at `notify` or else wherever the owner last spoke to Enso alone."""
    if await env.db.read(notices.last_told, subject) == occasion:
        return
    config = env.config
    place = place or config.notify or await env.db.read(last_private_chat, config.guest_workspaces)
    await env.db.write(notices.tell_once, subject, occasion, place or fallback_place(env), text)


def branch(env: Env) -> Node:
    notifier: Ref[Wake] = Ref("upkeep")
    for kind in (Tick, ConfigChanged, UpdateEnded):
        env.wakeups.on(kind, lambda _: notifier.wake(Wake()))
    return Child(notifier, lambda: Notifier(env))
