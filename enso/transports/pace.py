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


class _Bucket:
    """A token bucket that holds `size` tokens and gains `rate` of them a second."""

    def __init__(self, rate: float, size: int) -> None:
        self._rate = rate
        self._size = size
        self._tokens = float(size)
        self._counted_at = float("-inf")

    def seconds_until(self, tokens: float) -> float:
        """How long it will be until the bucket holds this many tokens."""
        self._refill()
        return max(0.0, (tokens - self._tokens) / self._rate)

    def take(self) -> float:
        """Take a token, even one that has yet to come, and return the seconds until it comes."""
        wait = self.seconds_until(1)
        self._tokens -= 1
        return wait

    def _refill(self) -> None:
        at = trio.current_time()
        self._tokens = min(self._size, self._tokens + (at - self._counted_at) * self._rate)
        self._counted_at = at


class Pace:
    """Allows `burst` calls at once, then `rate` a second.

    Answers that are owed may make the burst longer by MAX_OWED, but they never raise the rate:
    the platform counts every message, whatever prompted it.
    """

    def __init__(self, rate: float, burst: int) -> None:
        self._unowed_calls = _Bucket(rate, burst)
        self._all_calls = _Bucket(rate, burst + MAX_OWED)
        self._held_until = float("-inf")
        self._owed: deque[float] = deque(maxlen=MAX_OWED)  # When each owed answer lapses.

    def owe(self) -> None:
        """Note that a person wrote, so that one answer need not wait behind other calls."""
        self._owed.append(trio.current_time() + OWED_SECONDS)

    def hold(self, seconds: float) -> None:
        """Note that the platform asked for this many seconds of silence."""
        self._held_until = max(self._held_until, trio.current_time() + seconds)

    @property
    def held(self) -> float:
        """The seconds that are left of the silence that the platform asked for."""
        return max(0.0, self._held_until - trio.current_time())

    def reserve(self, *, spend_owed: bool = True) -> float:
        """Book a call, and return the seconds to wait before making it."""
        wait = max(self.held, self._all_calls.take())
        if spend_owed and self._take_owed():
            return wait
        return max(wait, self._unowed_calls.take())

    def give_way(self) -> None:
        """Book a call that matters less, or raise TryLater if that could delay one that does."""
        buckets = (self._unowed_calls, self._all_calls)
        # Two tokens are needed: one for this call, and one that is left for a reply.
        wait = max(self.held, *(bucket.seconds_until(2) for bucket in buckets))
        if wait > 0:
            raise TryLater("Replies go first.", wait)
        for bucket in buckets:
            bucket.take()

    def _take_owed(self) -> bool:
        while self._owed:
            if self._owed.popleft() > trio.current_time():
                return True
        return False


class Backoff:
    """Pauses that double up to a cap, unless the platform named its own."""

    def __init__(self) -> None:
        self._failures = 0

    def reset(self) -> None:
        self._failures = 0

    def after(self, error: Exception) -> float:
        """Count a failure, and return the seconds to pause before the next try."""
        self._failures += 1
        if isinstance(error, TryLater) and error.after:
            return error.after
        return min(0.25 * 2.0 ** min(self._failures - 1, 10), MAX_PAUSE)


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
