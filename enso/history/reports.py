"""A deed as people and programs are shown it."""

from collections.abc import Iterable, Sequence
from datetime import datetime, tzinfo
from typing import Literal

import apsw
from attrs import frozen

from enso.core.text import as_code, one_line
from enso.core.wording import when
from enso.history import store
from enso.history.model import Deed, Edit, joined
from enso.history.versions import type_of

MAX_NAMED = 12  # In one line.
Action = Literal["created", "changed", "deleted"]


@frozen
class ChangeView:
    action: Action
    what: str


@frozen
class DeedView:
    id: int
    at: datetime
    workspace: str
    by: str
    undone: bool
    changes: list[ChangeView]
    cannot_undo: list[str]


def view(db: apsw.Connection, deed: Deed) -> DeedView:
    edits = joined(store.edits_of(db, deed.id))
    return DeedView(
        deed.id,
        deed.at,
        deed.workspace,
        doer_in_words(db, deed),
        deed.is_undone,
        changes_in(edits),
        [*lasting_in(edits), *(f"{label} was too large to keep" for label in unkept_in(edits))],
    )


def doer_in_words(db: apsw.Connection, deed: Deed) -> str:
    kind, name = store.origin_of(db, deed)
    if kind == "undo":
        return f"the undo of {name}"
    if kind == "turn" and name:
        return f"the turn “{one_line(name, 60)}”"
    return name or f"a {kind}"


def changes_in(edits: Sequence[Edit]) -> list[ChangeView]:
    """Each thing once. A folder is left out if something in it is named."""
    folders = {edit.label.rpartition("/")[0] for edit in edits if edit.kind == "file"}
    named = (edit for edit in edits if edit.kind != "lasting" and edit.label not in folders)
    return list(dict.fromkeys(ChangeView(_action(edit), edit.label) for edit in named))


def lasting_in(edits: Iterable[Edit]) -> list[str]:
    return list(dict.fromkeys(edit.label for edit in edits if edit.kind == "lasting"))


def unkept_in(edits: Iterable[Edit]) -> list[str]:
    """The files that were changed or deleted, and whose earlier contents are lost."""
    return [x.label for x in edits if x.kind == "file" and type_of(x.before) == "unkept"]


def _action(edit: Edit) -> Action:
    if edit.before is None:
        return "created"
    return "deleted" if edit.after is None else "changed"


def in_markdown(deed: DeedView, zone: tzinfo) -> str:
    lines = [f"Number {deed.id}, at {when(deed.at, zone)}, by {as_code(deed.by)}:"]
    for action in ("created", "changed", "deleted"):
        things = [change.what for change in deed.changes if change.action == action]
        if things:
            lines.append(f"- {action.capitalize()} {listed(things)}")
    if deed.cannot_undo:
        lines.append(f"- Cannot be taken back: {listed(deed.cannot_undo)}")
    return "\n".join(lines)


def listed(labels: Sequence[str]) -> str:
    """The first few. They are code, since an agent chose the names."""
    named = ", ".join(as_code(one_line(label, 120)) for label in labels[:MAX_NAMED])
    if len(labels) > MAX_NAMED:
        return f"{named} and {len(labels) - MAX_NAMED:,} more"
    return named
