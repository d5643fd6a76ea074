import trio

from enso.engine.slots import Slots


async def test_background_work_leaves_a_slot_and_chat_goes_first(autojump_clock):
    slots, began = Slots(lambda: 3), {}

    async def work(name, chat, at):
        await trio.sleep(at)
        async with slots.hold(chat=chat):
            began[name] = trio.current_time()
            await trio.sleep(10)

    async with trio.open_nursery() as nursery:
        for at, name in enumerate(["job1", "job2", "job3", "chat1", "chat2"]):
            nursery.start_soon(work, name, name.startswith("chat"), at)
    assert began == {"job1": 0, "job2": 1, "chat1": 3, "chat2": 10, "job3": 11}


async def test_a_cancelled_wait_takes_no_slot(autojump_clock):
    slots = Slots(lambda: 1)
    async with slots.hold(chat=True):
        with trio.move_on_after(1) as waited:
            async with slots.hold(chat=False):
                pass
    with trio.fail_after(1):
        async with slots.hold(chat=False):
            assert waited.cancelled_caught
