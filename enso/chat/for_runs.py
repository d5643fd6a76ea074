"""The profile that a job, a beat or a stage is given."""

import apsw
from attrs import evolve

from enso.chat.prompt import memory_blocks
from enso.config.model import Config
from enso.core.place import TERMINAL, Place
from enso.memory import episodes
from enso.memory.entries import Entry
from enso.memory.model import Reader
from enso.memory.profile import Profile
from enso.store import scalar


def profile_block(
    db: apsw.Connection, config: Config, workspace: str, subject: str, notify: Place
) -> str:
    """The workspace's pinned notes. Work that reports to a shared chat gets those made there."""
    # That job writes into the memory of every workspace, those of guests too.
    if not config.memory.enabled or subject == f"job:{episodes.JOB}":
        return ""
    reader = Reader.of(workspace, config)
    if not _is_private(db, config, workspace, notify):
        reader = evolve(reader, group=notify.chat)
    notes = Profile.of(db, reader).notes
    return memory_blocks([Entry.of(note, config.zone) for note in notes], [])


def _is_private(db: apsw.Connection, config: Config, workspace: str, place: Place) -> bool:
    """Whether the place is known as the direct chat of an owner, or of this workspace's guest."""
    if place.transport == TERMINAL:
        return True
    people = [*config.owners, *(config.workspace(workspace).guests or ())]
    if place.chat in people:
        return True
    # On some platforms a direct chat has an id of its own, which only its messages explain.
    sql = """
        SELECT message ->> '$.origin.user_id' FROM _enso_turns
        WHERE conversation = ? AND message ->> '$.origin.channel_name' = 'dm'
        ORDER BY id DESC LIMIT 1
    """
    return f"{place.transport}:{scalar(db, sql, (place.chat,))}" in people
