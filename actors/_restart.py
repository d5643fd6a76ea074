"""When to restart, and when to give up."""

from collections import deque

import trio
from attrs import frozen


class GaveUp(Exception):
    """A node crashed more often than its policy allows. The last crash is the cause."""


@frozen
class Policy:
    """Allow `restarts` crashes in any `window` seconds, pausing twice as long after each."""

    restarts: int = 5
    window: float = 60.0
    backoff: float = 0.1
    max_backoff: float = 10.0
    stop_deadline: float = 10.0


class Budget:
    """One node's recent crashes."""

    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._crashes: deque[float] = deque()

    def spend(self) -> float | None:
        """Count a crash. Returns the pause before the restart, or None if there is to be none."""
        now = trio.current_time()
        self._crashes.append(now)
        while self._crashes[0] < now - self._policy.window:
            self._crashes.popleft()
        if len(self._crashes) > self._policy.restarts:
            return None
        doubled = self._policy.backoff * 2.0 ** (len(self._crashes) - 1)
        return min(doubled, self._policy.max_backoff)
