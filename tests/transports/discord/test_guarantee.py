"""Nothing is lost or doubled, although Discord takes no acknowledgement."""

from datetime import timedelta

import pytest
import trio

from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.times import now
from enso.transports.base import Button, Options, TryLater
from enso.transports.content import NOT_TAKEN
from enso.transports.discord.marks import REMEMBERED_THREADS, Reading
from enso.transports.hub import Transports
from tests.support.chat_server import LOSE_ANSWER
from tests.support.discord_world import BOT_ROLE, GENERAL, SILENT
from tests.support.harness import eventually

PLACE = Place("discord", GENERAL)


class Inbox:
    def __init__(self):
        self.texts = []
        self.is_full = False
        self.refused = 0

    async def accept(self, message):
        if message.text == "poison":
            raise OverflowError
        if self.is_full:
            self.refused += 1
            raise EnsoError("The disk is full.")
        self.texts.append(message.text)

    async def preview(self, message):
        pass


@pytest.fixture
def inbox():
    return Inbox()


@pytest.fixture
def receive(enso, inbox, five_seconds_pass):
    """Run the receiver alone, beside a function that is given the transport."""

    async def run(act):
        five_seconds_pass()
        async with enso.offline() as env, trio.open_nursery() as nursery:
            transport = Transports(env).get("discord")
            nursery.start_soon(transport.receive, inbox)
            await act(transport)
            nursery.cancel_scope.cancel()
        await transport.aclose()

    return run


async def live(transport):
    await eventually(lambda: transport.health.receiving)


async def test_what_was_said_while_enso_was_down_is_read_in_order(enso, discord, inbox, receive):
    enso.configure(transports={"discord": {"mention_required": True}})
    old = discord.thread(GENERAL)

    async def before(transport):
        await live(transport)
        discord.say(f"<@&{BOT_ROLE}> joined", old)
        await eventually(lambda: inbox.texts)

    async def after(transport):
        await live(transport)
        discord.say("new")
        await eventually(lambda: len(inbox.texts) == 135)

    await receive(before)
    missed = [f"dm {number}" for number in range(130)]
    for text in missed:
        discord.say(text)
    discord.say(f"<@&{BOT_ROLE}> channel", GENERAL)
    discord.say(f"<@&{BOT_ROLE}> unknown thread", discord.thread(GENERAL))
    discord.say("archived thread", old)
    discord.archive(old)
    await receive(after)
    in_the_server = {"joined", "channel", "unknown thread", "archived thread"}
    assert in_the_server <= set(inbox.texts)
    assert [text for text in inbox.texts if text not in in_the_server] == [*missed, "new"]


async def test_every_thread_that_was_written_in_and_archived_meanwhile_is_read(
    discord, inbox, receive
):
    threads = [discord.thread(GENERAL, type=11 + number % 2) for number in range(30)]

    async def before(transport):
        await live(transport)
        for thread in threads:
            discord.say("first", thread)
        await eventually(lambda: len(inbox.texts) == 30)

    await receive(before)
    for thread in [*threads, discord.thread(GENERAL)]:
        discord.say("missed", thread)
        discord.archive(thread)
    await receive(lambda _: eventually(lambda: inbox.texts.count("missed") == 31))


async def test_history_is_read_from_when_the_chat_was_bound(enso, discord, inbox, receive):
    discord.say("before")
    await trio.sleep(0.05)  # A file's time is coarser than the clock.
    enso.configure(**discord.config())
    discord.say("after")
    await receive(lambda transport: eventually(lambda: inbox.texts))
    assert inbox.texts == ["after"]


async def test_a_message_that_cannot_be_stored_holds_the_mark(discord, inbox, receive):
    async def fail(transport):
        await live(transport)
        inbox.is_full = True
        for text in ("first", "poison", "second"):
            discord.say(text)
        await eventually(lambda: inbox.refused)

    await receive(fail)
    inbox.is_full = False
    await receive(lambda transport: eventually(lambda: len(inbox.texts) == 2))
    assert inbox.texts == ["first", "second"]
    assert discord.replies() == [NOT_TAKEN]


@pytest.mark.parametrize(
    ("disturb", "identifies"),
    [
        (lambda gateway: gateway.drop(), 1),
        (lambda gateway: gateway.send(7), 1),
        (lambda gateway: gateway.send(9, True), 1),
        (lambda gateway: gateway.close(4008), 1),
        (lambda gateway: gateway.send(9, False), 2),
        (lambda gateway: gateway.close(4009), 2),
        (lambda gateway: gateway.expire(), 2),
    ],
)
async def test_a_session_is_resumed_if_it_can_be(
    discord, inbox, receive, five_seconds_pass, disturb, identifies
):
    async def act(transport):
        await live(transport)
        five_seconds_pass()
        disturb(discord.gateway)
        discord.say("meanwhile")
        await eventually(lambda: discord.gateway.opened > 1 and transport.health.receiving)
        discord.say("afterwards")
        await eventually(lambda: "afterwards" in inbox.texts)

    await receive(act)
    assert list(dict.fromkeys(inbox.texts)) == ["meanwhile", "afterwards"]
    assert discord.gateway.identifies == identifies


@pytest.mark.slow
async def test_a_dead_session_is_given_up_and_the_next_identify_waits(discord, inbox, receive):
    async def act(transport):
        await live(transport)
        discord.gateway.identify_every = 5
        discord.gateway.refuses_resumes = True
        discord.gateway.drop()
        discord.say("meanwhile")
        await eventually(lambda: inbox.texts and discord.gateway.identifies == 2)

    await receive(act)
    assert discord.gateway.resumes == 3


@pytest.mark.slow
async def test_an_unanswered_heartbeat_ends_the_socket(discord, inbox, receive):
    discord.gateway.heartbeat_ms = 1000

    async def act(transport):
        await eventually(lambda: any(discord.gateway.beats))
        discord.gateway.links[0].deaf = True
        discord.say("unheard")
        await eventually(lambda: inbox.texts and discord.gateway.resumes)

    await receive(act)
    assert discord.gateway.identifies == 1


@pytest.mark.parametrize("code", [4004, 4010, 4011, 4012, 4013, 4014])
async def test_a_fatal_close_code_is_explained_and_not_retried(discord, receive, code):
    async def act(transport):
        await live(transport)
        discord.gateway.close(code)
        await eventually(lambda: not transport.health.receiving)
        await trio.sleep(0.2)  # Any other code is tried again sooner than this.
        assert ("token" if code == 4004 else str(code)) in transport.health.detail

    await receive(act)
    assert discord.gateway.opened == 1


async def test_a_message_outlasts_the_time_in_which_its_content_is_hidden(discord, inbox, receive):
    discord.gateway.may_read_content = False
    discord.say("keep this", GENERAL)
    await receive(lambda transport: eventually(lambda: "4014" in transport.health.detail))
    assert discord.called("history") == []
    discord.gateway.may_read_content = True
    await receive(lambda transport: eventually(lambda: inbox.texts == ["keep this"]))


async def test_the_last_identifies_of_the_day_are_left_unused(discord, receive):
    discord.gateway.remaining = 5
    await receive(lambda transport: eventually(lambda: "used up" in transport.health.detail))
    assert discord.gateway.opened == 0


async def test_a_refused_token_is_not_sent_again_until_it_changes(enso, discord):
    discord.token = "a-new.token." + "n" * 27
    async with enso.offline() as env:
        transport = Transports(env).get("discord")
        for _ in range(3):
            with pytest.raises(TryLater, match="refused the bot token"):
                await transport.send(PLACE, "hello")
        assert len(discord.calls) == 1
        enso.configure(transports={"discord": {"bot_token": discord.token}})
        await transport.send(PLACE, "hello")
        await transport.aclose()


async def test_a_resend_is_not_doubled(enso, discord):
    buttons = [Button("Allow", "yes:1"), Button("Deny", "no:1")]
    since = now() - timedelta(seconds=1)
    async with enso.offline() as env:
        transport = Transports(env).get("discord")
        for send in (
            lambda: transport.post_note(PLACE, "May I?", buttons),
            lambda: transport.send(PLACE, "hello", "key"),
        ):
            discord.fail("send", LOSE_ANSWER)
            with pytest.raises(TryLater):
                await send()
            receipt = await send()
        assert await transport.find(PLACE, "hello", "key", since) == [receipt]
        assert await transport.find(PLACE, "other", "key", since) == []
        discord.delete(GENERAL, receipt)
        await transport.send(PLACE, "hello", "key")
        await transport.aclose()
    assert discord.replies(GENERAL) == ["May I?", "hello"]


async def test_a_part_can_be_silent_and_have_buttons_that_are_later_removed(enso, discord):
    buttons = [Button(f"Choice {number}", str(number)) for number in range(7)]
    async with enso.offline() as env:
        transport = Transports(env).get("discord")
        receipt = await transport.send(PLACE, "Choose", "", Options(buttons, silent=True))
        assert len(discord.buttons()) == 7
        await transport.replace(PLACE, receipt, "Chosen, @everyone")
        await transport.aclose()
    assert discord.sent[0]["flags"] & SILENT and discord.buttons() == {}


async def test_no_call_is_made_during_a_pause_that_discord_asked_for(enso, discord):
    discord.fail("send", 429, after=35.5)
    async with enso.offline() as env:
        transport = Transports(env).get("discord")
        for _ in range(2):
            with pytest.raises(TryLater) as raised:
                await transport.send(PLACE, "hello")
            assert 6 < raised.value.after <= 35.5
        await transport.aclose()
    assert len(discord.called("send")) == 1


def test_a_forgotten_thread_is_not_read_from_its_start_again():
    reading = Reading(mark=0, floor=0)
    for number in range(1, REMEMBERED_THREADS + 3):
        reading.advance(str(number), number * 10)
    assert len(reading.threads) == REMEMBERED_THREADS
    assert reading.mark_of("2") == 20
