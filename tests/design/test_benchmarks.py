"""CI runs no benchmark, so nothing else would notice one that the source has moved away from."""

import importlib

import pytest

from tests.support.harness import ROOT

NAMES = sorted(path.stem for path in (ROOT / "tests/bench").glob("[!_]*.py"))


@pytest.mark.parametrize("name", NAMES)
def test_a_benchmark_can_be_loaded(name):
    assert callable(importlib.import_module(f"tests.bench.{name}").main)
