"""Keeping to a rate, and backing off."""

from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

import trio

from enso.transports.base import TryLater

T = TypeVar("T")

MAX_PAUSE = 30.0
OWED_SECONDS = 60.0
MAX_OWED = 20


class Pace:
    """A token bucket: `burst` calls at once, then `rate` a second."""

    def __init__(self, rate: float, burst: int) -> None:
        self._rate, self._burst = rate, burst
        self._tokens = float(burst)
        self._counted_at = self._held_until = float("-inf")
        self._owed: deque[float] = deque(maxlen=MAX_OWED)

    def owe(self) -> None:
        """A person wrote. Their typing is slower than any limit, so one answer goes unpaced."""
        self._owed.append(trio.current_time() + OWED_SECONDS)

    def hold(self, seconds: float) -> None:
        """The platform asked for silence."""
        self._held_until = max(self._held_until, trio.current_time() + seconds)

    @property
    def held(self) -> float:
        return max(0.0, self._held_until - trio.current_time())

    def reserve(self, *, spend_owed: bool = True) -> float:
        """Book a call, and return the seconds to wait before making it."""
        while spend_owed and self._owed:
            if self._owed.popleft() > trio.current_time():
                return self.held
        self._tokens = self._refilled() - 1
        return max(self.held, -self._tokens / self._rate)

    def give_way(self) -> None:
        """Book a call that matters less, or raise TryLater if that could delay one that does."""
        if (wait := max(self.held, (2 - self._refilled()) / self._rate)) > 0:
            raise TryLater("Replies go first.", wait)
        self._tokens -= 1

    def _refilled(self) -> float:
        at = trio.current_time()
        self._tokens = min(self._burst, self._tokens + (at - self._counted_at) * self._rate)
        self._counted_at = at
        return self._tokens


class Backoff:
    """Pauses that double up to a cap, unless the platform named its own."""

    def __init__(self) -> None:
        self._failures = 0

    def reset(self) -> None:
        self._failures = 0

    def after(self, error: Exception) -> float:
        self._failures += 1
        asked = error.after if isinstance(error, TryLater) else None
        return asked or min(0.25 * 2.0 ** min(self._failures - 1, 10), MAX_PAUSE)


async def persist(call: Callable[[], Awaitable[T]], seconds: float, tries: int = 4) -> T:
    """Try a call a few times, for someone who is waiting. Giving up raises TryLater."""
    backoff = Backoff()
    with trio.move_on_after(seconds) as scope:
        for left in reversed(range(tries)):
            try:
                return await call()
            except TryLater as error:
                pause = backoff.after(error)
                if not left or pause > min(scope.deadline - trio.current_time(), MAX_PAUSE):
                    raise
            await trio.sleep(pause)
    raise TryLater(f"It took more than {seconds:.0f} seconds.")
