"""How long each page of the viewer takes, over HTTP, in a large home with the service running."""

import os
import random
import statistics
import tempfile
import time
from datetime import timedelta
from itertools import accumulate
from pathlib import Path

import httpx
import psutil
import trio

from enso.core.times import now
from enso.memory.model import NewMessage
from enso.memory.store import messages, summaries
from tests.support.harness import Enso

MESSAGES, RUNS, NOTES = 100_000, 10_000, 5_000
JOBS, TASKS, BEATS = 20, 300, 60
REPEATS, GOAL_MS = 9, 100
PATHS = """
    / /outbox /tasks /tasks/EN-001 /projects/EN/backlog /jobs /jobs/job-1 /runs /runs?status=timeout
    /runs/5000 /beats /beats/HB-001 /conversations /conversations/telegram:1 /memory
    /memory?q=w0x /memory?q=w1x+w40x+w900x /memory?q=w2x&workspace=default&transport=telegram
    /memory?channel=none /memory?kind=episodes /memory?kind=notes&q=w0x /memory/messages/50000
    /memory/episodes/1 /knowledge /knowledge/shared/f1 /knowledge/shared/f1/n1.md
    /knowledge/shared/f0/n0.md /knowledge?q=w0x /knowledge?q=w40x+w900x /workspaces
    /workspaces/default /skills /skills/enso/enso-jobs /tables /tables/big /health
"""

chance = random.Random(1)
WORDS = [f"w{n}x" for n in range(20_000)]
ZIPF = list(accumulate(1 / (n + 1) for n in range(len(WORDS))))


def words(count):
    return " ".join(chance.choices(WORDS, cum_weights=ZIPF, k=count))


def history(db):
    """Rows in bulk: through operations, each run would start a process."""
    start, batch = now() - timedelta(days=365), []
    for n in range(MESSAGES):
        chat, at, role = (
            str(n // 2 % 500),
            start + timedelta(minutes=5 * n),
            ("user", "assistant")[n % 2],
        )
        said = NewMessage(
            "default", f"telegram:{chat}", str(n), "telegram", chat, role, role, at, words(25)
        )
        batch.append(messages.TokenizedMessage.of(said))
    messages.add(db, batch, pending=False)
    for n in range(NOTES):
        for name in (None, f"note-{n}"):
            summaries.add(
                db, "default", name, batch[n].said.at, words(4), words(40), [n + 1, n + 2]
            )
    for n in range(RUNS):
        at, status = (
            now() - timedelta(minutes=2 * (RUNS - n)),
            chance.choice(["ok"] * 9 + ["error"]),
        )
        db.execute(
            """
            INSERT INTO _enso_runs (job, workspace, trigger, status, owner, started_at, ended_at,
                                    duration_ms, late, output)
            VALUES (?1, 'default', 'schedule', ?2, '', ?3, ?3, 9000, 0, ?4)
            """,
            (f"job-{n % JOBS}", status, at, words(150)),
        )
        db.execute(
            """
            INSERT INTO _enso_usage (at, kind, name, workspace, provider, model, cost_usd)
            VALUES (?, 'job', 'job-0', 'default', 'claude', 'opus', 0.05)
            """,
            (at,),
        )


async def fill(enso):
    for n in range(NOTES):  # Every note links to n0, which so has 5,000 backlinks.
        path = enso.home.knowledge / f"f{n % 50}" / f"n{n}.md"
        path.parent.mkdir(exist_ok=True)
        links = " ".join(f"[[n{chance.randrange(NOTES)}]]" for _ in range(4))
        path.write_text(f"# Note {n}\n\n{words(150)}\n\n## More\n\n{words(150)} {links} [[n0]]\n")
    async with enso.offline() as env:
        await env.db.write(history)
        for job in await enso.call("jobs.list"):
            await enso.call("jobs.update", name=job["name"], enabled=False)
        for n in range(JOBS):
            await enso.call("jobs.create", name=f"job-{n}", schedule="0 3 1 6 *", prompt=words(60))
        await enso.call("tasks.projects.add", key="EN", name="Enso", stages=["a:human", "b:human"])
        for n in range(TASKS):
            await enso.call(
                "tasks.add", project="EN", title=words(6), body=words(80), backlog=n > 20
            )
        for _ in range(BEATS):
            text = dict.fromkeys(
                ("title", "instructions", "completion", "allowed_actions"), words(8)
            )
            await enso.call("beats.create", at="2999-01-01", **text)
        numbers = "WITH n(i) AS (SELECT 1 UNION SELECT i + 1 FROM n LIMIT 9999) SELECT i FROM n"
        sql = f"CREATE TABLE big AS {numbers}"
        await enso.call("tables.register", name="big", description="Numbers", sql=sql)


def measure(client, viewer, path):
    """Milliseconds: the first answer, the median of the next, and the viewer's CPU for each."""
    walls = []
    time.sleep(5 if path.startswith("/knowledge?") else 0)  # So that the first has to scan again.
    for repeat in range(REPEATS + 1):
        if repeat == 1:
            cpu = sum(viewer.cpu_times()[:2])
        began = time.perf_counter()
        client.get(path).raise_for_status()
        walls.append(1000 * (time.perf_counter() - began))
    return (
        walls[0],
        statistics.median(walls[1:]),
        1000 * (sum(viewer.cpu_times()[:2]) - cpu) / REPEATS,
    )


def main():
    with tempfile.TemporaryDirectory() as scratch:
        enso = Enso(Path(scratch))
        os.environ.update(enso.environ)
        enso.prepare()
        trio.run(fill, enso)
        try:
            enso.serve()
            started = enso.json("web", "start", "--port", 0)
            viewer = psutil.Process(started["pid"])
            while viewer.cpu_percent(1) > 2:  # It reads every note once, as it starts.
                pass
            print(f"{MESSAGES:,} messages, {RUNS:,} runs, {NOTES:,} notes of each kind")
            print(f"{'ms':58}   first  median     CPU")
            address = started["url"].partition("?")[0]
            with httpx.Client(base_url=address, trust_env=False, timeout=60) as client:
                client.get(started["url"])
                figures = {path: measure(client, viewer, path) for path in PATHS.split()}
            for path, row in figures.items():
                print(f"{path:58}" + "".join(f"{figure:8.0f}" for figure in row))
            slowest = max(median for _, median, _ in figures.values())
            print(f"Slowest median: {slowest:.0f} ms (goal: under {GOAL_MS})")
            print(f"The viewer's memory: {viewer.memory_info().rss >> 20} MB")
        finally:
            enso.cli("web", "stop")
            enso.close()


if __name__ == "__main__":
    main()
