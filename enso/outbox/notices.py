"""Saying something outside a reply, from anywhere in Enso."""

from enso.core.place import Place
from enso.operations import Env
from enso.outbox import store


def fallback_place(env: Env) -> Place:
    """Where a notice goes when nothing says where: `notify`, else the default terminal."""
    return env.config.notify or Place("terminal", "default")


async def notify(env: Env, place: Place | None, text: str, source: str) -> None:
    """Queue a background message. To tie one to other rows, use `store.add_background`."""
    place = place or fallback_place(env)
    await env.db.insist(store.add_background, place, text, source)
    env.changed("outbox", place.chat)
