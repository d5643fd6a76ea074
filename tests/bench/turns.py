"""Enso beside the floor in one run: latency, CPU, a burst, memory, start-up and the CLI."""

import subprocess
import sys
import time
from statistics import median

from tests.bench._rig import CHATS, bridge, scratch

TURNS = 200
PAUSE = 0.04  # Keeps Enso under Telegram's 30 messages a second, which the floor ignores.


def converse(*bridges):
    """Each bridge's median latency and CPU per turn, in ms. They take turns, so noise is shared."""
    for each in bridges:
        for chat in CHATS:
            each.exchange(chat)
    time.sleep(2)
    before, latencies = [each.cpu() for each in bridges], [[] for _ in bridges]
    for turn in range(TURNS):
        for each, seen in zip(bridges, latencies, strict=True):
            seen.append(each.exchange(CHATS[turn % len(CHATS)]))
            time.sleep(PAUSE)
    cpu = [(each.cpu() - was) / TURNS * 1000 for each, was in zip(bridges, before, strict=True)]
    return [median(seen) * 1000 for seen in latencies], cpu


def burst(each):
    time.sleep(2)
    before = each.cpu()
    return each.exchange(*CHATS), each.cpu() - before


def start_up(enso, floor):
    with bridge(enso, floor=floor) as each:
        return each.start_seconds


def timed(argv, environ):
    began = time.perf_counter()
    subprocess.run(argv, env=environ, check=True, stdout=subprocess.DEVNULL)
    return (time.perf_counter() - began) * 1000


def show(measure, enso, floor, target):
    print(f"{measure:<34}{enso:>9.2f}{floor:>9.2f}{enso / floor:>7.2f}x   {target}", flush=True)


def main():
    print(f"{'':<34}{'Enso':>9}{'floor':>9}{'ratio':>8}   target")
    with scratch() as enso:
        starts = [(start_up(enso, False), start_up(enso, True)) for _ in range(8)][1:]
        show("Start to first poll, s", *map(median, zip(*starts, strict=True)), "2x")
        with bridge(enso) as ours, bridge(enso, floor=True) as floor:
            for each in (ours, floor):
                each.exchange(CHATS[0])
            time.sleep(2)
            show("Idle memory after a turn, MB", ours.megabytes(), floor.megabytes(), "1.5x")
            latency, cpu = converse(ours, floor)
            show("Message to reply, median ms", *latency, "1.8x")
            show("CPU per turn, ms", *cpu, "")
            walls, cpus = zip(burst(ours), burst(floor), strict=True)
            show("100 chats at once, CPU s", *cpus, "3x")
            show("100 chats at once, wall s", *walls, "30 messages a second")
            listing = [sys.executable.rpartition("/")[0] + "/enso", "job", "list", "--json"]
            commands = (listing, [sys.executable, "-c", "import click"])
            runs = [[timed(argv, enso.environ) for argv in commands] for _ in range(30)]
            show("job list; import click, ms", *map(median, zip(*runs, strict=True)), "2x")


if __name__ == "__main__":
    main()
