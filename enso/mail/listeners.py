"""The jobs and beats that wait for mail."""

import trio
from attrs import frozen

from enso.beats import store as beats
from enso.core.place import Place
from enso.engine import Env
from enso.jobs.files import load_jobs
from enso.jobs.model import BrokenJob
from enso.mail import store
from enso.outbox.places import owners_place


@frozen
class Listener:
    query: str
    notify: Place


# By job:NAME or beat:REF. None stands for one that can take nothing now, but keeps its place.
Listeners = dict[str, Listener | None]


async def refresh(env: Env, addresses: list[str]) -> Listeners:
    """Find the listeners, give the new ones cursors, and drop those of the ones that have gone."""
    # The cursors are read first, so that one which is made meanwhile is not taken for a leftover.
    cursors = {address: await env.db.read(store.cursors, address) for address in addresses}
    found = await _find(env)
    for address in addresses:
        known = {cursor.listener for cursor in cursors[address]}
        wanted = {name for name, listener in found.items() if listener or name in known}
        if wanted != known:
            await env.db.write(store.keep_cursors, address, wanted - known, known - wanted)
    return found


async def _find(env: Env) -> Listeners:
    config = env.config
    found: Listeners = {}
    for job in await trio.to_thread.run_sync(load_jobs, env.home, config):
        if isinstance(job, BrokenJob):
            found[f"job:{job.name}"] = None
        elif job.header.on_mail:
            notify = job.header.notify or owners_place(env)
            found[f"job:{job.name}"] = Listener(job.header.on_mail, notify)
    for beat in await env.db.read(beats.list_beats, False):
        if beat.on_mail and not config.is_for_guests(beat.workspace):
            is_active = beat.state == "active"
            found[f"beat:{beat.ref}"] = Listener(beat.on_mail, beat.notify) if is_active else None
    return found
