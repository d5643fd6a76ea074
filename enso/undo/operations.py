"""Listing what turns and runs have changed, and putting it back."""

import apsw
from attrs import frozen

from enso.core.errors import EnsoError
from enso.engine.callers import own_folders
from enso.history import reports, store
from enso.history.keeping import doer_for
from enso.history.model import Deed, Doer
from enso.history.reports import DeedView
from enso.history.versions import unescaped
from enso.operations import ROUTINE, Change, Env, Numbered, operation
from enso.operations.registry import closed_to_guests
from enso.undo import recovery, undoing
from enso.undo.undoing import Undone

MAX_LISTED = 500


@frozen
class ListDeeds:
    workspace: str | None = None
    limit: int = 20


@operation("undo.list", effect=ROUTINE, for_guests=True)
async def list_deeds(request: ListDeeds, env: Env) -> list[DeedView]:
    """An agent sees those of its own workspace."""
    if not 1 <= request.limit <= MAX_LISTED:
        raise EnsoError(f"Ask for 1 to {MAX_LISTED} of them.")
    workspace = request.workspace if env.caller.is_operator else env.caller.workspace
    await recovery.recover(env)

    def views(db: apsw.Connection) -> list[DeedView]:
        return [reports.view(db, deed) for deed in store.recent(db, workspace, request.limit)]

    return await env.db.read(views)


async def _undo_changes(request: Numbered, env: Env) -> list[Change]:
    """An agent may put back what it could have done itself."""
    deed = await env.db.read(store.find, request.id)
    if deed.workspace != env.caller.workspace and env.guest_workspace:
        raise closed_to_guests()
    home = env.home
    reach = [*own_folders(home, env.caller.variables), home.jobs, home.knowledge]
    edits = await env.db.read(store.edits_of, deed.id)
    roots = {home.root / unescaped(edit.root) for edit in edits if edit.kind == "file"}
    if deed.workspace == env.caller.workspace and not deed.is_guarded and roots <= set(reach):
        return []
    view = await env.db.read(reports.view, deed)
    return [Change(f"Undo this:\n{reports.in_markdown(view, env.config.zone)}")]


@operation("undo.put_back", effect=_undo_changes, for_guests=True)
async def put_back(request: Numbered, env: Env) -> Undone:
    await recovery.recover(env)
    deed = await env.db.read(store.find, request.id)
    return await undoing.undo(env, deed.id, _undoer(deed, env))


@operation("undo.press", effect=_undo_changes, for_guests=True)
async def press(request: Numbered, env: Env) -> str:
    """The Undo button. It returns the words that take its place."""
    if (await env.db.read(store.find, request.id)).is_undone:
        raise EnsoError("That has been undone already.")
    return (await put_back(request, env)).text


def _undoer(deed: Deed, env: Env) -> Doer:
    """What the owner has taken back, an agent may not bring back unasked."""
    doer = doer_for(env.caller)
    if doer is None:
        return Doer.once(deed.workspace, is_guarded=True)
    return Doer.once(deed.workspace, doer.conversation, is_guarded=doer.is_guarded)
