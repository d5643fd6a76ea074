"""Stems and stop words for languages other than English, which the index itself stems.

The libraries are imported only when a text or a setting needs them.
"""

import os
import re
import unicodedata
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

from enso.memory import english
from enso.memory.words import LONGEST, fold, spelled_words, tokens

# The scripts that imply a language, by the first word of their letters' Unicode names.
_IMPLIED = {
    "ARABIC": "ar",
    "ARMENIAN": "hy",
    "CYRILLIC": "ru",
    "DEVANAGARI": "hi",
    "GREEK": "el",
    "HEBREW": "he",
    "TAMIL": "ta",
}
_NORWEGIAN = ("no", "nb", "nn")  # The stemmer goes by the first, and the stop words by the second.


def besides_english(names: Iterable[str]) -> list[str]:
    """Return the ISO 639-1 codes of names like `de`, `pt-BR` or `fr_FR.UTF-8`."""
    codes = {re.split(r"[-_.@]", name.lower())[0] for name in names}
    return sorted(code for code in codes if re.fullmatch("[a-z]{2}", code) and code != "en")


def of_machine() -> str:
    return os.environ.get("LC_ALL") or os.environ.get("LC_MESSAGES") or os.environ.get("LANG", "")


def stems(text: str, chosen: Sequence[str]) -> dict[str, list[str]]:
    """Map each word's token to its stems in the chosen languages, and in those of its script.

    Stemmers need the accents that a token has lost, but people also type without them, so both
    spellings are stemmed.
    """
    codes = _languages_of(text, chosen)
    if not codes:
        return {}
    import Stemmer  # type: ignore[import-not-found]

    spelled = spelled_words(text)
    folded = [fold(word)[:LONGEST] for word in spelled]
    found: dict[str, set[str]] = {token: set() for token in folded}
    for code in codes:
        try:
            # A new one each time, since threads cannot share one.
            stemmer = Stemmer.Stemmer("no" if code in _NORWEGIAN else code, 0)
        except KeyError:  # Snowball has none for this language.
            continue
        for token, stem in zip(folded * 2, stemmer.stemWords(spelled + folded), strict=True):
            if stem != token:
                found[token].update(tokens(stem, query=True))
    return {token: sorted(each - {token}) for token, each in found.items()}


def stem_tokens(text: str, chosen: Sequence[str]) -> list[str]:
    """Return what an index holds for a text besides its own tokens."""
    return [stem for each in stems(text, chosen).values() for stem in each]


def stemmer_version() -> str:
    import Stemmer

    return str(Stemmer.version())


def stop_words(text: str, chosen: Sequence[str]) -> frozenset[str]:
    """Return the stop words of the language that a text seems to be in.

    The lists are never joined, since a French `car` or a German `hat` is a subject in English.
    """
    words = set(tokens(text, query=True))
    best = english.STOP_WORDS
    # One such word among English ones proves nothing.
    most = len(words & best) + any(word.isascii() and word.isalpha() for word in words)
    for code in _languages_of(text, chosen):
        listed = _stop_list(code)
        if len(words & listed) > most:
            best = listed
            most = len(words & listed)
    return best


def _languages_of(text: str, chosen: Sequence[str]) -> list[str]:
    if text.isascii():
        return list(chosen)
    scripts = {unicodedata.name(letter, "").partition(" ")[0] for letter in set(text)}
    return sorted({*chosen, *(_IMPLIED[script] for script in scripts & _IMPLIED.keys())})


@cache
def _stop_list(code: str) -> frozenset[str]:
    from stop_words import StopWordError, get_stop_words  # type: ignore[import-untyped]

    with suppress(StopWordError):
        listed = get_stop_words("nb" if code in _NORWEGIAN else code, cache=False)
        return frozenset(map(fold, listed))
    return frozenset()
