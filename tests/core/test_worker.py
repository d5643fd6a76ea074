"""The races of the one worker behind conversations, jobs, beats and tasks, on a mock clock."""

import random

import pytest
import trio

from actors import supervised
from enso.engine.worker import Wake, Worker


class Rows:
    """What outlives a worker: the work that waits, and a log of what happened to it."""

    def __init__(self, *waiting):
        self.waiting = list(waiting)
        self.log = []
        self.looks = 0


class Sleeper(Worker):
    """A piece of work is a name and the seconds that it takes. Cleaning up takes one more."""

    def __init__(self, rows):
        self.rows = rows

    async def next_work(self):
        self.rows.looks += 1
        work = self.rows.waiting.pop(0) if self.rows.waiting else None
        await trio.sleep(1)  # A row that is added now is missed by this look.
        return work

    async def perform(self, work):
        name, seconds = work
        self.rows.log.append(f"start {name}")
        try:
            if seconds is None:
                raise RuntimeError("injected")
            await trio.sleep(seconds)
            self.rows.log.append(f"finish {name}")
        except trio.Cancelled:
            with trio.CancelScope(shield=True):
                await trio.sleep(1)
            self.rows.log.append(f"cleaned up {name}")
            raise
        finally:
            self.context.ref.wake(Wake())  # As the commit that closes the row does.

    async def handle(self, message):
        if message == "cancel":
            self.cancel_work()
        else:
            self.wake_after(message)


@pytest.mark.parametrize("seed", range(20))
async def test_work_is_done_once_in_order_whenever_its_wake_comes(autojump_clock, seed):
    rng, rows = random.Random(seed), Rows()
    async with supervised(lambda: Sleeper(rows)) as worker:
        for number in range(30):
            await trio.sleep(rng.choice([0, 0.5, 1, 1, 2, 3]))
            for _ in range(rng.randrange(4)):
                await trio.lowlevel.checkpoint()
            rows.waiting.append((number, rng.choice([0, 1, 2])))
            worker.wake(Wake())
        await trio.sleep(3600)
    assert rows.log == [f"{step} {number}" for number in range(30) for step in ("start", "finish")]


async def test_an_idle_worker_looks_only_when_woken_or_at_the_time_it_set(autojump_clock):
    rows = Rows()
    async with supervised(lambda: Sleeper(rows)) as worker:
        await trio.sleep(86_400)
        assert rows.looks == 1
        await worker.tell(60)
        await trio.sleep(59)
        assert rows.looks == 1
        await trio.sleep(86_400)
        assert rows.looks == 2


async def test_the_next_work_waits_until_cancelled_work_has_cleaned_up(autojump_clock):
    rows = Rows(("long", 3600), ("next", 1))
    async with supervised(lambda: Sleeper(rows)) as worker:
        await trio.sleep(60)
        await worker.tell("cancel")
        worker.wake(Wake())
        await trio.sleep(60)
    assert rows.log == ["start long", "cleaned up long", "start next", "finish next"]


async def test_stopping_lets_the_work_in_hand_clean_up_and_starts_no_more(autojump_clock):
    rows = Rows(("long", 3600), ("next", 1))
    async with supervised(lambda: Sleeper(rows)):
        await trio.sleep(60)
    assert rows.log == ["start long", "cleaned up long"]


async def test_after_a_crash_the_worker_looks_again_without_being_woken(autojump_clock):
    rows = Rows(("bad", None), ("next", 1))
    async with supervised(lambda: Sleeper(rows)):
        await trio.sleep(60)
    assert rows.log == ["start bad", "start next", "finish next"]
