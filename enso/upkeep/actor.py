"""The caretaker: says in chat what would otherwise be only in a log."""

import logging

from attrs import define, frozen

from actors import Actor, Child, Context, Node, Ref
from enso.core.errors import EnsoError
from enso.core.files import sha256
from enso.core.place import Place
from enso.operations import Env
from enso.outbox.places import fallback_place
from enso.store.marks import get_mark, set_mark
from enso.upkeep import store
from enso.upkeep.errands import send_recovery
from enso.upkeep.runtime import Runtime

log = logging.getLogger(__name__)


@frozen
class Look:
    """config.json may have broken or been mended, or an update may have ended."""


@define
class Caretaker(Actor[Look]):
    env: Env

    async def receive(self, message: Look, ctx: Context[Look]) -> None:
        try:
            await self._report_config()
            await self._report_update(ctx)
        except EnsoError as error:
            log.debug("The next tick tries again: %s", error)

    async def _report_config(self) -> None:
        self.env.source.current()
        if problem := self.env.source.problem:
            text = (
                f"{problem}\n\nI am still using the last valid configuration, but could not start "
                "again like this. Mend the file, then run `enso config check`."
            )
            await tell_once(self.env, "config", sha256(str(problem)), text)
        elif await self.env.db.read(get_mark, "told:config"):
            await self.env.db.write(set_mark, "told:config", "")

    async def _report_update(self, ctx: Context[Look]) -> None:
        runtime = Runtime(self.env.home)
        if runtime.abandoned():
            ctx.spawn(send_recovery, self.env.home)
        elif (update := runtime.last_update()) and update.report_to and not runtime.unfinished():
            await tell_once(self.env, "update", update.id, update.summary, update.report_to)


async def tell_once(
    env: Env, subject: str, value: str, text: str, place: Place | None = None
) -> None:
    """Send a notice, unless the last one on this subject was for the same value."""
    if await env.db.read(get_mark, mark := f"told:{subject}") == value:
        return
    place = place or env.config.notify or await env.db.read(store.last_private_chat)
    place = place or fallback_place(env)
    if await env.db.write(store.add_news, mark, value, place, text):
        env.changed("outbox", place.chat)


def branch(env: Env) -> Node:
    caretaker: Ref[Look] = Ref("upkeep")
    for topic in ("tick", "upkeep"):
        env.on(topic, lambda _: caretaker.wake(Look()))
    return Child(caretaker, lambda: Caretaker(env))
