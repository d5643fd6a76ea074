"""A note or an episode as history keeps it. Cues are left out: they change by themselves."""

from contextlib import AbstractContextManager

import apsw

from enso.history.keeping import Keeper, State
from enso.history.model import ChangedSince, Doer
from enso.memory.model import OPERATOR, Summary
from enso.memory.store import messages, summaries

_KEPT = ("workspace", "name", "topic", "summary", "pinned")


def changing(db: apsw.Connection, doer: Doer | None, old: Summary) -> AbstractContextManager[None]:
    return SummaryKeeper().changing(db, doer, str(old.id), f"memory {old.kind} {old.ref}")


class SummaryKeeper(Keeper):
    kind = "summary"

    def read(self, db: apsw.Connection, subject: str) -> State | None:
        found = summaries.by_id(db, int(subject))
        if found is None:
            return None
        sources = sorted(found.source_messages)
        return {key: getattr(found, key) for key in _KEPT} | {"source_messages": sources}

    def write(self, db: apsw.Connection, subject: str, state: State | None) -> None:
        id = int(subject)
        current = summaries.by_id(db, id)
        if state is None:
            if current is not None:
                summaries.remove(db, current)
            return
        workspace, name, topic, summary, pinned = (state[key] for key in _KEPT)
        sources = state["source_messages"]
        is_taken = current is None and name and summaries.find_note(db, workspace, name)
        if is_taken or len(messages.get(db, sources, OPERATOR)) < len(sources):
            raise ChangedSince
        if current is None:
            summaries.revive(db, id, workspace, name, topic, summary, sources)
        else:
            summaries.revise(db, current, topic, summary, sources)
        summaries.set_pinned(db, id, pinned)
