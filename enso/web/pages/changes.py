"""What turns and runs have changed, and how to put it back."""

from attrs import evolve
from starlette.responses import Response

from enso.core.redact import redact
from enso.history import reports, store
from enso.history.model import Deed
from enso.history.reports import DeedView
from enso.store import fetch, fetch_one, scalar
from enso.web.visit import Visit


def changes(visit: Visit) -> Response:
    sql = """
        SELECT * FROM _enso_deeds
        WHERE id < coalesce(:before, 9e18) AND workspace = coalesce(:workspace, workspace)
          AND EXISTS (SELECT 1 FROM _enso_edits WHERE deed = _enso_deeds.id)
        ORDER BY id DESC LIMIT :size
    """
    workspace = visit.query("workspace") or None
    page = visit.page_before(
        lambda before, size: fetch(
            visit.db, Deed, sql, {"before": before, "workspace": workspace, "size": size}
        )
    )
    rows = [(_view(visit, deed), _address_of_doer(visit, deed)) for deed in page.items]
    # A run that made a file and removed it again has edits, but has changed nothing.
    rows = [(view, address) for view, address in rows if view.changes or view.cannot_undo]
    return visit.render("changes.html", deeds=evolve(page, items=rows))


def deed_by(visit: Visit, doer: str) -> DeedView | None:
    """Return what `turn:ID` or `run:ID` changed, if anything, and if history still has it."""
    deed = fetch_one(visit.db, Deed, "SELECT * FROM _enso_deeds WHERE doer = ?", (doer,))
    view = _view(visit, deed) if deed else None
    return view if view and (view.changes or view.cannot_undo) else None


def _view(visit: Visit, deed: Deed) -> DeedView:
    view = reports.view(visit.db, deed)
    kind, name = store.origin_of(visit.db, deed)
    if redact(name) != name:  # The view has cut the request short, perhaps inside a secret.
        return evolve(view, by=f"a {kind}")
    return view


def _address_of_doer(visit: Visit, deed: Deed) -> str | None:
    kind, _, id = deed.doer.partition(":")
    if kind == "run":
        sql = """
            SELECT iif(beat_id, printf('/beats/HB-%03d', beat_id), '/runs/' || id)
            FROM _enso_runs WHERE id = ?
        """
        address: str | None = scalar(visit.db, sql, (id,))
        return address
    if kind != "turn":
        return None
    sql = """
        SELECT min(id) FROM _enso_messages
        WHERE conversation = ? AND turn_id = ? AND +workspace IS NOT NULL
    """
    message = scalar(visit.db, sql, (deed.conversation, id))
    return f"/memory/messages/{message}#m{message}" if message else None
