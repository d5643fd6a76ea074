"""Mail's branch of the service. It loads and connects nothing until an account has work."""

from typing import Never

from actors import Actor, Keyed, Node, Supervisor
from enso.beats.model import BeatChanged
from enso.engine import Env
from enso.engine.rounds import rounds
from enso.engine.worker import Message, Wake
from enso.jobs.model import JobsChanged
from enso.mail import listeners, store
from enso.mail.model import MailChanged, accounts


def branch(env: Env) -> Node:
    watched: set[str] = set()

    def new_watcher(address: str) -> Actor[Message[Never]]:
        from enso.mail.watcher import Watcher

        return Watcher(address, env)

    watchers: Keyed[Message[Never]] = Keyed("inboxes", new_watcher)

    async def wake_watchers() -> None:
        nonlocal watched
        addresses = accounts(env.home).names()
        waiting = await listeners.refresh(env, addresses) if addresses else {}
        needed = set()
        for address in addresses:
            unfinished = await env.db.read(store.unfinished, address)
            if unfinished or any(waiting.values()):
                needed.add(address)
        for address in needed | watched:  # One that is no longer needed has to hang up.
            watchers.wake(address, Wake())
        watched = needed

    also_on = (JobsChanged, BeatChanged, MailChanged)
    return Supervisor("mail", watchers, rounds(env, "listeners", wake_watchers, *also_on))
