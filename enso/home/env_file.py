"""Reading KEY=value lines by a shell's rules for quotes, backslashes and comments.

python-dotenv has other rules for backslashes, and shlex ends a word at a # inside it.
"""

import re

_PIECE = re.compile(
    r"""
    '(?P<single>[^']*+)'
    | "(?P<double>(?>(?:[^"\\]++|\\.)*))"
    | (?P<bare>\\.|[^ \t\n'"\\]++)
    """,
    re.VERBOSE | re.DOTALL,
)
_ENTRY = re.compile(
    rf"""
    \s+ | \#[^\n]*
    | (?:export[ \t]+)? (?P<name>[^\s=\#]++) [ \t]*+ =
      (?:
        (?:[ \t]++(?=["']))? (?P<word>(?>(?:{_PIECE.pattern})*))
        (?=[ \t]*+(?:\n|\Z) | [ \t]++(?:\#|\w++=))
        # A shell would refuse this, but an unquoted password may well have a space in it.
        | [ \t]*+ (?!["']) (?P<rest_of_line>[^\n]*)
      )
    | (?P<bad>[^\n]+)
    """,
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(?:\n|(.))")
_ESCAPE_IN_QUOTES = re.compile(r'\\(?:\n|([$`"\\]))')
_COMMENT = re.compile(r"[ \t]#.*")


def assignments(text: str) -> tuple[dict[str, str], list[int]]:
    """Return the variables that the text sets, and the numbers of the lines that make no sense."""
    values = {}
    bad_lines = []
    line = 1
    for entry in _ENTRY.finditer(text):
        if entry["bad"] or "\0" in entry[0]:
            bad_lines.append(line)
        elif entry["word"] is not None:
            values[entry["name"]] = _PIECE.sub(_unquoted, entry["word"])
        elif entry["name"]:
            values[entry["name"]] = _COMMENT.sub("", entry["rest_of_line"]).rstrip()
        line += entry[0].count("\n")
    return values, bad_lines


def _unquoted(piece: re.Match[str]) -> str:
    if piece["bare"]:
        return _ESCAPE.sub(r"\1", piece["bare"])
    if piece["double"]:
        return _ESCAPE_IN_QUOTES.sub(r"\1", piece["double"])
    return piece["single"] or ""
