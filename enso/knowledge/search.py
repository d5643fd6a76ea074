"""Plain-text search. Matching substrings needs no word breaks, so it suits every script."""

import heapq
import math
import re
from collections.abc import Iterable

from attrs import frozen

from enso.core.errors import EnsoError, check_size
from enso.core.text import one_line
from enso.knowledge.model import File, fold

MAX_QUERY = 1000
EXCERPT = 200
_TERM = re.compile(r'["“]([^"”]+)["”]|(\S+)')


@frozen
class Hit:
    file: File
    excerpt: str


def search(notes: Iterable[File], query: str, limit: int = 20) -> list[Hit]:
    """The notes that hold every word or "quoted phrase", best first."""
    terms = _terms(query)
    matches = list(notes)
    for term in terms:
        matches = [note for note in matches if term in note.folded[0] or term in note.folded[1]]
    best = heapq.nlargest(limit, matches, key=lambda note: _score(note, terms))
    return [Hit(note, _excerpt(note, terms)) for note in best]


def _terms(query: str) -> list[str]:
    check_size("The query", len(query.encode(errors="replace")), MAX_QUERY)
    found = _TERM.findall(fold(query))
    terms = [phrase or word.strip("\"“”'?!,.;:()") or word for phrase, word in found]
    if not terms:
        raise EnsoError("The query is empty.", hint="To see every note: enso knowledge list")
    return list(dict.fromkeys(terms))


def _score(note: File, terms: list[str]) -> float:
    """A word in the path, title or aliases outweighs any in the text, where repeats fade."""
    name, text = note.folded
    damping = 1 + math.sqrt(len(text) / 2000)
    counts = [text.count(term) for term in terms]
    path, *other_names = name.split("\n")
    is_the_name = " ".join(terms) in (path.rpartition("/")[2], *other_names)
    in_name = sum(term in name for term in terms)
    return 2 * (is_the_name + in_name) + sum(n / (n + damping) for n in counts)


def _excerpt(note: File, terms: list[str]) -> str:
    """The part of the body around the first match, outside the title if possible."""
    body = note.body.lstrip().removeprefix(f"# {note.title}")
    folded = fold(body)
    at = min((place for term in terms if (place := folded.find(term)) >= 0), default=0)
    # Folding can change lengths, but it keeps lines.
    row = folded.count("\n", 0, at)
    column = at - folded.rfind("\n", 0, at)
    rest = body.split("\n", row)[-1]
    skip = max(0, column - EXCERPT // 3)
    return ("…" if skip else "") + one_line(rest[skip:], EXCERPT)
