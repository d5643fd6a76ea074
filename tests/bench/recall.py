"""How well memory finds things: when it is asked, and when it is not.

    python -m tests.bench.recall [FILE] [--keep DIR]      (or ENSO_BENCH_RECALL=FILE make bench)

FILE is JSON: [{sample_id, turns: [{dia_id, speaker, date, text}],
questions: [{question, category, evidence: [dia_id]}]}]. Each sample gets its own workspace. Each
question is asked as it stands, and again with the speakers' names deleted, as an owner would ask.

The first three samples and the odd lines of unrelated.txt are for choosing weights and thresholds,
and the rest for reporting. The time is taken on the synthetic messages of tests/bench/search.py,
and needs no FILE.
"""

import argparse
import json
import os
import random
import re
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from statistics import mean

import trio

from enso.chat import briefing
from enso.chat.model import ChatTurn
from enso.core.place import Origin
from enso.core.text import one_line
from enso.home.paths import Home
from enso.transports.base import Incoming
from tests.bench import search
from tests.support.harness import Enso

FOR_CHOOSING = 3
BUDGET = 2000
TIMED = 200


def as_lines(sample, workspace):
    for turn in sample["turns"]:
        line = {"workspace": workspace, "conversation": workspace, "external_id": turn["dia_id"]}
        yield json.dumps(
            line | {"sender": turn["speaker"], "at": turn["date"], "text": turn["text"]}
        )


def without_names(question, sample):
    names = "|".join({re.escape(turn["speaker"]) for turn in sample["turns"]})
    return " ".join(re.sub(rf"\b({names})\b(['’]s?)?", "", question, flags=re.I).split())


def unrelated():
    """The lines of unrelated.txt, by section."""
    sections = {}
    for line in Path(__file__).with_name("unrelated.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            lines = sections[line.strip("[]")] = []
        elif line and not line.startswith("#"):
            lines.append(line)
    return sections


async def added_to_prompt(env, workspace, text):
    """What memory adds to the prompt of a message that starts a session."""
    origin = Origin("terminal", "owner", "Owner", workspace, "dm")
    turn = ChatTurn(0, origin.conversation, workspace, Incoming(origin, "", "1", text), "running")
    return (await briefing.brief(env, turn, None, [])).text


async def score_questions(enso, workspace, sample, scores):
    texts = {turn["dia_id"]: one_line(turn["text"], 10_000) for turn in sample["turns"]}
    for question in sample["questions"]:
        wanted = set(question["evidence"])
        asked = question["question"]
        for form, text in (("with", asked), ("without", without_names(asked, sample))):
            args = {"query": text[:256], "limit": 10}
            page = await enso.call(
                "tools.call", name="memory_search", args=args, principal=workspace
            )
            found = {item["external_id"] for item in page["items"]}
            scores[f"evidence recall@10, {form} names"].append(len(found & wanted) / len(wanted))

            added = await added_to_prompt(enso.env, workspace, text)
            assert len(added) <= BUDGET
            # Evidence that was cut short does not count.
            has_some = any(texts[id] in added for id in wanted)
            scores[f"some evidence in the prompt, {form} names"].append(has_some)


async def score_unrelated(env, workspace, first_line, scores):
    for section, lines in unrelated().items():
        for line in lines[first_line::2]:
            recalls = bool(await added_to_prompt(env, workspace, line))
            scores[f"{section}: recalls anything"].append(recalls)
            scores["both: recalls anything"].append(recalls)


async def measure_quality(enso, samples):
    path = enso.user_home / "messages.jsonl"
    named = {f"sample-{number}": sample for number, sample in enumerate(samples)}
    path.write_text("\n".join(line for name in named for line in as_lines(named[name], name)))
    halves = {"choosing": list(named)[:FOR_CHOOSING], "reporting": list(named)[FOR_CHOOSING:]}
    async with enso.offline() as env:
        await enso.call("memory.transfer.import", path=str(path))
        for first_line, (purpose, workspaces) in enumerate(halves.items()):
            scores = defaultdict(list)
            for workspace in workspaces:
                await score_questions(enso, workspace, named[workspace], scores)
                await score_unrelated(env, workspace, first_line, scores)
            print(f"{len(workspaces)} conversations for {purpose}, % (cases):")
            for label, values in sorted(scores.items()):
                print(f"  {label:44} {100 * mean(values):5.1f} ({len(values)})", flush=True)


def timed_messages(enso, chance):
    """Make the messages to time, by kind. The 30 commonest words count as stop words."""

    def random_words(fewest, most):
        return search.typical_words(chance, chance.randint(fewest, most), 30, 20_000)

    sql = "SELECT text FROM _enso_messages WHERE workspace = 'default' AND id % 97 = 0 LIMIT ?"
    questions = []
    for (text,) in enso.sql(sql, TIMED):
        words = [word for word in text.split() if word not in search.WORDS[:30]]
        questions.append(" ".join(words[:5]) + "?")
    return {
        "2 to 6 content words": [random_words(2, 6) for _ in range(TIMED)],
        "7 to 60 content words": [random_words(7, 60) for _ in range(TIMED)],
        "5 words of a message": questions,
    }


async def measure_time(enso, total):
    is_new = not enso.home.db.exists()
    async with enso.offline() as env:
        if is_new:
            path = enso.user_home / "messages.jsonl"
            search.write_messages(path, total, random.Random(1))
            await enso.call("memory.transfer.import", path=str(path))
        [(stored,)] = enso.sql("SELECT count(*) FROM _enso_messages")
        print(f"time added to a turn at {stored:,} messages, ms p50/p95:")
        for label, texts in timed_messages(enso, random.Random(3)).items():
            cpu = []
            wall = []
            recalled = []
            for text in texts:
                cpu_began = time.process_time()
                began = time.perf_counter()
                recalled.append(bool(await added_to_prompt(env, "default", text)))
                wall.append(time.perf_counter() - began)
                cpu.append(time.process_time() - cpu_began)
            times = f"{search.spread(wall):>8}   CPU {search.spread(cpu)}"
            print(f"  {label:24} {times}   ({mean(recalled):.0%} recalled something)", flush=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("file", nargs="?", default=os.environ.get("ENSO_BENCH_RECALL"))
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument(
        "--keep", type=Path, help="build the large home here, or use the one that is"
    )
    options = parser.parse_args()
    if options.file:
        with tempfile.TemporaryDirectory() as scratch:
            enso = Enso(Path(scratch))
            enso.prepare()
            trio.run(measure_quality, enso, json.loads(Path(options.file).read_text("utf-8")))
    else:
        print("Quality is skipped: pass a data file's path, or set ENSO_BENCH_RECALL.")
    with tempfile.TemporaryDirectory() as scratch:
        enso = Enso(Path(scratch))
        if options.keep:
            enso.home = Home(options.keep.resolve())
        enso.prepare()
        trio.run(measure_time, enso, options.messages)


if __name__ == "__main__":
    main()
