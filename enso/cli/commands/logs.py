import os
import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import click

from enso.cli.kit import call, echo, json_option, report, wants_json
from enso.cli.outside import refuse_in_sandbox
from enso.home.paths import Home


@click.command()
@click.option("-f", "--follow", is_flag=True, help="Keep printing new entries.")
@click.option("-n", "count", type=click.IntRange(0), default=50, help="How many entries.")
@click.option("--turn", help="Only this chat turn.")
@click.option("--job", help="Only this job.")
@click.option("--grep", help="Only entries containing this text, in any letter case.")
@json_option
def logs(follow: bool, count: int, turn: str | None, job: str | None, grep: str | None) -> None:
    """Print the end of enso.log, rotated files included.

    Example: enso logs -n 20 --grep telegram
    """
    if follow and wants_json():
        raise click.UsageError("--json prints one value, so it cannot follow.")
    call("service.read_log")
    refuse_in_sandbox()
    path = Home.locate().log
    wanted = [turn and f"[turn={turn}]", job and f"[job={job}]", grep]
    needles = [needle.lower() for needle in wanted if needle]

    def matching(lines: Iterable[str]) -> Iterator[str]:
        return (entry for entry in _entries(lines) if all(n in entry.lower() for n in needles))

    entries: list[str] = []
    rotated = sorted(path.parent.glob(f"{path.name}.[0-9]*"), key=lambda p: (len(p.name), p.name))
    for each in (path, *rotated):
        if len(entries) < count and each.exists():
            with each.open(encoding="utf-8", errors="replace") as file:
                entries[:0] = deque(matching(file), count - len(entries))
    report({"entries": entries}, "\n".join(entries))
    with suppress(KeyboardInterrupt):
        for lines in _growth(path) if follow else ():
            for entry in matching(lines):
                echo(entry)


def _entries(lines: Iterable[str]) -> Iterator[str]:
    """An entry is a line and the indented ones after it."""
    entry = ""
    for line in lines:
        if entry and not line.startswith(" "):
            yield entry.rstrip()
            entry = ""
        entry += line
    if entry:
        yield entry.rstrip()


def _growth(path: Path) -> Iterator[list[str]]:
    """What is added to the file from now on, across rotations."""
    whence = os.SEEK_END
    while True:
        with suppress(FileNotFoundError), path.open(encoding="utf-8", errors="replace") as file:
            file.seek(0, whence)
            while os.path.samestat(os.fstat(file.fileno()), path.stat()):
                time.sleep(0.2)
                yield file.readlines()
        whence = os.SEEK_SET
        time.sleep(0.2)
