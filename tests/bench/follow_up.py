"""A follow-up on a new home's defaults, beside writing to a live Claude Code directly.

Both use the real CLI on the scripted model. Enso's is timed from the Bot API and back to it.
"""

import json
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from tests.bench._rig import CHATS, Api, bridge
from tests.real.conftest import CLIS, Real
from tests.real.model import Model
from tests.support.harness import ROOT

TURNS = 40
PAUSE = 1.0  # Keeps Enso under Telegram's rate for one chat.
TEXT = "What else is planned for the garden?\nSAY: ok"
STREAMS = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]


@contextmanager
def new_home(model, provider="claude"):
    with TemporaryDirectory(dir="/var/tmp") as folder:
        real = Real(Path(folder), provider, model)
        real.start_anew()
        yield real


def write_directly(cli, text=TEXT):
    began = time.perf_counter()
    print(
        json.dumps({"type": "user", "message": {"role": "user", "content": text}}), file=cli.stdin
    )
    cli.stdin.flush()
    while json.loads(cli.stdout.readline())["type"] != "result":
        pass
    return time.perf_counter() - began


def measure():
    Api.text = TEXT
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with Model() as model, new_home(model) as ours, new_home(model) as bare:
        argv = ["claude", "-p", "--model", "opus", *STREAMS]
        folder = bare.home.workspace("default")
        with (
            bridge(ours) as enso,
            subprocess.Popen(argv, env=bare.environ, cwd=folder, **pipes) as cli,
        ):
            pairs = []
            for _ in range(TURNS):
                through_enso = enso.exchange(CHATS[0])
                time.sleep(PAUSE / 2)
                pairs.append((through_enso, write_directly(cli)))
                time.sleep(PAUSE / 2)
    print(f"The first message, which starts the CLI: {pairs[0][0] * 1000:.0f} ms")
    through, direct = (median(each) * 1000 for each in zip(*pairs[1:], strict=True))
    print(
        f"A follow-up: {through:.0f} ms, directly {direct:.0f} ms: "
        f"{through / direct:.2f}x, target 2x"
    )


def isolated(module, measure):
    """Measure with nothing but loopback, which takes starting the module again."""
    if not (CLIS / "claude").exists():
        print("This needs the real CLIs, which `make test-real` installs.")
    elif "--isolated" in sys.argv:
        measure()
    else:
        wrapper = ROOT / "tests/real/loopback-only"
        os.execv(wrapper, [wrapper, sys.executable, "-m", module, "--isolated"])


def main():
    isolated(__spec__.name, measure)


if __name__ == "__main__":
    main()
