"""Following a page of the manual as its reader would."""

import re
import shlex
import sys

import trio

from tests.support.harness import ROOT


def blocks(page, heading, language="sh"):
    """The fenced examples under one heading."""
    text = (ROOT / "docs" / page).read_text()
    section = text.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", section)


def put_enso_on_the_path(enso):
    enso.script("enso", f'exec {shlex.join(enso.command)} "$@"')
    enso.environ["PATH"] = f"{enso.user_home}/bin:/usr/bin:/bin"


def play_the_model(enso, cues):
    """Make the scripted provider obey these orders whenever its prompt holds their cue.

    The examples are written for a model, so the test says what one would do about each.
    """
    rules = enso.user_home / "cues.sed"
    with rules.open("w") as file:
        for cue, orders in cues.items():
            lines = "".join(rf"{order}\\n" for order in orders)  # The prompt is a line of JSON.
            print(rf"s|{cue}|&\\n{lines}|", file=file)
    scripted = ROOT / "tests/support/scripted.py"
    enso.script("claude", f'sed -u -f "{rules}" | "{sys.executable}" -IS "{scripted}" "$@"')


async def paste(enso, block):
    """Run a shell example, in which every command must succeed, and return what it printed."""
    done = await trio.run_process(
        ["bash", "-ec", block],
        env=enso.environ,
        cwd=enso.user_home,
        capture_stdout=True,
        capture_stderr=True,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.decode()
