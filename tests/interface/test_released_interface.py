"""A program written against any release keeps working with this one."""

import json

from tests.interface.survey import survey
from tests.support.harness import FIXTURES

RELEASES = sorted((FIXTURES / "interface").glob("*.json"))


def breaks(released, current):
    for area, facts in released["facts"].items():
        for fact in sorted(set(facts) - set(current["facts"][area])):
            yield f"gone from {area}: {fact}"
    known = {fact.partition(": ")[0] for facts in released["facts"].values() for fact in facts}
    for name, needed in current["required"].items():
        for key in set(needed) - set(released["required"].get(name, [])):
            if name in known:
                yield f"{name} now requires {key}"


def test_nothing_that_was_released_is_gone_or_newly_required(enso, monkeypatch):
    monkeypatch.chdir(enso.user_home)
    current = survey(enso)
    assert RELEASES
    for path in RELEASES:
        assert list(breaks(json.loads(path.read_text()), current)) == []


def test_a_lost_flag_and_a_new_requirement_are_both_breaks():
    released = {"facts": {"commands": ["enso a", "enso a --x"]}, "required": {}}
    current = {
        "facts": {"commands": ["enso a"]},
        "required": {"enso a": ["--y"], "enso b": ["--z"]},
    }
    assert list(breaks(released, current)) == [
        "gone from commands: enso a --x",
        "enso a now requires --y",
    ]
