"""The `memory` chat command, which shows the workspace's profile and takes things out of it."""

import apsw

from enso.chat.commands.base import Command, prefix_of, words_of
from enso.chat.erasing import forget
from enso.chat.model import ChatTurn
from enso.config.model import Config
from enso.core.text import as_code, one_line
from enso.memory import refs, upkeep
from enso.memory.entries import MAX_TEXT
from enso.memory.model import Message, Reader, Summary
from enso.memory.profile import MAX_PROFILE, Profile
from enso.memory.store import erasing, index, summaries

MAX_LEFT_OUT = 20


@Command("memory", "show the profile, or unpin or forget a note", takes_words=True, for_guests=True)
def memory(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    name = f"{prefix_of(turn)}memory"
    reader = Reader.of(turn.workspace, config, turn.message.origin)
    match words_of(turn).lower().split():
        case []:
            return _show(db, turn, config, name)
        case ["unpin", ref]:
            return _unpin(db, refs.find_own(db, refs.tidy(ref), reader))
        case ["forget", ref]:
            return _forget(db, turn, refs.find_own(db, refs.tidy(ref), reader), name)
    return f"Not changed. {_how(name, 'ID')}"


def _show(db: apsw.Connection, turn: ChatTurn, config: Config, name: str) -> str:
    profile = Profile.of(db, Reader.of(turn.workspace, config, turn.message.origin))
    left_out = profile.left_out[:MAX_LEFT_OUT]
    erasing.record_listing(db, profile.notes + left_out, turn.id)
    parts = []
    if not config.memory.enabled:
        parts.append("Memory is turned off, so no session is given the profile.")
    if not turn.message.origin.is_direct:
        parts.append("In a group, this has only what was said here.")
    if not profile.notes:
        parts.append(
            f"The profile of {turn.workspace} is empty. Tell me what I should always know about "
            "you, and I will pin it."
        )
        return "\n\n".join(parts)
    parts.append(f"The profile of {turn.workspace}, which opens each new session:")
    parts.append(_listed(profile.notes, config))
    if left_out:
        parts.append(f"These are pinned too, but do not fit in its {MAX_PROFILE:,} characters:")
        parts.append(_listed(left_out, config))
    parts.append(_how(name, profile.notes[0].ref))
    return "\n\n".join(parts)


def _listed(notes: list[Summary], config: Config) -> str:
    lines = []
    for note in notes:
        # As code, so that a note can hide none of its text in a link or other markup.
        text = as_code(f"{one_line(note.topic)}: {one_line(note.summary, MAX_TEXT)}")
        lines.append(f"- {note.ref}, {note.at.astimezone(config.zone).date()}: {text}")
    return "\n".join(lines)


def _how(name: str, ref: str) -> str:
    return (
        f"Send `{name} unpin {ref}` to keep a note out of the profile, or `{name} forget {ref}` "
        "to erase it."
    )


def _unpin(db: apsw.Connection, item: Message | Summary) -> str:
    if isinstance(item, Message) or not item.pinned:
        return "Not changed: that is not a pinned note."
    summaries.set_pinned(db, item.id, False)
    return f"Unpinned {item.ref}. It is still a note, which a search can find."


def _forget(db: apsw.Connection, turn: ChatTurn, item: Message | Summary, name: str) -> str:
    if not index.is_current(db):
        return "Not changed: the search index is being rebuilt. Try again in a minute."
    upkeep.request_sweep(db, turn.id)
    forget(db, item)
    if isinstance(item, Message):
        said = f"Forgot message {item.id}, and the notes and episodes that cite it."
    else:
        commands = ", ".join(f"`{name} forget {id}`" for id in item.source_messages)
        said = (
            f"Forgot {item.ref}. What it came from can still be recalled; {commands} erases that."
        )
    return f"{said} Each chat whose agent had seen it starts a new session."
