import json

import pytest

pytestmark = pytest.mark.real
WITH_MCP = pytest.mark.parametrize("real", ["claude", "codex", "opencode"], indirect=True)


@WITH_MCP
def test_an_agent_in_its_safe_mode_has_the_tools_as_its_own_workspace(real):
    real.use(bypass=False)
    real.cli("workspace", "create", "work")
    line = {"conversation": "old", "sender": "Dana", "at": "2026-03-08"}
    lines = (
        line | {"workspace": "work", "text": "The heron is grey"},
        line | {"workspace": "default", "text": "The heron is private"},
    )
    real.cli("memory", "import", "-", input="\n".join(map(json.dumps, lines)))

    def use(tool, **args):
        return real.cli("chat", "--workspace", "work", f"TOOL: {tool} {json.dumps(args)}").stdout

    found = use("memory_search", query="heron")
    assert "is grey" in found and "private" not in found
    beat = dict.fromkeys(("title", "instructions", "completion", "allowed_actions"), "Call")
    assert "HB-001" in use("beat_create", **beat, at="2099-01-01T09:00")
    assert real.json("heartbeat", "show", "HB-001")["notify"] == "terminal:work"


def test_the_bundled_jobs_own_example_is_allowed_in_the_safe_mode(real):
    real.use(bypass=False)
    real.serve()
    real.cli("chat", "SAY: Booked")
    path = real.home.jobs / "enso-memory/JOB.md"
    text = path.read_text()
    example = next(line.strip() for line in text.splitlines() if "memory record '" in line)
    path.write_text(f"{text}\nRUN: {example.replace('41', '1').replace('42', '2')}\n")
    assert "Recorded 1 episode" in real.json("job", "run", "enso-memory")["output"]
    assert real.json("job", "run", "enso-memory")["status"] == "no_work"
