"""Evidence recall@10: the share of a question's evidence that memory_search puts in its top ten.

    python -m tests.bench.recall FILE      (or ENSO_BENCH_RECALL=FILE make bench)

FILE is JSON: [{sample_id, turns: [{dia_id, speaker, date, text}],
questions: [{question, category, evidence: [dia_id]}]}]. Each sample gets its own workspace, and
each question is asked as it stands.
"""

import json
import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import mean

import trio

from tests.support.harness import Enso


def as_lines(sample, workspace):
    for turn in sample["turns"]:
        line = {"workspace": workspace, "conversation": workspace, "external_id": turn["dia_id"]}
        yield json.dumps(
            line | {"sender": turn["speaker"], "at": turn["date"], "text": turn["text"]}
        )


async def measure(enso, samples):
    by_category = defaultdict(list)
    path = enso.user_home / "messages.jsonl"
    named = {f"sample-{number}": sample for number, sample in enumerate(samples)}
    path.write_text("\n".join(line for name in named for line in as_lines(named[name], name)))
    async with enso.offline():
        await enso.call("memory.transfer.import", path=str(path))
        for workspace, sample in named.items():
            for question in sample["questions"]:
                args = {"query": question["question"][:256], "limit": 10}
                page = await enso.call(
                    "tools.call", name="memory_search", args=args, principal=workspace
                )
                found, wanted = {i["external_id"] for i in page["items"]}, set(question["evidence"])
                by_category[question.get("category")].append(len(found & wanted) / len(wanted))
    return by_category


def main():
    path = sys.argv[1] if sys.argv[1:] else os.environ.get("ENSO_BENCH_RECALL")
    if not path:
        print("Skipped: pass a data file's path, or set ENSO_BENCH_RECALL.")
        return
    with tempfile.TemporaryDirectory() as scratch:
        enso = Enso(Path(scratch))
        enso.prepare()
        by_category = trio.run(measure, enso, json.loads(Path(path).read_text("utf-8")))
    every = [score for scores in by_category.values() for score in scores]
    print(f"evidence recall@10: {100 * mean(every):.1f} ({len(every)} questions)")
    for category, scores in sorted(by_category.items(), key=str):
        print(f"  category {category}: {100 * mean(scores):.1f} ({len(scores)})")


if __name__ == "__main__":
    main()
