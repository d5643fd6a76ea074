"""Platforms and providers are named in their own packages, so a new one touches nothing else."""

import ast
import re

import pytest

from enso.providers.catalog import BUILT_IN
from enso.transports.catalog import PLATFORMS
from tests.support.harness import ROOT

# These are conventions that several tools share, and no reference to one provider.
CONVENTIONS = re.compile(r"CLAUDE\.md|\.claude\b")


def code_of(path):
    """The file without its comments and docstrings."""
    tree = ast.parse(path.read_text())
    for node in ast.walk(tree):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            node.value.value = ""
    return CONVENTIONS.sub("", ast.unparse(tree))


@pytest.mark.parametrize(("package", "names"), [("transports", PLATFORMS), ("providers", BUILT_IN)])
def test_at_most_two_files_outside_the_package_name_one(package, names):
    naming = re.compile(rf"(?i)(?<![a-z])({'|'.join(names)})(?![a-z])")
    sources = (path for path in (ROOT / "enso").rglob("*.py") if package not in path.parts)
    candidates = (path for path in sources if naming.search(path.read_text()))
    found = [str(path.relative_to(ROOT)) for path in candidates if naming.search(code_of(path))]
    assert len(found) <= 2, found
