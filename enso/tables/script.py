"""Cutting SQL into statements, so that each can be inspected before it runs."""

import re
from collections.abc import Iterator

import apsw

_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_QUOTED_OR_END = re.compile(rf"""'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|{_COMMENT}|(;)""", re.S)
_VERB = re.compile(rf"(?>(?:[\s;\ufeff]++|{_COMMENT})*)(\w+|.?)", re.S)


def statements(sql: str) -> Iterator[str]:
    """Split a script. A trigger has semicolons of its own, and ends at the one after its END."""
    start = last = 0
    for end in (token.end() for token in _QUOTED_OR_END.finditer(sql) if token[1]):
        piece = sql[last:end]
        in_trigger = start < last
        last = end
        if verb(piece) == "END" if in_trigger else apsw.complete(piece):
            if verb(piece):
                yield sql[start:end]
            start = end
    if verb(sql[start:]):
        yield sql[start:]


def verb(statement: str) -> str:
    """Return a statement's first word in capitals, or nothing if it has only comments."""
    found = _VERB.match(statement)
    return found[1].upper() if found else ""
