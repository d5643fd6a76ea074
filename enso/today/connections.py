"""What keeps Enso from its owner: platforms and inboxes out of reach, and undelivered messages."""

from collections.abc import Iterator, Mapping

import apsw

from enso.config.model import Config
from enso.core.place import TERMINAL, Place
from enso.core.text import count
from enso.today import store
from enso.today.model import Item, Step
from enso.transports.base import Health

_STARTING = ("not started", "connecting")


def name_of(place: Place) -> str:
    return "the terminal" if place.transport == TERMINAL else place.transport.title()


def platform_needs(
    db: apsw.Connection, config: Config, health: Mapping[str, Health]
) -> Iterator[Item]:
    """One item for each platform that is not heard, or to which messages do not get through."""
    stuck = {each.platform: each for each in store.stuck_messages(db)}
    unheard = {
        name: each.detail
        for name, each in health.items()
        if not each.receiving and each.detail not in _STARTING
    }
    for name in sorted({*unheard, *stuck}):
        waiting = stuck.get(name)
        trouble = unheard.get(name) or stuck[name].error
        steps = list(_ways_to_reconnect(config, name, trouble))
        if waiting:
            trouble = f"{count(waiting.count, 'message')} cannot be delivered. {trouble}"
            steps.append(Step.of("See what waits", "message", "list", "--state", "queued"))
            steps.append(Step.of("Give the first up", "message", "drop", waiting.first))
        since = waiting.since if waiting else None
        yield Item("platform", name, name.title(), since, "cut_off", trouble, steps=steps)


def _ways_to_reconnect(config: Config, platform: str, trouble: str) -> Iterator[Step]:
    """A platform that refuses a token names it. An outage has no step, since it ends by itself."""
    settings = config.transports.enabled().get(platform)
    if settings is None:
        yield Step.of("Connect it", "setup")
        return
    for key in settings.tokens:
        token = key.replace("_", " ")
        if token in trouble:
            purpose = f"Paste the right {token}, then press Ctrl-D"
            yield Step.of(purpose, "config", "set", f"transports.{platform}.{key}", "-")


def inbox_needs(db: apsw.Connection) -> Iterator[Item]:
    for address in store.unreachable_inboxes(db):
        steps = [
            Step.of("If its password has changed", "mail", "add", address),
            Step.of("Disconnect it", "mail", "remove", address),
        ]
        detail = "New mail starts nothing until it is back."
        yield Item("inbox", address, f"The mail of {address}", None, "cut_off", detail, steps=steps)


def parked_messages(db: apsw.Connection) -> Iterator[Item]:
    for row in store.undelivered(db, "parked", store.MOST_OF_A_KIND):
        title = f"A message to {name_of(row.place)}"
        steps = [
            Step.of("Try again", "message", "retry", row.id),
            Step.of("Give it up", "message", "drop", row.id),
        ]
        detail = row.error or ""
        yield Item("message", str(row.id), title, row.created_at, "parked", detail, steps=steps)
