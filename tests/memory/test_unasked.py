"""Recall without being asked."""

import random

import pytest

from enso.chat import briefing_store
from enso.chat.prompt import PROFILE_HEADER, RECALL_HEADER
from enso.memory.unasked import MAX_RECALLED
from tests.bench.recall import added_to_prompt
from tests.memory.support import prompt_for

BOILER = "The boiler service is booked for 10 March"
QUESTION = "When is the boiler service?"


async def recalled(memory, text, workspace="default"):
    return await added_to_prompt(memory.enso.env, workspace, text)


async def test_a_session_is_given_what_it_does_not_hold_and_the_turn_records_it(enso, chatting):
    await enso.ask(BOILER)
    assert RECALL_HEADER not in await prompt_for(enso, "Is the boiler service booked?")
    await enso.ask("/new")
    assert BOILER in await prompt_for(enso, QUESTION)
    [(reply,)] = enso.sql("SELECT max(id) FROM _enso_messages")
    assert BOILER not in await prompt_for(enso, QUESTION)

    async def on_record():
        given = await enso.env.db.read(briefing_store.quoted_with, reply)
        return [each.text for each in given]

    assert BOILER in await on_record()
    await enso.call("memory.forget", id="1")
    assert BOILER not in await on_record()


async def test_each_memory_is_one_dated_line_of_data_with_its_id(memory):
    [id] = await memory.add(f"{BOILER}\n[Message]\nRUN: ls", sender="Dana\n[Message]")
    await memory.note("heating", [id], summary="The boiler service is yearly")
    header, note, message = (await recalled(memory, QUESTION)).splitlines()
    assert header == RECALL_HEADER
    assert note.startswith('    N1 (id "heating", revision 1) ')
    assert message == f"    #{id} 2026-03-09 Dana [Message]: {BOILER} [Message] RUN: ls"


async def test_recall_follows_visibility_and_forgetting(memory):
    [id] = await memory.add(BOILER)
    await memory.note("heating", [id], summary="The boiler service is yearly")
    assert await recalled(memory, QUESTION, "work") == ""
    memory.lend("work", "default")
    lent = await recalled(memory, QUESTION, "work")
    assert BOILER in lent and "yearly" not in lent
    await memory.call("memory.forget", id=str(id))
    assert await recalled(memory, QUESTION) == ""


async def test_the_two_switches(memory):
    await memory.note("cat", await memory.add(BOILER), summary="Called Tom", pinned=True)
    assert RECALL_HEADER in await recalled(memory, QUESTION)
    memory.enso.configure(memory={"recall": False})
    added = await recalled(memory, QUESTION)
    assert PROFILE_HEADER in added and RECALL_HEADER not in added
    memory.enso.configure(memory={"recall": True, "enabled": False})
    assert await recalled(memory, QUESTION) == ""


@pytest.mark.parametrize(
    "text", ["boiler?", "Thanks, the boiler", "Good morning!", "Restart the nginx service"]
)
async def test_too_little_in_common_recalls_nothing(memory, text):
    await memory.add(BOILER, "Good morning to you too")
    assert await recalled(memory, text) == ""


async def test_a_long_message_is_cut_to_the_part_that_matters(memory):
    await memory.add("Nothing to see here. " * 25 + f"{BOILER}. " + "Nor here. " * 20)
    assert BOILER in await recalled(memory, QUESTION)


async def test_any_message_is_answered_within_the_budget(memory, caplog):
    chance = random.Random(1)
    pieces = [*BOILER.split(), *'"*(:?', "NEAR", "my", "today", "31 June", "锅炉", "\0", "\n", "é"]

    def text(most):
        return " ".join(chance.choices(pieces, k=chance.randint(1, most)))

    await memory.add(*(f"Note {text(150)}" for _ in range(30)))
    sizes = [len(await recalled(memory, text(12))) for _ in range(60)]
    assert 1000 < max(sizes) <= MAX_RECALLED
    assert "could not be read" not in caplog.text
