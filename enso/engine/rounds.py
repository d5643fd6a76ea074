"""Rounds: looking at the rows on each tick, for whatever a restart or a wait has left undone."""

import logging
from collections.abc import Awaitable, Callable
from typing import Never

from actors import Actor, Child, Node, Ref
from enso.core.errors import EnsoError
from enso.engine.env import Env
from enso.engine.wakeups import Tick
from enso.engine.worker import Message, Wake, Worker

# It wakes the actors that have work. It may return the seconds after which to look again.
Look = Callable[[], Awaitable[float | None]]
log = logging.getLogger(__name__)


class _Rounds(Worker[Never, Never]):
    def __init__(self, name: str, look: Look) -> None:
        self._name = name
        self._look_once = look

    async def next_work(self) -> None:
        try:
            seconds = await self._look_once()
        except (EnsoError, OSError) as error:  # A full disk is no reason to stop Enso.
            log.error("The round of %s was skipped: %s", self._name, error)
            return
        if seconds is not None:
            self.wake_after(seconds)

    async def perform(self, work: Never) -> None:
        """Do nothing, since the work is that of the actors which a round wakes."""


def woken_by(env: Env, name: str, make: Callable[[], Actor[Message[Never]]], *kinds: type) -> Node:
    """A worker that looks for work at its start, and on the wake-ups named."""
    ref: Ref[Message[Never]] = Ref(name)
    for kind in kinds:
        env.wakeups.on(kind, lambda _: ref.wake(Wake()))
    return Child(ref, make)


def rounds(env: Env, name: str, look: Look, *also_on: type) -> Node:
    """An actor that calls `look` at its start, on each tick, and on the wake-ups named."""
    return woken_by(env, name, lambda: _Rounds(name, look), Tick, *also_on)
