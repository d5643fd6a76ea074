"""Finding the places that hold some words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Literal

import apsw
from attrs import frozen

from enso.beats import store as beats
from enso.core.errors import EnsoError
from enso.core.text import one_line
from enso.home.paths import Home
from enso.jobs.files import job_names
from enso.knowledge.library import Library
from enso.memory import languages
from enso.memory.entries import best_part
from enso.memory.words import fold
from enso.tables import store as tables
from enso.tables.model import quoted
from enso.tasks import store as tasks

Kind = Literal["message", "episode", "note", "beat", "job", "knowledge", "task", "table"]
MAX_WORDS = 20


class Words:
    """Matches a text that has each word whole, in any case or accent, perhaps as a plural.

    In the `spoken` languages and those that a script implies, any form with the same stem counts.
    """

    def __init__(self, typed: str, spoken: Sequence[str] = ()) -> None:
        self.each = [word for word in re.split(r"[\s,]+", fold(typed)) if word]
        if not 0 < len(self.each) <= MAX_WORDS or not any(map(str.isalnum, typed)):
            raise EnsoError(f"Give 1 to {MAX_WORDS} words to look for.")
        whole = r"(?<![a-z0-9]){}(e?s)?(?![a-z0-9])"
        self._patterns = {word: re.compile(whole.format(re.escape(word))) for word in self.each}
        self._spoken = spoken
        self._stems = languages.stems(typed, spoken)

    def are_in(self, *values: object) -> bool:
        text = " ".join(_as_text(value) for value in values if value is not None)
        folded = fold(text)
        return all(self._is_in(word, text, folded) for word in self.each)

    def any_is_in(self, text: str) -> bool:
        return any(self._is_in(word, text, fold(text)) for word in self.each)

    def _is_in(self, word: str, text: str, folded: str) -> bool:
        if word in folded and self._patterns[word].search(folded):
            return True
        if word not in self._stems:
            return False
        forms = {word, *self._stems[word]}
        if not any(form[:3] in folded for form in forms):  # Stemming every text would be slow.
            return False
        found = languages.stems(text, self._spoken)
        return any(forms.intersection([token, *stems]) for token, stems in found.items())

    def register(self, db: apsw.Connection) -> None:
        """Make this the SQL function `holds`."""
        db.create_scalar_function("holds", self.are_in)


def _as_text(value: object) -> str:
    """Many are JSON, in which a line break would join two words."""
    text = value.decode(errors="replace") if isinstance(value, bytes) else str(value)
    return f"{text} {re.sub(_ESCAPE, _unescaped, text)}" if "\\" in text else text


_ESCAPE = re.compile(r"\\(?:u([0-9a-f]{4})|[nrt])")


def _unescaped(found: re.Match[str]) -> str:
    return chr(int(found[1], 16)) if found[1] else " "


@frozen
class Holder:
    kind: Kind
    id: str
    excerpt: str = ""


@frozen
class Holders:
    """`yours` are the owner's own work, which is only named."""

    to_erase: list[Holder]
    yours: list[Holder]


def find(db: apsw.Connection, home: Home, words: Words, workspace: str | None) -> Holders:
    """In one workspace, or else in all. This reads everything, and blocks."""
    words.register(db)
    to_erase = [*_in_memory(db, words, workspace), *_in_beats(db, words, workspace)]
    to_erase += _in_jobs(home, words)
    yours = [*_in_knowledge(home, words), *_in_tasks(db, words), *_in_tables(db)]
    return Holders(to_erase, yours)


def _in_memory(db: apsw.Connection, words: Words, workspace: str | None) -> Iterator[Holder]:
    within = "workspace = coalesce(?, workspace)"
    sql = f"SELECT id, text FROM _enso_messages WHERE {within} AND holds(text)"
    for id, text in db.execute(sql, (workspace,)):
        yield Holder("message", str(id), best_part(text, words.each))
    sql = f"""
        SELECT kind, id, summary FROM _enso_summaries
        WHERE {within} AND holds(name, topic, summary)
    """
    for kind, id, text in db.execute(sql, (workspace,)):
        yield Holder(kind, f"{kind[0].upper()}{id}", best_part(text, words.each))


def _in_beats(db: apsw.Connection, words: Words, workspace: str | None) -> Iterator[Holder]:
    for beat in beats.list_beats(db):
        texts = (beat.title, beat.instructions, beat.completion, beat.allowed_actions)
        if workspace in (None, beat.workspace) and words.are_in(*texts, beat.watch):
            yield Holder("beat", beat.ref, one_line(beat.title))


def _in_jobs(home: Home, words: Words) -> Iterator[Holder]:
    for name in job_names(home):
        with suppress(OSError):
            text = (home.jobs / name / "JOB.md").read_text("utf-8", "replace")
            if not name.startswith("enso-") and words.are_in(name, text):
                yield Holder("job", name, best_part(text.rpartition("---\n")[2], words.each))


def _in_knowledge(home: Home, words: Words) -> Iterator[Holder]:
    for note in Library.scan(home).notes:
        with suppress(EnsoError, OSError):
            if words.are_in(note.path, note.read()):
                yield Holder("knowledge", note.ref)


def _in_tasks(db: apsw.Connection, words: Words) -> Iterator[Holder]:
    for task in tasks.list_tasks(db, closed=True):
        timeline = (event.message for event in tasks.timeline(db, task.ref))
        if words.are_in(task.title, task.body) or any(map(words.are_in, timeline)):
            yield Holder("task", task.ref)


def _in_tables(db: apsw.Connection) -> Iterator[Holder]:
    for table in tables.list_tables(db):
        with suppress(EnsoError, apsw.SQLError):
            columns = ", ".join(quoted(x.name) for x in tables.describe(db, table.name).columns)
            sql = f"SELECT 1 FROM {quoted(table.name)} WHERE holds({columns}) LIMIT 1"
            if table.kind == "table" and db.execute(sql).fetchall():
                yield Holder("table", table.name)
