"""Search, import and forgetting at scale, through the real operations.

    python -m tests.bench.search [--messages 1000000] [--keep DIR]

Messages have about 33 words drawn from a Zipf distribution, in 200 conversations of two
workspaces, over three years. Meanwhile a probe commits a write every 10 ms, as chat would.
"""

import argparse
import itertools
import json
import random
import tempfile
import time
from contextlib import asynccontextmanager
from pathlib import Path

import trio

from enso.home.paths import Home
from enso.store.marks import set_mark
from tests.support.harness import Enso

DAY = 86_400_000
START, SPAN = 1_672_531_200_000, 3 * 365 * DAY
QUERIES = 60
WORDS = [f"w{rank}x" for rank in range(50_000)]


def write_messages(path, total, chance):
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
    with path.open("w") as file:
        for number in range(total):
            channel = (number // 10 * 7919) % 200
            words = chance.choices(WORDS, cum_weights=weights, k=chance.randint(6, 60))
            line = {
                "workspace": "default" if channel % 4 else "other",
                "conversation": f"slack:C{channel}",
                "sender": ("Dana", "Enso")[number % 2],
                "text": " ".join(words),
                "at": START + SPAN * number // total,
                "external_id": str(number),
            }
            file.write(json.dumps(line) + "\n")


def typical_words(chance, count, first, last):
    """Words whose ranks are spread evenly on a log scale, which is how they occur in text."""
    ranks = (first * (last / first) ** chance.random() for _ in range(count))
    return " ".join(WORDS[int(rank)] for rank in ranks)


def cases(chance):
    def words(count, first, last):
        return {"query": typical_words(chance, count, first, last)}

    def month():
        since = START + chance.randrange(SPAN - 30 * DAY)
        return {"since": since, "until": since + 30 * DAY}

    one = {"conversation": "slack:C1"}
    return {
        "2 rare terms": lambda: words(2, 5000, 49_999),
        "4 typical terms": lambda: words(4, 30, 20_000),
        "  in one conversation": lambda: words(4, 30, 20_000) | one,
        "  in 30 days": lambda: words(4, 30, 20_000) | month(),
        "3 very common terms": lambda: words(3, 1, 20),
        "  in one conversation ": lambda: words(3, 1, 20) | one,
        "no query": dict,
    }


def spread(seconds):
    ordered = sorted(seconds)
    return "/".join(f"{1000 * ordered[int(len(ordered) * share)]:.0f}" for share in (0.5, 0.95))


@asynccontextmanager
async def probed(env, label):
    waits, cpu, wall = [], time.process_time(), time.perf_counter()

    async def probe():
        while True:
            due = time.perf_counter() + 0.01
            await trio.sleep(0.01)
            await env.db.write(set_mark, "probe", str(due))
            waits.append(time.perf_counter() - due)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(probe)
        yield
        await trio.sleep(0.05)
        nursery.cancel_scope.cancel()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    delays = f"{spread(waits)} ms (p50/p95), at worst {1000 * max(waits):.0f}"
    print(f"{label}: {wall:.1f} s ({cpu:.1f} s CPU); another write waited {delays}", flush=True)


async def measure(enso, total):
    chance, is_new = random.Random(1), not enso.home.db.exists()
    async with enso.offline() as env:
        if is_new:
            write_messages(path := enso.user_home / "messages.jsonl", total, chance)
            async with probed(env, f"import of {total:,}"):
                await enso.call("memory.transfer.import", path=str(path))
            path.unlink()
        print(f"enso.db: {enso.home.db.stat().st_size / 1e6:.0f} MB\nsearch, ms p50/p95:")
        searches = cases(random.Random(2))
        for label, args in searches.items():
            cpu, wall = [], []
            for _ in range(QUERIES):
                began = time.process_time(), time.perf_counter()
                await enso.call("tools.call", name="memory_search", args=args())
                cpu.append(time.process_time() - began[0])
                wall.append(time.perf_counter() - began[1])
            print(f"  {label:24} {spread(wall):>8}   CPU {spread(cpu)}", flush=True)
        async with probed(env, f"{QUERIES} typical searches"):
            for _ in range(QUERIES):
                args = searches["4 typical terms"]()
                await enso.call("tools.call", name="memory_search", args=args)
        [last] = (await enso.call("memory.search", limit=1))["items"]
        async with probed(env, "forget one message"):
            await enso.call("memory.forget", id=last["id"])


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--keep", type=Path, help="build the home here, or use the one that is")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        enso = Enso(Path(scratch))
        if options.keep:
            enso.home = Home(options.keep.resolve())
        enso.prepare()
        trio.run(measure, enso, options.messages)


if __name__ == "__main__":
    main()
