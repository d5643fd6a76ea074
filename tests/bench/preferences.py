"""Whether a saved preference reaches the prompt of a later request that it bears on.

    python -m tests.bench.preferences [FILE]      (or ENSO_BENCH_PREFERENCES=FILE make bench)

FILE is JSON: [{topic, preference, question}]. Each preference is said once and saved as an unpinned
note, with its line of cues.txt, and all of them share one workspace. Then each question starts a
new session. The topics are numbered in alphabetical order. The odd ones and the odd lines of
unrelated.txt are for choosing thresholds, and the rest for reporting. The rule for
orders with one shared word was changed after both had been seen, so neither is independent.
"""

import argparse
import json
import os
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

import trio

from enso.core.text import one_line
from tests.bench.recall import added_to_prompt, score_unrelated
from tests.support.harness import Enso

DAY = 86_400_000
FIRST_DAY = 1_767_225_600_000


def written_cues():
    lines = Path(__file__).with_name("cues.txt").read_text("utf-8").splitlines()
    return [line.split() for line in lines if not line.startswith("#")]


async def save_all(enso, workspace, cases, cues):
    (enso.home.workspaces / workspace).mkdir()
    path = enso.user_home / "messages.jsonl"
    said = {"workspace": workspace, "conversation": workspace, "sender": "Owner"}
    lines = [
        json.dumps(said | {"at": FIRST_DAY + number * DAY, "text": case["preference"]})
        for number, case in enumerate(cases)
    ]
    path.write_text("\n".join(lines))
    await enso.call("memory.transfer.import", path=str(path))
    ids = enso.sql("SELECT id FROM _enso_messages WHERE workspace = ? ORDER BY id", workspace)
    for (id,), case, its_cues in zip(ids, cases, cues, strict=True):
        # The data's own topic would give away the subject of the question.
        note = {"id": f"p{id}", "topic": "Preference", "summary": case["preference"]}
        args = note | {"source_messages": [id], "cues": its_cues}
        await enso.call("tools.call", name="memory_save", args=args, principal=workspace)


async def measure(enso, cases):
    topics = sorted({case["topic"] for case in cases})
    async with enso.offline() as env:
        for workspace, cues in (("with-cues", written_cues()), ("without-cues", [[]] * len(cases))):
            await save_all(enso, workspace, cases, cues)
            for half, purpose in enumerate(("choosing", "reporting")):
                scores = defaultdict(list)
                for case in cases:
                    if case["topic"] in topics[half::2]:
                        added = await added_to_prompt(env, workspace, case["question"])
                        is_there = one_line(case["preference"], 10_000) in added
                        scores["the preference is in the prompt"].append(is_there)
                await score_unrelated(env, workspace, half, scores)
                print(f"{workspace}, the topics for {purpose}, % (cases):")
                for label, values in scores.items():
                    print(f"  {label:44} {100 * mean(values):5.1f} ({len(values)})", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("file", nargs="?", default=os.environ.get("ENSO_BENCH_PREFERENCES"))
    file = parser.parse_args().file
    if not file:
        print("Skipped: pass a data file's path, or set ENSO_BENCH_PREFERENCES.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        enso = Enso(Path(scratch))
        enso.prepare()
        trio.run(measure, enso, json.loads(Path(file).read_text("utf-8")))


if __name__ == "__main__":
    main()
