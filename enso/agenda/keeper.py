"""Putting an event back. Only writes without attendees are kept, so this never sends mail."""

import trio
from attrs import evolve

from enso.agenda import caldav, fetching
from enso.agenda.connection import connected
from enso.agenda.editing import is_same
from enso.agenda.model import accounts
from enso.engine import Env
from enso.history.model import ChangedSince, Edit


async def put_back(env: Env, edit: Edit) -> Edit | None:
    """Undo an edit, and return the edit that this was. None if there was nothing to do."""
    name, _, url = edit.subject.partition(" ")
    account = accounts(env.home).get(name)
    if account.feed:  # The name has since been given to another calendar.
        raise ChangedSince
    async with connected(account) as server:
        current = await caldav.read(server, url)
        if await trio.to_thread.run_sync(is_same, current.text, edit.before):
            return None
        if not await trio.to_thread.run_sync(is_same, current.text, edit.after):
            raise ChangedSince
        try:
            restored = await caldav.replace(server, current, edit.before)
        except caldav.Conflict:
            raise ChangedSince from None
    await fetching.read_all(env.home, [name], env.config.zone, seconds=fetching.GLANCE_SECONDS)
    return evolve(edit, before=current.text, after=restored.text)
