"""What an OpenClaw home holds besides its sessions."""

import json
import shutil
import subprocess

import pytest

from tests.bench.recall import added_to_prompt

USER = """\ufeff# USER.md - About Your Human\r
\r
_Fill this in as you learn._\r
\r
- **Name:** Dana\r
- **Pronouns:** _(optional)_\r
- **Timezone:**\r
\r
---\r
"""
MEMORY = "# Memory\n\n## Boiler\n\n- The boiler service is each May.\n\n## Cat\n\nTom hates fish.\n"
PROMPT = "-Say what's new; $(touch oops)"
JOBS = [
    {"name": "Morning news", "schedule": {"expr": "0 8 * * *", "tz": "Asia/Tokyo"}},
    {"name": "Often", "schedule": {"everyMs": 1_800_000}},
    {"name": "Odd", "schedule": {"everyMs": 7_000}},
    {"name": "Later", "schedule": {"at": "2099-01-01T09:00:00Z"}},
    {"name": "Past", "schedule": {"atMs": 1_600_000_000_000}},
    {"name": "Off", "enabled": False, "schedule": {"expr": "0 9 * * *"}},
]


@pytest.fixture
def claw(enso):
    files = {
        "workspace/USER.md": USER,
        "workspace/MEMORY.md": MEMORY,
        "workspace/SOUL.md": "Be dry.\n",
        "workspace/skills/other/MEMORY.md": "NOISE",
        "workspace-work/USER.md": "NOISE",
        "cron/jobs.json": json.dumps({"jobs": [x | {"payload": {"text": PROMPT}} for x in JOBS]}),
    }
    for name, text in files.items():
        path = enso.user_home / "claw" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return enso.user_home / "claw"


async def bring(memory, path):
    return await memory.call("memory.transfer.import_history", path=str(path), source="openclaw")


async def test_its_notes_are_taken_once_and_stay_forgotten(memory, claw):
    done = await bring(memory, shutil.make_archive(claw, "zip", claw.parent, "claw"))
    assert done["notes"] == 3 and "workspace-work" in done["warnings"][0]
    added = await added_to_prompt(memory.enso.env, "default", "When is the boiler service?")
    profile, recalled = added.split("\n\n")
    assert profile.endswith(": - **Name:** Dana") and recalled.count("each May") == 1
    [ref] = await memory.found("fish", "ref", kind="notes")
    await memory.call("memory.forget", id=ref)
    assert (await bring(memory, claw))["notes"] == 0


@pytest.mark.slow
def test_each_offer_runs_as_it_is_printed(enso, claw):
    printed = enso.cli("memory", "import", str(claw), "--from", "openclaw").stdout
    assert "Saved 3 notes" in printed and "“Odd” has no" in printed
    assert not (enso.home.jobs / "morning-news").exists()
    commands = [line for line in printed.splitlines() if line.startswith("  ")]
    assert len(commands) == 4
    path = f"{enso.home.bin}:{enso.environ['PATH']}"
    for command in commands:
        subprocess.run(command, shell=True, check=True, env=enso.environ | {"PATH": path}, cwd=claw)
    assert (enso.home.workspace("default") / "AGENTS.md").read_text().endswith("Be dry.\n")
    assert PROMPT in (enso.home.jobs / "morning-news/JOB.md").read_text()
    assert "what's new" in enso.cli("heartbeat", "list").stdout
