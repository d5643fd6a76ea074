"""Regular expressions mean the same on every Python that Enso supports."""

import ast
import re

from tests.support.harness import ROOT

POSSESSIVE_GROUP = re.compile(r"(?<!\\)\)(?:[*+?]|\{[\d,]+\})\+")


def test_no_group_is_repeated_possessively():
    """Python 3.11.2, which Debian 12 has, keeps what the last, failed round of `(?:...)*+` read.

    The atomic group `(?>(?:...)*)` means the same, and works.
    """
    found = []
    for path in (ROOT / "enso").rglob("*.py"):
        source = path.read_text()
        if not POSSESSIVE_GROUP.search(source):
            continue
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.Constant) and POSSESSIVE_GROUP.search(str(node.value)):
                found.append(f"{path.relative_to(ROOT)}:{node.lineno}")
    assert found == []
