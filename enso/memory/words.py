"""Cutting text into tokens, in the same way for the index and for queries.

A token holds only letters, digits, marks and JOIN, so a quoted one is always plain text to FTS5.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

# Deleting from the index takes exactly the tokens that went in, so any change here, in languages.py
# or in Python's Unicode tables means a rebuild. Raise the number with each change.
VERSION = f"3/{unicodedata.unidata_version}"
JOIN = "·"
LONGEST = 64

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, where spaces do not mark off words.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3041-\u30fa\u30fc-\u30ff\u3400-\u9fff"
    "\uac00-\ud7a3\U00020000-\U0003ffff"
)
_INDIC = "\u0900-\u0963\u0966-\u0dff"  # \w leaves out their vowel signs.
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
_WORD = rf"(?>(?:[^\W_{_UNSPACED}]++|[{_INDIC}])+)"
_JOINER = re.compile(r"[-_.@/']")
_PIECE = re.compile(
    rf"({_WORD}(?>(?:{_JOINER.pattern}{_WORD})*))(\+\+|#)?|([{_UNSPACED}]+|[{_EMOJI}])"
)
_ACCENT = re.compile("[\u00ad\u0300-\u036f\u0591-\u05bd\u064b-\u0652\u200c\u200d]")
_POSSESSIVE = re.compile(r"'s\b")
_PLAIN = str.maketrans(
    {"ł": "l", "ø": "o", "đ": "d", "ı": "i", "æ": "ae", "œ": "oe", "’": "'", "‐": "-"}
)
_SUFFIXES = {"++": "pp", "#": "sharp"}


def fold(text: str) -> str:
    """The text without case, accents or the variant forms of characters."""
    if text.isascii():
        return text.lower()
    bare = _ACCENT.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", bare).translate(_PLAIN)


def spelled_words(text: str) -> list[str]:
    """Return the distinct words in lower case, with their accents, as stemmers take them."""
    # Lowering a Turkish İ leaves its dot behind, as a mark that would split the word.
    lowered = unicodedata.normalize("NFKC", text).lower().replace("i\u0307", "i")
    return list(dict.fromkeys(word[:LONGEST] for word in re.findall(_WORD, lowered)))


def tokens(text: str, *, query: bool = False) -> Iterator[str]:
    """Words; for `EN-12` or `C++` also a joined form; for unspaced scripts, pairs of characters.

    The index also holds those characters singly, so that a query of just one finds them.
    """
    for compound, suffix, run in _PIECE.findall(_POSSESSIVE.sub("", fold(text))):
        if run:
            yield from (first + second for first, second in pairwise(run))
            if len(run) == 1 or not query:
                yield from run
        elif compound.isalnum() and not suffix:
            yield compound[:LONGEST]
        else:
            parts = [part[:LONGEST] for part in _JOINER.split(compound)]
            yield from parts
            parts += [_SUFFIXES[suffix]] if suffix else []
            yield from map(JOIN.join, pairwise(parts))
