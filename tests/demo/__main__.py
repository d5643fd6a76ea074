"""`make demo`: live two weeks in a scratch home, then show them in the viewer until Ctrl-C.

No model and no network are involved. With --no-open, the address is only printed.
"""

import logging
import os
import signal
import sys
import tempfile
from pathlib import Path

import trio

from enso.web import process
from tests.demo import story
from tests.demo.stage import staged
from tests.support.harness import Enso, eventually

SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


async def show(enso, desktop):
    """`desktop` is the environment to open a browser in, if one is wanted."""
    print("Building a sample home ...", flush=True)
    async with staged(enso, story.DAYS) as stage:
        await story.live(stage)
        enso.spawn("web", "start", "--foreground", "--port", 0)
        url = await eventually(lambda: process.find(enso.home).url)
        print(f"ENSO_HOME={enso.home.root}\nOpen {url} (Ctrl-C ends the demo)", flush=True)
        if desktop:
            way_in = enso.user_home / "open.html"  # Any account can read a process's arguments.
            way_in.write_text(f'<meta http-equiv="refresh" content="0; url={url}">')
            opener = [sys.executable, "-m", "webbrowser", way_in.as_uri()]
            await trio.run_process(opener, env=desktop)
        await trio.sleep_forever()


async def until_signalled(*args):
    with trio.open_signal_receiver(*SIGNALS) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(show, *args)
            await anext(signals)
            nursery.cancel_scope.cancel()


with tempfile.TemporaryDirectory(prefix="enso-demo-") as scratch:
    sample, own = Enso(Path(scratch).resolve()), dict(os.environ)
    has_screen = sys.platform == "darwin" or own.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    wants_browser = has_screen and "--no-open" not in sys.argv
    for number in SIGNALS:  # A second Ctrl-C must not cut the tidying short.
        signal.signal(number, lambda *_: None)
    logging.disable()  # The story's failures are meant.
    os.environ.clear()
    os.environ.update(sample.environ)
    try:
        trio.run(until_signalled, sample, own if wants_browser else None)
    finally:
        sample.close()
