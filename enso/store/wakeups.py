"""Typed wake-ups, by which a commit tells the actors that there is something for them to do.

A wake-up carries no work, only where to look. Without a service nobody listens, and the next
start finds the rows.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

W = TypeVar("W")

_pending: ContextVar[list[object]] = ContextVar("pending wake-ups")


class Wakeups:
    """Passes each wake-up to the listeners for its class."""

    def __init__(self) -> None:
        self._listeners: dict[type, list[Callable[[Any], object]]] = {}

    def on(self, kind: type[W], listener: Callable[[W], object]) -> None:
        """Listen for one class of wake-up. The listener must not block; it wakes an actor."""
        self._listeners.setdefault(kind, []).append(listener)

    def send(self, wakeup: object) -> None:
        """Announce something that is not a row. A store function uses `after_commit` instead."""
        for listener in self._listeners.get(type(wakeup), ()):
            listener(wakeup)


def after_commit(wakeup: object) -> None:
    """From a store function: send this once the transaction commits, and not if it rolls back."""
    _pending.get([]).append(wakeup)


@contextmanager
def collecting() -> Iterator[list[object]]:
    """Gather what the store functions called during the block pass to `after_commit`."""
    gathered: list[object] = []
    token = _pending.set(gathered)
    try:
        yield gathered
    finally:
        _pending.reset(token)
