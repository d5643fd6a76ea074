"""The examples of the skill, typed by an agent that has nobody to ask."""

import re

import pytest

from tests.support.harness import ROOT


@pytest.mark.slow
def test_only_the_example_that_says_so_asks(enso):
    skill = (ROOT / "enso/home/bundled/skills/enso-heartbeat/SKILL.md").read_text()
    lines = []
    for lead_in, block in re.findall(r"(?m)^(.*)\n\n```sh\n([^`]*)```", skill):
        if "asks the user" in lead_in:
            lines.append(f"{block.strip()} 2>&1 | grep 'run it themselves'")
        else:
            lines.append(block)
    script = enso.user_home / "examples.sh"
    script.write_text("\n".join([*lines, "echo Every example ran"]))
    enso.serve()
    enso.cli("chat", f"RUN: bash -e {script} > {script}.out 2>&1")
    assert "Every example ran" in script.with_suffix(".sh.out").read_text()
