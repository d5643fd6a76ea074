"""Standing orders are the instructions and skills that every later turn obeys.

The owner is told when they change. Work that has read mail may not change them unasked, and since
nothing can hold up a command's write, they are put back until the owner allows it.
"""

import re
from functools import partial

import apsw
import trio

from enso.authority.questions import visible
from enso.core.place import Place
from enso.core.text import as_code, backticks_for
from enso.engine import Env
from enso.history import reports, restoring, store
from enso.history.model import Doer, Edit
from enso.history.vault import Vault
from enso.history.versions import Version, unescaped
from enso.history.watch import Watch
from enso.outbox.model import Action, Offer
from enso.outbox.store import add_background
from enso.providers.calls import show_diff
from enso.sandbox import exposure

MAX_SHOWN = 3000  # Characters of a change that one tap can allow.
_ORDERS = re.compile(
    r"(.*/)?(AGENTS|CLAUDE|GEMINI)(\.\w+)?\.md|(\.\w+/)?skills(/.*)?", re.IGNORECASE | re.DOTALL
)


def undo_button(deed: int, label: str = "Undo") -> Action:
    return Action(label, "undo.press", {"id": deed})


async def review(env: Env, owner: Place, watch: Watch) -> None:
    edits = await env.db.glance(store.file_edits_by, watch.doer, watch.since)
    orders = [edit for edit in edits if _ORDERS.fullmatch(unescaped(edit.subject))]
    if not orders:
        return
    if not await env.db.read(exposure.has_any, [watch.doer.key]):
        await env.db.write(_tell, owner, watch.doer, orders)
        return
    put_back = partial(restoring.put_back, env.home, orders, spares_unkept=False)
    restored = await trio.to_thread.run_sync(put_back)
    shown = await trio.to_thread.run_sync(_in_full, Vault(env.home), orders)
    if restored.left:
        await env.db.write(
            _tell, owner, watch.doer, [x for x in orders if x.label in restored.left]
        )
    if restored.done:
        await env.db.write(_ask, owner, watch.doer, restored.done, shown)


def _tell(db: apsw.Connection, owner: Place, doer: Doer, orders: list[Edit]) -> None:
    deed = store.find(db, store.deed_of(db, doer))
    text = (
        f"The agent's standing orders in {deed.workspace} were changed by "
        f"{as_code(reports.doer_in_words(db, deed))}: {_names(orders)}. Undo puts back all that "
        "it did."
    )
    add_background(db, owner, Offer(text, [undo_button(deed.id)]), "enso")


def _ask(db: apsw.Connection, owner: Place, doer: Doer, put_back: list[Edit], shown: str) -> None:
    """Putting them back is a deed of its own, so to allow the change is to undo that."""
    deed = store.find(db, store.deed_of(db, doer))
    holding = store.deed_of(db, Doer.once(doer.workspace, is_guarded=True))
    store.add_edits(db, holding, put_back)
    text = (
        f"After reading mail, {as_code(reports.doer_in_words(db, deed))} tried to change the "
        f"agent's standing orders in {deed.workspace}: {_names(put_back)}. They are as before."
    )
    if not shown or len(shown) > MAX_SHOWN:
        way = f"The change cannot be shown here. To make it all the same: `enso undo {holding}`"
        add_background(db, owner, f"{text} {way}", "enso")
        return
    fence = backticks_for(shown, 3)
    offer = Offer(f"{text}\n\n{fence}diff\n{shown}\n{fence}", [undo_button(holding, "Allow")])
    add_background(db, owner, offer, "enso")


def _names(edits: list[Edit]) -> str:
    return reports.listed([change.what for change in reports.changes_in(edits)])


def _in_full(vault: Vault, edits: list[Edit]) -> str:
    """The edits as diffs. Nothing, if one of them is not of a short text."""
    diffs = []
    for edit in edits:
        texts: list[str | None] = []
        for state in (edit.before, edit.after):
            version = Version.parse(state) if state else Version("folder")
            data = vault.read(version.ref) if version.type == "file" else None
            if data is None and version.type != "folder":
                return ""
            texts.append(None if data is None else data.decode(errors="replace"))
        if texts != [None, None]:
            diffs.append(show_diff(edit.label, *texts))
    return visible("\n".join(diffs))
