"""Passages of knowledge notes in a turn's prompt."""

from enso.chat import briefing
from enso.chat.model import ChatTurn
from enso.core.place import Origin
from enso.transports.base import Incoming
from tests.bench.recall import added_to_prompt
from tests.memory.support import on_disk, prompt_for

QUESTION = "What pressure should the boiler have?"
PRESSURE = "Keep the pressure at 1.5 bar."
NOTE = "# Boiler\n\n" + "It was put in long ago, by a firm that is gone.\n\n" * 20 + PRESSURE


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text)


async def recalled(memory, text=QUESTION, workspace="default"):
    return await added_to_prompt(memory.enso.env, workspace, text)


async def test_the_passage_that_bears_on_a_message_is_recalled_as_the_file_is_now(memory):
    shared = memory.enso.home.knowledge
    write(shared, "House/Boiler.md", NOTE)
    write(shared, "Машина.md", "Шины меняют в апреле")
    (shared / "Broken.md").write_bytes(b"\xff boiler pressure")
    _, line = (await recalled(memory)).splitlines()
    assert line.startswith('    Knowledge shared:House/Boiler.md "Boiler": ') and PRESSURE in line
    assert "апреле" in await recalled(memory, "Когда менять шину на машине?")
    assert await recalled(memory, "Restart nginx and lower its memory pressure") == ""
    write(shared, "House/Boiler.md", "Keep the pressure at 2 bar.")
    assert "at 2 bar" in await recalled(memory)
    (shared / "House/Boiler.md").unlink()
    assert await recalled(memory) == ""


async def test_a_group_gets_none_and_a_guest_only_its_own(memory):
    enso = memory.enso
    write(enso.home.knowledge, "Boiler.md", PRESSURE)
    write(enso.home.workspaces / "club/knowledge", "Boiler.md", "The club's pressure is 3 bar.")
    enso.configure(workspaces={"club": {"guests": []}})
    for_owner, for_guest = [await recalled(memory, workspace=name) for name in ("work", "club")]
    assert "1.5 bar" in for_owner and "3 bar" not in for_owner
    assert "3 bar" in for_guest and "1.5 bar" not in for_guest
    origin = Origin("slack", "U1", "Dana", "C1", "family")
    turn = ChatTurn(0, origin.conversation, "work", Incoming(origin, "", "1", QUESTION), "running")
    assert (await briefing.brief(enso.env, turn, None, [])).text == ""


async def test_a_session_gets_a_passage_once_and_its_name_can_be_forgotten(enso, chatting):
    write(enso.home.knowledge, "zwqxkv.md", NOTE)
    assert PRESSURE in await prompt_for(enso, QUESTION)
    assert PRESSURE not in await prompt_for(enso, QUESTION)
    await enso.call("memory.forget_matching", words="zwqxkv")
    assert b"qxkv" not in on_disk(enso)
