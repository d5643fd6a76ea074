"""The CPU time of one scheduler tick over 1,000 unchanged jobs. The aim is under 50 ms."""

import statistics
import tempfile
import time
from pathlib import Path

import trio

from actors import Keyed
from enso.core.times import now
from enso.jobs.scheduler import Scheduler
from tests.support.harness import Enso

JOBS, TICKS = 1000, 30
JOB = """---
name: Job {n}
workspace: default
enabled: true
schedule: {minute} {hour} * * *
provider: claude
model: opus
effort: high
---
Summarize the inbox.
"""


async def measure(enso):
    for n in range(JOBS):
        (directory := enso.home.jobs / f"job-{n}").mkdir(parents=True)
        hour = (now().hour + 2 + n % 20) % 24
        (directory / "JOB.md").write_text(JOB.format(n=n, minute=n % 60, hour=hour))
    async with enso.offline() as env:
        # Its registry is never started, so the figures are the scheduler's alone.
        scheduler, costs = Scheduler(env, Keyed("jobs", None)), []
        for _ in range(1 + TICKS):
            before = time.process_time()
            await scheduler.tick()
            costs.append((time.process_time() - before) * 1000)
    assert enso.sql("SELECT count(*) FROM _enso_jobs WHERE name LIKE 'job-%'") == [(JOBS,)]
    return costs


def main():
    with tempfile.TemporaryDirectory() as scratch:
        enso = Enso(Path(scratch))
        enso.prepare()
        first, *rest = trio.run(measure, enso)
    print(f"first tick, parsing {JOBS:,} jobs: {first:.0f} ms of CPU")
    print(f"later ticks: median {statistics.median(rest):.1f} ms, worst {max(rest):.1f} ms of CPU")


if __name__ == "__main__":
    main()
