"""What keeping history adds to a turn: the watch that is around it, timed by itself."""

import time
from statistics import median

import trio

from enso.history.model import Doer
from enso.history.snapshots import Area
from enso.history.watch import watching
from tests.bench._rig import scratch

TURNS = 30


async def turn(env, number, *, acts):
    """The ms that a watch takes, around a turn that changes a file or else uses no tool."""
    folder = env.home.workspace("default")
    began = time.perf_counter()
    async with watching(env, Doer(f"turn:{number}", "default"), [Area.at(env.home, folder)]) as it:
        it.may_have_acted = acts
        if acts:
            (folder / "draft.txt").write_text(str(number))
    return (time.perf_counter() - began) * 1000


async def measure(enso, files, target):
    for number in range(files):
        path = enso.home.workspace("default") / f"src/{number % 250}/{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"print({number})\n" * 400)
    await trio.sleep(0.1)
    async with enso.offline() as env:
        first = await turn(env, 0, acts=False)
        idle = [await turn(env, number, acts=False) for number in range(TURNS)]
        busy = [await turn(env, number, acts=True) for number in range(TURNS)]
    print(
        f"{files:>5,} more files: {median(idle):.1f} ms without tools, {median(busy):.1f} ms with "
        f"an edit, {first:.0f} ms the first time; target {target}"
    )


def main():
    for files, target in ((0, "10 ms without tools"), (5000, "200 ms")):
        with scratch() as enso:
            trio.run(measure, enso, files, target)


if __name__ == "__main__":
    main()
