"""What is read from the end of a CLI's own transcript."""

import json
import re
import uuid

from enso.config.agents import Agent
from enso.engine.callers import RunningAgents
from enso.providers.base import Launch
from enso.providers.catalog import BUILT_IN


async def test_the_latest_of_each_fact_counts(tmp_path):
    id = str(uuid.uuid4())
    folder = tmp_path / ".claude/projects" / re.sub(r"[^A-Za-z0-9]", "-", str(tmp_path))
    folder.mkdir(parents=True)
    agent = Agent("claude", "opus", "high")
    launch = Launch(agent, "claude", [], "", tmp_path, {"HOME": str(tmp_path)})
    sessions = BUILT_IN["claude"].sessions(launch, RunningAgents())

    for title, cost, entrypoint in (("First", 0.5, "sdk-cli"), ("Second", 1.5, "cli")):
        records = [
            {"aiTitle": title},
            {"type": "cost-state", "totalCostUSD": cost},
            {"type": "assistant", "entrypoint": entrypoint},
            {"type": "attachment", "entrypoint": "other"},
        ]
        with (folder / f"{id}.jsonl").open("a") as transcript:
            transcript.writelines(f"{json.dumps(record)}\n" for record in records)
        (listed,) = await sessions.recent()
        assert listed.title == title
        assert sessions.totals(listed).cost_usd == cost
        assert sessions.desk_spoke_last(id) == (entrypoint == "cli")
