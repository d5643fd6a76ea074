"""What someone searches for, as the terms of an IMAP search."""

import re
from datetime import date

from enso.core.errors import EnsoError
from enso.core.times import MONTHS

MAX_QUERY = 1000  # Characters.
_TERM = re.compile(r'(-?)(?:(from|to|cc|subject):)?(?:"([^"]*)"|(\S+))', re.IGNORECASE)

# Bytes are IMAP's own words. A text is somebody's, and is sent as a literal.
Terms = list[bytes | str]


def terms_of(query: str) -> Terms:
    """Every word or quoted phrase must match, unless it has a minus. `*` matches all mail."""
    terms: Terms = []
    for minus, key, phrase, word in _TERM.findall(checked(query)):
        if word != "*" and (phrase or word):
            terms += [b"NOT"] if minus else []
            terms += [key.upper().encode() or b"TEXT", phrase or word]
    return terms


def checked(text: str) -> str:
    if len(text) > MAX_QUERY or re.search("[\x00-\x1f\x7f\ud800-\udfff]", text):
        raise EnsoError(f"A search is one line of up to {MAX_QUERY:,} printable characters.")
    return text


def since(day: date) -> Terms:
    return [b"SINCE", f"{day.day}-{MONTHS[day.month - 1].title()}-{day.year:04}".encode()]


def any_of(choices: list[Terms]) -> Terms:
    terms: Terms = [b"OR"] * (len(choices) - 1)
    return terms + [term for choice in choices for term in choice]
