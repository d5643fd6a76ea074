"""Saving a note in one call, the profile, and the `memory` chat command."""

import json
import shlex

import pytest

from enso.chat.prompt import PROFILE_HEADER
from enso.core.errors import EnsoError
from enso.memory.profile import MAX_PROFILE
from tests.memory.support import on_disk, prompt_for
from tests.support.harness import eventually


def saving(summary, **more):
    """The order that has the scripted agent pin a note, whose text its message does not hold."""
    args = json.dumps({"id": "diet", "topic": "Diet", "summary": "?", "pinned": True} | more)
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in summary)
    return f"RUN: enso tool call memory_save --args {shlex.quote(args.replace('?', escaped))}"


async def test_a_pinned_note_opens_each_session_until_its_source_is_forgotten(enso, chatting):
    await enso.ask(f"Prawns make me ill\n{saving('Allergic to shellfish')}")
    note = await chatting.tool("read", id="diet")
    [source] = note["messages"]
    assert source["text"].startswith("Prawns make me ill")
    assert len(await chatting.found("prawns")) == 1
    assert "shellfish" not in await prompt_for(enso, "Thanks")

    await enso.ask("/new")
    prompt = await prompt_for(enso, "Dinner ideas?")
    line = f'N1 (id "diet", revision 1) {note["date"][:10]} Diet: Allergic to shellfish'
    assert f"{PROFILE_HEADER}\n    {line}\n" in prompt
    assert "shellfish" not in await prompt_for(enso, "Any more?")
    assert "shellfish" not in await prompt_for(enso, "Dinner ideas?", "work")

    await enso.call("memory.forget", id=str(source["id"]))
    await enso.ask("/new")
    assert PROFILE_HEADER not in await prompt_for(enso, "Dinner ideas?")


async def test_a_warm_agent_cites_the_message_that_it_is_answering_now(enso, chatting):
    await enso.ask("Hello")
    await enso.ask(f"I am vegan\n{saving('Vegan')}")
    await enso.ask(f"And no nuts\n{saving('Vegan, no nuts', expected_revision=1)}")
    assert len({call["pid"] for call in enso.calls()}) == 1
    cited = (await chatting.tool("read", id="diet"))["messages"]
    assert [each["text"].splitlines()[0] for each in cited] == ["I am vegan", "And no nuts"]


async def test_outside_a_turn_a_note_must_name_its_sources(memory):
    with pytest.raises(EnsoError, match="required outside a chat turn"):
        await memory.tool("save", id="diet", topic="Diet", summary="Vegan")


async def test_a_session_hears_of_a_correction_and_a_replaced_one_gets_it_all(enso, chatting):
    await chatting.note("cat", await chatting.add("Hi"), summary="Called Tom", pinned=True)
    assert "Called Tom" in await prompt_for(enso, "FAIL: overloaded")
    assert "Called Tom" in await prompt_for(enso, "Hello")
    await enso.call("memory.correct", id="N1", summary="Called Tim")
    assert "Called Tim" in await prompt_for(enso, "Hello")
    assert "Called Tim" not in await prompt_for(enso, "Hello")

    (enso.home.root / "sessions-are-gone").touch()
    assert "Called Tim" in await prompt_for(enso, "Hello")
    (enso.home.root / "sessions-are-gone").unlink()
    assert "Called Tim" not in await prompt_for(enso, "Hello")


async def test_a_full_profile_keeps_its_size_and_says_what_it_leaves_out(enso, chatting):
    sources = await chatting.add("Hi")
    for number in range(10):
        saved = await chatting.note(f"n{number}", sources, summary="word " * 78, pinned=True)
    assert "leaves out 'n8', 'n9'" in saved["warnings"][0]
    prompt = await prompt_for(enso, "Hello")
    block = prompt[prompt.index(PROFILE_HEADER) :].partition("\n\n")[0]
    assert len(block) <= MAX_PROFILE and block.count("A topic") == 8
    assert "- N10" in (await enso.ask("/memory")).partition("do not fit")[2]


async def test_the_command_shows_unpins_and_forgets(enso, chatting):
    assert "is empty" in await enso.ask("/memory")
    sources = await chatting.add("Hi")
    await chatting.note("cat", sources, summary="Called Tom", pinned=True)
    await chatting.note("bank", sources, summary="Uses Zanzibank", pinned=True)
    shown = await enso.ask("/memory")
    assert "Called Tom" in shown and "Zanzibank" in shown and "`/memory unpin N1`" in shown
    assert "There is no note N1" in await enso.ask("/memory forget N1", "work")
    assert "Not changed" in await enso.ask("/memory erase everything")
    assert "is not an id" in await enso.ask("/memory forget cat")

    assert "Unpinned N1" in await enso.ask("/memory unpin n1")
    assert (await chatting.tool("read", id="cat"))["pinned"] is False
    assert "Forgot N2" in await enso.ask("/memory forget N2")
    await eventually(lambda: b"anzibank" not in on_disk(enso))
    assert "is empty" in await enso.ask("/memory")
