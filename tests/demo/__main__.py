"""`make demo`: live two weeks in a scratch home, then show them in the viewer until Ctrl-C.

No model and no network are involved. With --no-open, the address is only printed.
"""

import logging
import os
import signal
import sys
import tempfile
from functools import partial
from pathlib import Path

import trio

from tests.demo import story
from tests.demo.stage import staged
from tests.support.harness import Enso


async def show(enso, browser):
    print("Building a sample home ...", flush=True)
    async with staged(enso, story.DAYS) as stage:
        await story.live(stage)
        try:
            viewer = await trio.to_thread.run_sync(partial(enso.json, "web", "start", "--port", 0))
            print(
                f"ENSO_HOME={enso.home.root}\nOpen {viewer['url']} (Ctrl-C ends the demo)",
                flush=True,
            )
            if browser:
                await trio.run_process(
                    [sys.executable, "-m", "webbrowser", viewer["url"]], env=browser
                )
            await trio.sleep_forever()
        finally:
            enso.cli("web", "stop")


async def until_signalled(*args):
    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(show, *args)
            await anext(signals)
            nursery.cancel_scope.cancel()


with tempfile.TemporaryDirectory(prefix="enso-demo-") as scratch:
    sample, own = Enso(Path(scratch).resolve()), dict(os.environ)
    has_screen = sys.platform == "darwin" or own.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}
    logging.disable()  # The story's failures are meant.
    os.environ.clear()
    os.environ.update(sample.environ)
    trio.run(until_signalled, sample, own if has_screen and "--no-open" not in sys.argv else None)
