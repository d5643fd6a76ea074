"""Recalling passages of knowledge notes, by the rule that recalls messages."""

import zlib
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import TYPE_CHECKING

from enso.core.redact import hide_secrets
from enso.core.text import one_line
from enso.home.paths import Home
from enso.knowledge.roots import SHARED, Root, find_roots, root_name, walk
from enso.memory import languages
from enso.memory.entries import KNOWLEDGE, Entry, best_part
from enso.memory.request import Request, Weights
from enso.memory.store.matching import any_of
from enso.memory.words import tokens

if TYPE_CHECKING:
    from enso.knowledge.passages import Passage, Passages

MAX_RECALLED = 2  # Passages, each of another note.
CANDIDATES = 8
IN_TITLE = 1.5  # What a word counts for in a note's path, title or aliases.


def recall(
    home: Home, workspace: str, request: Request, spoken: list[str], *, is_guest: bool
) -> list[Entry]:
    """Return the best passages of the workspace's own notes and the shared ones. This blocks."""
    names = [root_name(workspace)] if is_guest else [root_name(workspace), SHARED]
    found: list[tuple[float, Passage]] = []
    for root in find_roots(home):
        if root.name in names and any(walk(root.path)):
            found += _covering(_index(root, tuple(spoken)), request)
    best: dict[str, Passage] = {}
    for _, passage in sorted(found, key=lambda each: each[0], reverse=True):
        best.setdefault(passage.ref, passage)
    return [_entry(passage, request) for passage in list(best.values())[:MAX_RECALLED]]


@lru_cache(maxsize=32)
def _index(root: Root, spoken: tuple[str, ...]) -> "Passages":
    from enso.knowledge.passages import Passages  # A home without notes never loads it.

    return Passages(root, partial(_as_tokens, spoken=spoken))


def _as_tokens(text: str, spoken: tuple[str, ...]) -> str:
    # FTS5 cuts plain English into the same words by itself, and many times faster.
    own = [text] if text.isascii() else tokens(text)
    return " ".join([*own, *languages.stem_tokens(text, spoken)])


def _covering(index: "Passages", request: Request) -> Iterator[tuple[float, "Passage"]]:
    """Yield the passages that cover enough of the request, each with how far past enough it is."""
    forms = {word: any_of(request.query.forms([word])) for word in request.query.terms}
    with index.current() as total:
        holders = {word: index.matching(match) for word, match in forms.items()}
        weights = Weights.of(request, {word: len(ids) for word, ids in holders.items()}, total)
        covered: dict[int, float] = defaultdict(float)
        for word, weight in weights.of_word.items():
            titled = set(index.matching(f"title: {forms[word]}"))
            for id in holders[word]:
                covered[id] += weight * (IN_TITLE if id in titled else 1)
        needed = weights.needed
        for id in sorted(covered, key=lambda id: (-covered[id], id))[:CANDIDATES]:
            if covered[id] >= needed and (passage := index.read(id)):
                yield covered[id] / needed, passage


def _entry(passage: "Passage", request: Request) -> Entry:
    text = best_part(hide_secrets(passage.text), request.query.terms)
    line = f'Knowledge {one_line(passage.ref)} "{one_line(passage.title)}": {text}'
    return Entry(f"{KNOWLEDGE}{passage.ref}.{zlib.crc32(line.encode())}", line)
