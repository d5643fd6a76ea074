"""The passages of a root's notes, indexed for a look-up on every chat turn.

The index is only in this process's memory, and holds no text. So an edit in any editor counts at
once, and a note that is deleted leaves no copy behind.
"""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import apsw
from attrs import frozen

from enso.knowledge.model import File, is_note, without_suffix
from enso.knowledge.roots import Root, walk

PASSAGE = 400  # Characters. Shorter paragraphs are joined up to this size.
MAX_PASSAGES = 1000  # Of one note. A passage's id is its note's number times this, plus its own.
_BREAK = re.compile(r"\n\s*\n|\n(?=\s*(?:[-*+|#]|\d+\.))")


@frozen
class Passage:
    ref: str  # Its note's.
    title: str
    text: str


class Passages:
    """`as_tokens` rewrites a text as the words to index, which FTS5 then stems as English."""

    def __init__(self, root: Root, as_tokens: Callable[[str], str]) -> None:
        self._root = root
        self._as_tokens = as_tokens
        self._lock = threading.Lock()
        self._numbers: dict[tuple[str, int, int], int] = {}  # By a note's path and stamp.
        self._paths: dict[int, str] = {}
        self._db = apsw.Connection(":memory:")
        self._db.execute("""
            CREATE VIRTUAL TABLE passages USING fts5(
                title, text, content='', contentless_delete=1, detail=column,
                tokenize='porter ascii')
        """)

    @contextmanager
    def current(self) -> Iterator[int]:
        """Catch up with the files, and hold other threads off. Yields the number of passages."""
        with self._lock:
            stamps = set(self._stamps())
            with self._db:
                for stamp in self._numbers.keys() - stamps:
                    self._drop(stamp)
                for stamp in sorted(stamps - self._numbers.keys()):
                    self._add(stamp)
            yield self._db.execute("SELECT count(*) FROM passages_docsize").get

    def matching(self, expression: str) -> list[int]:
        """Return the ids of the passages that match an FTS5 query of `title` and `text`."""
        return [id for (id,) in self._db.execute("SELECT rowid FROM passages(?)", (expression,))]

    def read(self, id: int) -> Passage | None:
        number, place = divmod(id, MAX_PASSAGES)
        note = File(self._root, self._paths[number])
        texts = _cut(note)
        if place >= len(texts):  # It has just been edited.
            return None
        return Passage(note.ref, note.title, texts[place])

    def _stamps(self) -> Iterator[tuple[str, int, int]]:
        for path, entry in walk(self._root.path):
            if is_note(path) and entry.is_file(follow_symlinks=False):
                with suppress(OSError):  # It went away after the listing.
                    status = entry.stat(follow_symlinks=False)
                    yield path, status.st_ctime_ns, status.st_size

    def _add(self, stamp: tuple[str, int, int]) -> None:
        number = next(reversed(self._paths), 0) + 1
        note = File(self._root, stamp[0])
        names = "\n".join([without_suffix(note.path), note.title, *note.aliases])
        title = self._as_tokens(names)
        rows = [
            (number * MAX_PASSAGES + place, title, self._as_tokens(text))
            for place, text in enumerate(_cut(note))
        ]
        self._db.executemany("INSERT INTO passages (rowid, title, text) VALUES (?, ?, ?)", rows)
        self._numbers[stamp] = number
        self._paths[number] = note.path

    def _drop(self, stamp: tuple[str, int, int]) -> None:
        number = self._numbers.pop(stamp)
        del self._paths[number]
        first = number * MAX_PASSAGES
        sql = "DELETE FROM passages WHERE rowid >= ? AND rowid < ?"
        self._db.execute(sql, (first, first + MAX_PASSAGES))


def _cut(note: File) -> list[str]:
    """Cut a note between paragraphs, list items or rows. A heading stays with what follows it."""
    passages: list[str] = []
    is_after_heading = False
    for block in filter(None, map(str.strip, _BREAK.split(note.below_title))):
        if passages and (is_after_heading or len(passages[-1]) + len(block) < PASSAGE):
            passages[-1] += f"\n{block}"
        else:
            passages.append(block)
        is_after_heading = block.startswith("#") and "\n" not in block
    return passages[:MAX_PASSAGES]
