"""Where a message goes when nothing says where."""

from enso.core.place import TERMINAL, Place
from enso.operations import Change, Env
from enso.transports.catalog import check_destination, check_platform


def owners_place(env: Env) -> Place:
    """Where the owner is told things: `notify`, else their own chat, else the default terminal."""
    config = env.config
    if config.notify:
        return config.notify
    for account in config.owners:
        if config.private_binding(account):
            return Place.parse(account)
    return Place(TERMINAL, "default")


def callers_place(env: Env) -> Place:
    """Where the caller's messages go unless it says: its beat's or job's place, else its chat."""
    saved = env.caller.get("BEAT_NOTIFY") or env.caller.get("JOB_NOTIFY")
    if saved:
        return Place.parse(saved)
    origin = env.caller.origin
    if origin:
        return origin.place
    return owners_place(env)


async def destination(to: str | None, env: Env) -> Place:
    """The place that `to` names, or else the caller's. Raises if nothing could be sent there."""
    place = check_platform(Place.parse(to) if to else callers_place(env))
    if place.transport == TERMINAL:
        env.home.workspace(place.channel)
        return place
    return check_destination(await env.parts.transports.get(place.transport).resolve(place))


def is_bound(place: Place, env: Env) -> bool:
    """Whether an agent may send there unasked: its own chat, a bound one, or `notify`."""
    origin = env.caller.origin
    if origin and origin.is_in_chat_of(place):
        return True
    if place.transport == TERMINAL and not env.guest_workspace:
        return not env.config.is_for_guests(place.channel)
    return any(place.chat == each.chat for each in (callers_place(env), *_known_places(env)))


def _known_places(env: Env) -> list[Place]:
    """The bound chats on the caller's side. Between a guest and the owner, it takes consent."""
    config = env.config
    own = env.guest_workspace
    if own:
        return [Place.parse(key) for key, name in config.bindings.items() if name == own]
    bound = [key for key, name in config.bindings.items() if not config.is_for_guests(name)]
    return [*map(Place.parse, bound), *config.notify_places()]


def destination_changes(place: Place | None, env: Env) -> list[Change]:
    if place is None or is_bound(place, env):
        return []
    return [Change(f"Send to {place}, which is not one of its own bound chats")]
