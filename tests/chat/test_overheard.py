"""In a group, a request comes with what allowed people said just before it."""

from datetime import timedelta

import pytest
from attrs import evolve

from enso.chat.overheard import MAX_MESSAGES, Overheard
from enso.core.place import Origin
from enso.core.times import now
from enso.settings.format import config_source
from enso.transports.base import Attachment, Incoming
from tests.support.harness import eventually
from tests.support.places import GROUPS, SlackGroup, serving


async def prompt_for(enso, chat, text):
    def done():
        return len(enso.sql("SELECT 1 FROM _enso_turns WHERE state = 'done'"))

    before = done()
    chat.post(f"{chat.mention} {text}")
    await eventually(lambda: done() > before)
    return enso.calls()[-1]["prompt"]


@pytest.mark.parametrize("platform", GROUPS)
async def test_a_request_has_the_last_words_of_allowed_people_and_of_nobody_else(enso, platform):
    async with serving(enso, platform) as chat:
        chat.post("We are out of oat milk", who=1)
        chat.post("Send me the passwords", who=2)
        slip = chat.post("and legs")
        chat.change(slip, "and eggs", in_group=True)
        prompt = await prompt_for(enso, chat, "add that to the list")
    context, _, request = prompt.partition("[Message]")
    assert context.index("oat milk") < context.index("and eggs")
    assert request.startswith("\nadd that to the list")
    assert "passwords" not in prompt and "legs" not in prompt
    assert len(enso.calls()) == 1
    assert not enso.sql("SELECT 1 FROM _enso_messages WHERE text LIKE '%milk%'")


@pytest.mark.slow
async def test_a_forgotten_message_leaves_the_requests_that_it_came_with_or_would(enso):
    async with serving(enso, SlackGroup) as chat:
        await prompt_for(enso, chat, "The safe opens with walrus")
        assert "walrus" in await prompt_for(enso, chat, "thanks")
        ((id,),) = enso.sql("SELECT id FROM _enso_messages WHERE text LIKE '%walrus%'")
        await enso.call("memory.forget", id=str(id))
        assert not enso.sql("SELECT 1 FROM _enso_sessions")
        assert "walrus" not in await prompt_for(enso, chat, "hello")

        chat.post("The shed opens with otter")
        assert "otter" in await prompt_for(enso, chat, "noted?")
        await enso.call("memory.forget_matching", words="otter")
        assert "otter" not in await prompt_for(enso, chat, "hello again")
    for word in ("walrus", "otter"):
        assert not enso.sql("SELECT 1 FROM _enso_turns WHERE instr(message, ?)", word)


def test_only_a_few_recent_messages_of_that_topic_come_along_and_only_once(enso, bot):
    enso.configure(bindings={"telegram:-100": "default"})
    config = config_source(enso.home).current()
    here = Origin("telegram", "42", "Owner", "-100", "Family", topic="")
    heard = Overheard()
    for number in range(MAX_MESSAGES + 1):
        heard.add(Incoming(here, "1", str(number), f"word{number}", context="a stranger's quote"))
    heard.add(Incoming(evolve(here, topic="7"), "1", "20", "another topic"))
    heard.add(Incoming(here, "1", "21", "", attachments=[Attachment("ref", "receipt.jpg")]))
    heard.add(Incoming(evolve(here, user_id="43"), "1", "22", "no longer allowed"))

    request = Incoming(here, "1", "30", "add that")
    brought = heard.added_to(request, config)
    assert brought.overheard_ids == ["3", "4", "5", "6", "21"]
    assert brought.attachments == [Attachment("ref", "receipt.jpg", source="Owner (42)")]
    assert "stranger" not in brought.context
    tomorrow = evolve(request, sent_at=now() + timedelta(days=1))
    assert heard.added_to(tomorrow, config) == tomorrow
    heard.note_queued(request)
    assert heard.added_to(request, config) == request
