"""Marking a search's words in text that is already HTML."""

import re
from collections.abc import Sequence

from markupsafe import Markup, escape

from enso.memory.words import fold

# A tag or a character reference, which is left alone, or else a word.
_PIECE = re.compile(r"<[^>]*>|&#?\w+;|(\w+)")
SHORTEST_STEM = 4
LONGEST_ENDING = 3


def highlight(html: str, terms: Sequence[str]) -> Markup:
    """Plain text is escaped first. Other forms of a word are marked too, as a search finds them."""
    if not terms:
        return escape(html)
    # Scripts without spaces are searched for by pairs of characters.
    pairs = [term for term in terms if not term.isascii() and len(term) <= 2]

    def mark(found: re.Match[str]) -> str:
        word = found[1]
        if not word:
            return found[0]
        if any(_is_form_of(fold(word), term) for term in terms):
            return f"<mark>{word}</mark>"
        if pairs:
            return re.sub("|".join(map(re.escape, pairs)), r"<mark>\g<0></mark>", word)
        return word

    return Markup(_PIECE.sub(mark, str(escape(html))))


def _is_form_of(word: str, term: str) -> bool:
    if len(term) < SHORTEST_STEM:
        return word in (term, f"{term}s")
    stem = term[: max(SHORTEST_STEM, len(term) - LONGEST_ENDING)]
    return word.startswith(stem) and len(word) <= len(term) + LONGEST_ENDING
