"""Waiting for something that another process does, and that sends no signal."""

from collections.abc import Callable

import trio

PAUSE = 0.05


async def poll_until(condition: Callable[[], object], seconds: float) -> None:
    """Return once the condition holds, or else after `seconds`."""
    with trio.move_on_after(seconds):
        while not condition():  # noqa: ASYNC110
            await trio.sleep(PAUSE)
