"""Forgotten means gone: from the home's files, the next prompt and history."""

import logging

import pytest

from tests.memory.test_profile import saving
from tests.support.bot_api import ME
from tests.support.harness import eventually
from tests.tasks.shop import Shop


def holders(enso, text):
    """The files of the home that hold the text, apart from the scripted provider's own record."""
    files = (path for path in enso.home.root.rglob("*") if path.is_file())
    found = (path for path in files if text.encode() in path.read_bytes().lower())
    return sorted(str(x.relative_to(enso.home.root)) for x in found if x.name != "calls.jsonl")


async def test_a_reply_goes_with_its_quotes_its_questions_and_its_session(enso, bot, owner, caplog):
    caplog.set_level(logging.DEBUG, "enso")
    (enso.user_home / "pin").write_text("**Your PIN** is q4711\n")
    async with enso.running():
        await owner.ask("SAY: unrelated")
        await owner.ask("ASK: cat ~/pin # q4711", "Allow")
        await eventually(lambda: all(id for id, _ in receipts(enso)) and not bot.buttons())
        for (id, text), words in zip(
            receipts(enso), ("unrelated", "Your PIN is q4711"), strict=True
        ):
            assert text.replace("*", "") == words
            quoted = {"message_id": id, "from": ME, "text": words}
            await owner.reply_to(bot.say("Thanks", reply_to_message=quoted))
        assert (await enso.call("memory.forget", id="4", more=["3"]))["ids"] == [4, 3]
        assert holders(enso, "q4711") == []
        await owner.ask("hello")
    *_, earlier, after = enso.calls()
    assert after["session"] != earlier["session"]
    assert "q4711" not in after["prompt"] + caplog.text
    assert len(enso.sql("SELECT 1 FROM _enso_turns WHERE message ->> 'context' <> ''")) == 1


def receipts(enso):
    rows = enso.sql("SELECT receipts ->> 0, text FROM _enso_outbox WHERE kind = 'reply'")
    return [(int(id or 0), text) for id, text in rows]


async def test_an_agent_needs_consent_for_a_message_and_no_undo_brings_its_note_back(enso, owner):
    async with enso.running():
        await owner.ask(f"Remember this.\n{saving('Takes warfarin.')}")
        await owner.ask("RUN: enso memory forget N1")
        assert "Put back: memory note N1" in await owner.ask("RUN: enso undo 2")
        await owner.ask("RUN: enso memory forget N1")
        assert "denied" in await owner.ask("RUN: enso memory forget 1", "Deny")
        assert holders(enso, "warfarin") != []
        await owner.ask("RUN: enso memory forget 1", "Allow")
        assert await enso.call("undo.list") == []
        assert holders(enso, "warfarin") == []


async def test_words_are_erased_wherever_enso_holds_them_and_named_in_the_owners_work(enso, owner):
    shop = Shop(enso)
    async with enso.running():
        await owner.ask(f"I take Warfarin daily.\n{saving('Takes warfarin.')}")
        await owner.ask("RUN: enso heartbeat remind 'Take WARFARIN' --at 2040-01-01T09:00")
        await owner.ask("RUN: enso job create refill --schedule @yearly --prompt 'SAY: warfarin'")
        await enso.call("jobs.run", name="refill")
        await owner.ask("RUN: echo warfarin > gone.txt")
        await owner.ask("RUN: rm gone.txt")
        await owner.ask("SAY: The warfare museum is open.")
        await enso.call("knowledge.create", path="Health", text="On warfarin.")
        await shop.project(["look:human"])
        await shop.add("Order warfarin")
        await enso.call("tables.exec", sql="CREATE TABLE d (v); INSERT INTO d VALUES ('Warfarin')")

        reply = await owner.ask("RUN: enso memory forget --matching warfarin --yes", "Allow")
        await owner.ask("hello")
        assert await enso.call("beats.list") == []
    for place in ("knowledge shared:Health.md", "task EN-001", "table d"):
        assert f"also in {place}," in reply
    assert not (enso.home.jobs / "refill").exists()
    assert enso.calls()[-1]["session"] != enso.calls()[-2]["session"]
    assert len(enso.sql("SELECT 1 FROM _enso_messages WHERE text LIKE '%warfare%'")) == 2
    tables = [name for (name,) in enso.sql("SELECT name FROM sqlite_schema WHERE type = 'table'")]
    holding = [x for x in tables if "warfarin" in str(enso.sql(f"SELECT * FROM {x}")).lower()]
    assert sorted(holding) == ["_enso_task_events", "_enso_tasks", "d"]
    assert [name for name in holders(enso, "warfarin") if "enso.db" not in name] == [
        "knowledge/Health.md"
    ]


@pytest.mark.slow
def test_the_command_lists_first_and_erases_after_one_confirmation(enso):
    enso.cli("chat", "My PIN is q4711.")
    declined = enso.cli("memory", "forget", "--matching", "Q4711", "pin", input="n\n", code=1)
    assert "message 1: My PIN is q4711." in declined.stdout
    assert enso.json("memory", "forget", "--matching", "q4711")["erased"] is False
    assert holders(enso, "q4711") != []
    enso.cli("memory", "forget", "--matching", "q4711", input="y\n")
    assert holders(enso, "q4711") == []
