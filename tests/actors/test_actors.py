import random
from contextvars import ContextVar

import pytest
import trio
from attrs import Factory, define, frozen

from actors import (
    Actor,
    ActorError,
    Child,
    GaveUp,
    Keyed,
    Policy,
    Ref,
    Supervisor,
    Task,
    running,
    supervised,
)


@frozen
class Ask:
    reply: object
    crash: bool = False


@define
class Recorder(Actor):
    """Records what it hears. A number is a time to sleep; a callable is spawned."""

    heard: list = Factory(list)
    name: str = ""
    stop_takes: float = 0

    async def receive(self, message, ctx):
        if message == "crash" or (isinstance(message, Ask) and message.crash):
            raise RuntimeError("boom")
        if isinstance(message, Ask):
            message.reply.send(list(self.heard))
        elif isinstance(message, int | float):
            await trio.sleep(message)
        elif callable(message):
            ctx.spawn(message)
        else:
            self.heard.append(message)

    async def stop(self, ctx):
        await trio.sleep(self.stop_takes)
        if self.name:
            self.heard.append(f"{self.name} stopped")


async def test_a_crash_drops_its_message_but_not_the_mailbox(autojump_clock):
    heard = []
    async with supervised(lambda: Recorder(heard)) as ref:
        for message in (5, "before", "crash", "after"):
            await ref.tell(message)
        assert await ref.ask(Ask) == ["before", "after"]


async def test_the_question_that_crashed_fails_before_the_backoff(autojump_clock):
    async with supervised(Recorder, Policy(backoff=9)) as ref:
        with pytest.raises(ActorError, match="crashed"):
            await ref.ask(lambda reply: Ask(reply, crash=True))
        assert trio.current_time() == 0


async def test_a_spawned_task_that_raises_restarts_the_actor_and_ends_its_siblings(autojump_clock):
    ended = trio.Event()

    async def bystander():
        try:
            await trio.sleep_forever()
        finally:
            ended.set()

    async def faulty():
        raise RuntimeError("boom")

    child = Child(Ref("a"), Recorder)
    async with running(child):
        await child.ref.tell(bystander)
        await child.ref.tell(faulty)
        await ended.wait()
        assert await child.ref.ask(Ask) == []
        assert (child.snapshot().restarts, child.snapshot().last_error) == (1, "RuntimeError: boom")


async def test_backoff_doubles_to_its_cap_and_a_spent_budget_stops_the_whole_tree(autojump_clock):
    starts, heard = [], []

    async def crash():
        starts.append(trio.current_time())
        raise RuntimeError("boom")

    sibling = Child(Ref("sibling"), lambda: Recorder(heard, "sibling"))
    faulty = Task("faulty", crash, Policy(restarts=4, backoff=1, max_backoff=4))
    with pytest.raises(GaveUp, match="faulty"):
        async with running(Supervisor("root", sibling, faulty)):
            await trio.sleep_forever()
    assert starts == [0, 1, 3, 7, 11]
    assert heard == ["sibling stopped"]


async def test_crashes_far_apart_never_spend_the_budget(autojump_clock):
    async with supervised(Recorder, Policy(restarts=1, window=60)) as ref:
        for _ in range(10):
            await ref.tell("crash")
            await trio.sleep(61)
        assert await ref.ask(Ask) == []


async def test_a_failed_first_start_is_raised_and_stops_those_before_it(autojump_clock):
    class Broken(Recorder):
        async def start(self, ctx):
            raise LookupError("no socket")

    heard = []
    first = Child(Ref("first"), lambda: Recorder(heard, "first"))
    with pytest.raises(LookupError):
        async with running(Supervisor("root", first, Child(Ref("second"), Broken))):
            pytest.fail("the tree started")
    assert heard == ["first stopped"]


async def test_wakes_coalesce_and_an_urgent_message_passes_a_full_mailbox(autojump_clock):
    heard, ref = [], Ref("a", capacity=2)
    async with running(Child(ref, lambda: Recorder(heard))):
        for message in (10, "one", "two"):
            await ref.tell(message)
        with trio.move_on_after(1) as blocked:
            await ref.tell("no room")
        for _ in range(100):
            ref.wake("wake")
        ref.urge("stop")
    assert blocked.cancelled_caught
    assert heard == ["stop", "one", "two", "wake"]


async def test_even_a_cancelled_tree_stops_in_reverse_order(autojump_clock):
    heard = []

    def child(name, takes):
        return Child(Ref(name), lambda: Recorder(heard, name, takes))

    tree = Supervisor("root", child("a", 1), Supervisor("mid", child("b", 2), child("c", 3)))
    with trio.move_on_after(1):
        async with running(tree):
            await trio.sleep_forever()
    assert heard == ["c stopped", "b stopped", "a stopped"]


async def test_a_stuck_child_is_cancelled_at_its_deadline_and_its_askers_are_told(autojump_clock):
    ref = Ref("stuck")

    async def ask():
        with pytest.raises(ActorError, match="stopped"):
            await ref.ask(Ask)

    async with trio.open_nursery() as nursery:
        async with running(Child(ref, Recorder, Policy(stop_deadline=5))):
            await ref.tell(3600)
            nursery.start_soon(ask)
        assert trio.current_time() == 5
    with pytest.raises(ActorError):
        await ref.tell("late")


async def test_a_keyed_actor_retires_only_when_it_has_no_mail_and_no_tasks(autojump_clock):
    keyed = Keyed("pool", lambda key: Recorder(), idle_after=10)
    async with running(keyed):
        await keyed.tell("idle", "hello")
        await keyed.tell("busy", lambda: trio.sleep(95))
        await trio.sleep(50)
        assert ("idle" in keyed, "busy" in keyed) == (False, True)
        await trio.sleep(60)
        assert keyed.snapshot().children == ()


@pytest.mark.parametrize("seed", range(20))
async def test_no_message_is_lost_or_reordered_at_the_moment_of_retirement(autojump_clock, seed):
    rng, heard, lives = random.Random(seed), [], []

    def factory(key):
        lives.append(key)
        return Recorder(heard, stop_takes=rng.choice([0, 1]))

    keyed = Keyed("pool", factory, idle_after=10)
    async with running(keyed):
        for number in range(40):
            await trio.sleep(rng.choice([0, 10, 10, 10, 11]))
            for _ in range(rng.randrange(4)):
                await trio.lowlevel.checkpoint()
            await keyed.tell("key", f"m{number}")
    assert heard == [f"m{number}" for number in range(40)]
    assert len(lives) > 1


async def test_a_keyed_actor_that_gives_up_is_reported_and_the_others_carry_on(autojump_clock):
    lost = []

    async def on_give_up(key):
        lost.append(key)

    keyed = Keyed("pool", lambda key: Recorder(), policy=Policy(restarts=1), on_give_up=on_give_up)
    keyed.wake("good", "sent before the start")
    async with running(keyed):
        await keyed.tell("bad", "crash")
        await keyed.tell("bad", "crash")
        await trio.sleep(5)
        assert lost == ["bad"]
        assert await keyed.ask("good", Ask) == ["sent before the start"]
        assert await keyed.ask("bad", Ask) == []


async def test_what_a_life_holds_is_released_before_the_next_begins(autojump_clock):
    events = []

    class Holder(Recorder):
        async def start(self, ctx):
            events.append("taken")
            ctx.resources.callback(events.append, "released")

    async with supervised(Holder) as ref:
        await ref.tell("crash")
        await ref.ask(Ask)
    assert events == ["taken", "released"] * 2


async def test_a_keyed_actor_does_not_inherit_its_first_senders_context(autojump_clock):
    sender, heard = ContextVar("sender", default="nobody"), []

    async def look():
        heard.append(sender.get())

    keyed = Keyed("pool", lambda key: Recorder())
    async with running(keyed):
        sender.set("me")
        await keyed.tell("key", look)
        await trio.sleep(1)
    assert heard == ["nobody"]


async def test_a_key_has_no_second_actor_while_its_first_is_still_stopping(autojump_clock):
    events = []

    class SlowToStop(Recorder):
        async def start(self, ctx):
            events.append("started")

    keyed = Keyed("pool", lambda key: SlowToStop(events, key, stop_takes=3), idle_after=10)
    async with running(keyed):
        await keyed.tell("key", "first")
        await trio.sleep(11)
        await keyed.tell("key", "second")
        await trio.sleep(5)
        assert events == ["started", "first", "key stopped", "started", "second"]
