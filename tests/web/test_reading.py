import html
import json
import re

import pytest

from enso.store.schema import blank
from enso.tables.store import describe
from enso.web import table_rows
from enso.web.markdown import render
from tests.memory.exports import chatgpt_conversation
from tests.web.months import CONVERSATION, add_months

HERE = f"/conversations/{CONVERSATION}"


def ids_on(page):
    return [int(id) for id in re.findall(r'<li id="m(\d+)"', page)]


def onward(page, rel):
    found = re.search(rf'<a href="([^"]+)" rel="{rel}"', page)
    return found and html.unescape(found[1])


async def test_a_transcript_opens_at_any_message_and_is_read_both_ways(enso, viewer):
    async with enso.offline():
        await add_months(enso, days=70)
        await enso.call("memory.forget", id="51")
    said = [id for id in range(1, 141) if id != 51]
    async with viewer() as get:
        for id in (1, 2, 26, 52, 90, 139, 140):
            assert id in ids_on((await get(f"{HERE}?at={id}")).text)
        assert {50, 52} <= set(ids_on((await get(f"{HERE}?at=51")).text))
        await get("/conversations/terminal:default?at=1", 404)

        for address, rel in ((f"{HERE}?from=start", "next"), (HERE, "prev")):
            read = []
            while address:
                page = (await get(address)).text
                read = read + ids_on(page) if rel == "next" else ids_on(page) + read
                address = onward(page, rel)
            assert read == said


async def test_an_imported_chat_has_its_title_until_part_of_it_is_forgotten(enso, viewer):
    export = enso.user_home / "conversations.json"
    chats = [
        chatgpt_conversation("c1") | {"title": "Trip <north>"},
        chatgpt_conversation("c2", ["Prune the roses?", "In March.", "Good."]),
        chatgpt_conversation("c3", ["A present?", "A scarf.", "Fine."]) | {"title": "For Quentin"},
    ]
    export.write_text(json.dumps(chats))
    async with enso.offline(), viewer() as get:

        async def listed():
            await enso.call("memory.transfer.import_history", path=str(export), source="chatgpt")
            return (await get("/conversations?transport=chatgpt")).text

        await add_months(enso, days=1)
        page = await listed()
        assert "Trip &lt;north&gt;" in page and "Prune the roses?" in page
        assert CONVERSATION not in page
        assert '<option value="chatgpt"' in (await get("/memory")).text
        assert "Trip &lt;north&gt;" in (await get("/memory?q=Leeds&transport=chatgpt")).text

        await enso.call("memory.forget", id="4")
        assert "north" not in await listed()
        assert not enso.sql("SELECT 1 FROM _enso_titles WHERE conversation = 'chatgpt:c1'")


@pytest.mark.parametrize(
    ("words", "found"),
    [
        ("cafe", ["Café"]),
        ("CAFÉ 12.50", ["Café"]),
        ("€12,50", ["Café"]),
        ("3.80", ["Bakery"]),
        ("1,200.00", ["Rent"]),
        ("-12.50", []),
        ("1.2.3,4", []),
    ],
)
def test_a_table_is_searched_as_people_type(words, found):
    sql = """CREATE TABLE t (shop, euros);
        INSERT INTO t VALUES ('Café', 12.50), ('Bakery', 1000.1 - 996.3), ('Rent', -1200)"""
    db = blank()
    db.execute(sql)
    rows = table_rows.page(db, describe(db, "t"), 9, 0, words=words, sort="", descending=False)
    amounts = {"Café": "12.5", "Bakery": "3.8", "Rent": "-1200"}
    assert rows == [[shop, amounts[shop]] for shop in found]


def test_instructions_keep_their_paths_and_names_and_lose_their_wraps():
    shown = render("Read [the guide](docs/a.md#top),\nthen __init__.py **now**.", is_wrapped=True)
    assert shown == (
        "<p>Read the guide (<code>docs/a.md#top</code>),\n"
        "then __init__.py <strong>now</strong>.</p>\n"
    )
