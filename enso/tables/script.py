"""Cutting SQL into statements, so that each can be inspected before it runs."""

import re
from collections.abc import Iterator

import apsw

_COMMENT = r"--[^\n]*|/\*.*?(?:\*/|\Z)"
_QUOTED_OR_END = re.compile(rf"""'[^']*'?|"[^"]*"?|`[^`]*`?|\[[^\]]*\]?|{_COMMENT}|(;)""", re.S)
_VERB = re.compile(rf"(?:[\s;\ufeff]|{_COMMENT})*+(\w+|.?)", re.S)


def statements(sql: str) -> Iterator[str]:
    start = 0
    for token in _QUOTED_OR_END.finditer(sql):
        # A trigger's body has semicolons of its own; SQLite knows where it ends.
        if token[1] and apsw.complete(statement := sql[start : token.end()]):
            start = token.end()
            if verb(statement):
                yield statement
    if verb(sql[start:]):
        yield sql[start:]


def verb(statement: str) -> str:
    """The first word, in capitals. Empty if there are only comments."""
    found = _VERB.match(statement)
    return found[1].upper() if found else ""
