"""The memory job's work on notes: saving what chat did not, correcting, and giving cues."""

from collections import Counter

import apsw
from attrs import evolve, frozen

from enso.core.errors import EnsoError
from enso.history.model import Doer
from enso.memory import english, fields, languages, notes
from enso.memory.model import Message, Reader, Scope, Summary
from enso.memory.store import index, matching, messages, paging, summaries
from enso.memory.words import tokens
from enso.store.marks import get_mark, remove_mark, set_mark

WITHOUT_CUES = 20  # How many notes one batch asks cues for.
NOTE_CHARACTERS = 9000  # With the messages, it must fit in what an agent CLI shows of a command.
MAX_NOTES = 60
MAX_TERMS = 300


@frozen
class Fact:
    """A new note, or with `expected_revision` the correction of one."""

    id: str = fields.text("The note's key.", fields.MAX_NAME)
    topic: str = fields.text("What it is about.", fields.MAX_TOPIC)
    summary: str = fields.text("What to remember.", fields.MAX_SUMMARY)
    source_messages: list[int] = fields.ids("The messages that say so.", notes.MAX_SOURCES)
    cues: list[str] | None = fields.cues()
    expected_revision: int = fields.number("0 to create, else the current revision.", 0, default=0)


@frozen
class Cues:
    id: str
    cues: list[str] | None = fields.cues()


def offer(db: apsw.Connection, reader: Reader, batch: list[Message]) -> list[dict[str, object]]:
    """Return the notes that need cues, and then those that the batch is likeliest to touch."""
    uncued = summaries.without_cues(db, reader, WITHOUT_CUES)
    others = _related(db, reader, batch) if batch else []
    shown: list[dict[str, object]] = []
    asked = []
    room = NOTE_CHARACTERS
    for note in {note.id: note for note in uncued + others}.values():
        size = len(f"{note.name}{note.topic}{note.summary}") + 50
        if size > room:
            continue
        room -= size
        about = {"id": note.name, "revision": note.revision, "needs_cues": note in uncued}
        shown.append(about | {"topic": note.topic, "summary": note.summary})
        if note in uncued:
            asked.append(f"{note.id}.{note.revision}")
    set_mark(db, _asked(reader), " ".join(asked))
    return shown


def give_cues(db: apsw.Connection, reader: Reader, given: list[Cues]) -> int:
    """Store cues, and return how many notes got them.

    One that was offered and passed over keeps what it has, or the job would run for it for ever.
    """
    asked = (get_mark(db, _asked(reader)) or "").split()
    remove_mark(db, _asked(reader))
    cues_of = {each.id: each.cues for each in given if each.cues}
    cued = 0
    for note in summaries.get(db, "notes", [int(key.partition(".")[0]) for key in asked], reader):
        if f"{note.id}.{note.revision}" in asked:  # Otherwise the cues are for an earlier text.
            summaries.set_cues(db, note, cues_of.get(note.name or "", note.cues))
            cued += note.name in cues_of
    return cued


def save(db: apsw.Connection, reader: Reader, fact: Fact, doer: Doer | None) -> None:
    """Store a fact whose sources are known to be in the batch."""
    assert reader.workspace is not None
    # A reply may quote a web page or a mail, and what those say is no fact about the person.
    said = [each for each in messages.get(db, fact.source_messages) if each.role == "user"]
    if not said:
        raise _refused(fact, "cites nothing that a person said")
    sources = set(fact.source_messages)
    old = summaries.find_note(db, reader.workspace, fact.id)
    if old is not None:
        earlier = messages.get(db, old.source_messages, reader)
        if earlier and max(each.at for each in said) < max(each.at for each in earlier):
            raise _refused(fact, "rests on something that was said later than this")
        sources.update(each.id for each in earlier)  # The new text may repeat what they said.
    request = notes.Save(fact.id, fact.topic, fact.summary, sorted(sources)[-notes.MAX_SOURCES :])
    request = evolve(request, cues=fact.cues, expected_revision=fact.expected_revision)
    notes.store_note(db, request, reader, reader.workspace, None, doer)


def _related(db: apsw.Connection, reader: Reader, batch: list[Message]) -> list[Summary]:
    text = "\n".join(message.text for message in batch if message.role == "user")
    counts = Counter(word for word in tokens(text, query=True) if word not in english.STOP_WORDS)
    counts.update(languages.stem_tokens(text, index.languages_of(db)))
    terms = [word for word, _ in counts.most_common(MAX_TERMS)]
    ids = matching.best_summaries(db, "notes", Scope(reader), terms, MAX_NOTES) if terms else []
    ids += paging.latest(db, "notes", Scope(reader), None, MAX_NOTES) or []
    return summaries.pinned(db, reader) + summaries.get(db, "notes", ids, reader)


def _asked(reader: Reader) -> str:
    return f"memory:asked:{reader.workspace}"


def _refused(fact: Fact, reason: str) -> EnsoError:
    return EnsoError(
        f"The note {fact.id!r} {reason}. Nothing was recorded.",
        hint="Record the batch again without that note.",
    )
