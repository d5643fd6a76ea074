"""A workspace's profile: the pinned notes that open each of its chat sessions."""

from datetime import UTC

import apsw
from attrs import frozen

from enso.memory.entries import Entry
from enso.memory.model import Reader, Summary
from enso.memory.store import summaries

MAX_PROFILE = 4000  # Characters, as the prompt has them.
_HEADING_ROOM = 150


@frozen
class Profile:
    notes: list[Summary]
    left_out: list[Summary]  # Pinned, but there is no room for them.

    @classmethod
    def of(cls, db: apsw.Connection, reader: Reader) -> "Profile":
        """The older notes get the room first, so that no flood of new ones can push them out."""
        notes = []
        left_out = []
        room = MAX_PROFILE - _HEADING_ROOM
        for note in summaries.pinned(db, reader):
            size = Entry.of(note, UTC).size
            if size <= room:
                notes.append(note)
                room -= size
            else:
                left_out.append(note)
        return cls(notes, left_out)
