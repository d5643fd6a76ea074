"""Deeds, and the edits that they consist of."""

import os
from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from attrs import evolve, frozen

# A `lasting` edit is only a label, for something that cannot be taken back.
Kind = Literal["file", "table", "beat", "task", "summary", "job", "mail", "event", "lasting"]
MAX_KEPT = 16 * 1024 * 1024  # Bytes of one file, or of the rows that one statement changes.


@frozen
class Doer:
    """A turn or run, or else one command. All edits with the same `key` make one deed."""

    key: str
    workspace: str
    conversation: str = ""
    is_guarded: bool = False  # Whether it is the owner, or has their consent.

    @classmethod
    def once(cls, workspace: str, conversation: str = "", *, is_guarded: bool) -> "Doer":
        return cls(f"command:{os.urandom(8).hex()}", workspace, conversation, is_guarded)


@frozen
class Edit:
    """One thing's state before and after, where None stands for its absence."""

    kind: Kind
    label: str  # What people call the thing.
    subject: str = ""
    before: str | None = None
    after: str | None = None
    root: str = ""  # The folder that a file's subject starts from.

    @property
    def reverse(self) -> "Edit":
        return evolve(self, before=self.after, after=self.before)


@frozen
class Deed:
    id: int
    doer: str
    workspace: str
    conversation: str
    at: datetime
    is_guarded: bool
    is_undone: bool
    undoes: int | None
    undoing_in: str | None


class ChangedSince(Exception):
    """A thing cannot be put back without harm to what has happened since."""


def joined(edits: Iterable[Edit]) -> list[Edit]:
    """The edits, with each unbroken series on one thing as one edit, in the place of its last."""
    result: dict[int, Edit] = {}
    latest: dict[tuple[str, str, str], int] = {}
    for number, edit in enumerate(edits):
        thing = (edit.kind, edit.root, edit.subject)
        # A table's states hold only the rows that changed, so those of two edits do not compare.
        can_join = thing in latest and edit.kind not in ("table", "lasting")
        if can_join and result[latest[thing]].after == edit.before:
            edit = evolve(edit, before=result.pop(latest[thing]).before)
        latest[thing] = number
        result[number] = edit
    return [edit for edit in result.values() if edit.kind == "lasting" or edit.before != edit.after]
