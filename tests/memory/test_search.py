import subprocess
from datetime import UTC, date

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.core.errors import EnsoError
from enso.core.times import from_ms, now, to_ms
from enso.memory import search, words
from enso.memory.model import Scope
from enso.memory.query import Query
from enso.memory.store import index, messages
from enso.store.schema import open_reader
from tests.memory.support import DAY, HOUR, MARCH_8

FINDS = {
    "北京": "我们明天去北京开会",
    "猫": "私の猫は黒いです",
    "タワー": "東京ﾀﾜｰに行きました",
    "서울": "내일 서울에서 만나요",
    "กาแฟ": "ฉันชอบดื่มกาแฟตอนเช้า",
    "किताब": "यह किताब अच्छी है",
    "cafe": "Meet at the Café Noir",
    "Łódź": "The train to lodz",
    "STRASSE": "Die Straße ist zu",
    "follow-up": "A follow-up is due",
    "EN-12": "Look at EN-12 first",
    "C++": "It is written in C++",
    "c#": "Or else in C#",
    "v1.2": "We shipped v1.2",
    "max_retries": "Raise max_retries",
    "dana@example.com": "Write to dana@example.com.",
    "don't": "I don’t mind",
    "painted": "She likes painting",
    "buy": "We bought a sofa",
    '"open': "The door is open",
    "NEAR(pier": "It was near the pier",
    "AND": "Salt and pepper",
    "🎉": "Done 🎉",
}
DECOYS = ["京都の北", "Follow me up", "12 in EN", "Plan C", "v1 of 2", "max of retries", "t don"]


async def test_any_script_and_any_punctuation_is_found_as_plain_text(memory):
    await memory.add(*FINDS.values(), *DECOYS)
    assert {query: (await memory.found(query))[0] for query in FINDS} == FINDS
    assert await memory.found("???") == await memory.found("zebra") == []


async def test_no_query_is_an_error(memory):
    await memory.add("one two")
    db = open_reader(memory.enso.home.db)
    syntax = st.sampled_from([*"\"*^:-+(){}§\0'", " OR ", "NOT", "one", "31 feb", "2026-00-00"])

    @given(st.lists(syntax | st.text(max_size=4)).map("".join))
    def searching(text):
        for kind in ("messages", "notes"):
            assert len(search.find(db, kind, Scope(), text).items) <= 1

    searching()


@given(st.text())
def test_whatever_is_indexed_is_found_by_its_own_words(text):
    assert set(words.tokens(text, query=True)) <= set(words.tokens(text))


async def test_an_answer_is_found_by_the_words_of_its_question(memory):
    await memory.add("Lovely weather", "What is the wifi password?", "hunter2", at=MARCH_8)
    await memory.add("Unrelated, days later")
    assert (await memory.found("wifi password"))[:2] == ["What is the wifi password?", "hunter2"]
    assert "Unrelated, days later" not in await memory.found("wifi password")
    assert await memory.found("wifi") == ["What is the wifi password?"]


async def test_a_named_speaker_or_date_decides_between_equals(memory):
    await memory.add("I ran ten miles", sender="Omar", at="2025-05-03T10:00Z")
    await memory.add("I ran six miles", sender="Dana", at="2025-07-03T10:00Z")
    await memory.add("I ran two miles", sender="Dana", at="2025-09-03T10:00Z")
    assert (await memory.found("how many miles"))[0] == "I ran two miles"
    assert (await memory.found("how many miles did Omar run"))[0] == "I ran ten miles"
    assert (await memory.found("how many miles in July 2025"))[0] == "I ran six miles"


@pytest.mark.parametrize(
    ("text", "first", "days"),
    [
        ("on 8 May, 2023", "2023-05-08", 1),
        ("May 8th 2023", "2023-05-08", 1),
        ("2023-05-08", "2023-05-08", 1),
        ("2023年5月8日", "2023-05-08", 1),
        ("feb 2024", "2024-02-01", 29),
        ("in December", "2026-12-01", 31),
        ("during 2023", "2023-01-01", 365),
        ("yesterday", "2026-03-07", 1),
    ],
)
def test_dates_in_a_query(text, first, days):
    start, end = Query.parse(f"lunch {text}?", date(2026, 3, 8), UTC).periods[-1]
    assert (str(from_ms(start).date()), end - start) == (first, days * DAY)


async def test_filters_hold_with_and_without_a_query_whatever_order_messages_came_in(memory):
    await memory.add("kite late", at=MARCH_8 + DAY)
    await memory.add("kite noon", at=MARCH_8 + 12 * HOUR, conversation="telegram:5")
    await memory.add("kite early", at=MARCH_8 - 1)
    await memory.add("kite start", at=MARCH_8, conversation="slack:C1:1.5")
    cases = [
        ({}, "late noon start early"),
        ({"day": "2026-03-08"}, "noon start"),
        ({"since": MARCH_8, "until": MARCH_8 + 12 * HOUR}, "start"),
        ({"day": "2026-03-08", "since": MARCH_8 + 1}, "noon"),
        ({"since": MARCH_8, "until": 5}, ""),
        ({"conversation": "slack:C1"}, "late early"),
        ({"channel": "C1"}, "late start early"),
        ({"transport": "Telegram"}, "noon"),
        ({"workspace": "work"}, ""),
    ]
    for filters, expected in cases:
        for query in ("", "kite", "red kite"):
            found = await memory.found(query, **filters)
            assert found == [f"kite {word}" for word in expected.split()], (filters, query)


@pytest.mark.parametrize("query", ["", "apple", "apple pie"])
async def test_paging_neither_repeats_nor_skips_while_messages_come_and_go(memory, query):
    ids = await memory.add(*(f"apple {'pie ' * (n % 3)}{n}" for n in range(260)), at=MARCH_8)
    seen, cursor = [], None
    while True:
        page = await memory.tool("search", query=query, limit=50, before=cursor)
        seen += [item["id"] for item in page["items"]]
        if (cursor := page["next_cursor"]) is None:
            break
        await memory.add("apple pie, new", "pie")
        await memory.call("memory.forget", id=seen[-1])
    assert sorted(seen) == ids


async def test_an_old_message_with_every_common_word_is_still_first(memory, monkeypatch):
    monkeypatch.setattr(search, "POSTINGS", 40)
    await memory.add("red blue", "red heron", *["red", "blue"] * 15, "heron")
    assert (await memory.found("red blue"))[0] == "red blue"
    assert (await memory.found("red heron"))[0] == "red heron"


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        ({"query": "x" * 257}, "query: is 257 characters, over the limit of 256"),
        ({"limit": 0}, "limit: must be from 1 to 50"),
        ({"limit": 51}, "limit: must be from 1 to 50"),
        ({"kind": "files"}, "one of messages, episodes, notes"),
        ({"day": "08/03/2026"}, "not a date like"),
        ({"before": 77}, "not a cursor"),
        ({"query": "x", "before": 77 * search.POSITIONS}, "not a cursor"),
        ({"querry": "x"}, 'did you mean "query"'),
    ],
)
async def test_bad_arguments_are_named(memory, args, complaint):
    with pytest.raises(EnsoError, match=complaint):
        await memory.tool("search", **args)


async def test_the_index_is_rebuilt_when_the_way_of_cutting_words_changes(memory):
    [id] = await memory.add("a heron")
    await memory.note("bird", [id], summary="an egret")
    memory.enso.sql("UPDATE _enso_marks SET value = 'old' WHERE name = 'memory:index'")
    stale = index.prefix("default") + "stale"
    memory.enso.sql("INSERT INTO _enso_messages_index (rowid, tokens) VALUES (?, ?)", id, stale)
    assert await memory.found("stale") == []
    assert await memory.found("heron") == ["a heron"]
    assert await memory.found("egret", "id", kind="notes") == ["bird"]


async def test_a_read_only_connection_lists_and_pages_and_stock_sqlite_reads_it_all(memory):
    await memory.add("owl one", "owl two", "owl three")
    [gone] = await memory.add("owl four", conversation="telegram:5")
    await memory.call("memory.forget", id=gone)
    db = open_reader(memory.enso.home.db)
    assert [(c.conversation, c.messages) for c in messages.conversations(db)] == [("slack:C1", 3)]
    first = search.find(db, "messages", Scope(), "owl", limit=2)
    rest = search.find(db, "messages", Scope(), "owl", limit=2, before=first.next_cursor)
    assert ([item.id for item in first.items + rest.items], rest.next_cursor) == ([3, 2, 1], None)

    owl = index.prefix("default") + "owl"
    sql = f"PRAGMA integrity_check; SELECT count(*) FROM _enso_messages_index('{owl}')"
    assert subprocess.check_output(["sqlite3", memory.enso.home.db, sql]) == b"ok\n3\n"


async def test_the_subject_outranks_the_date_and_the_words_that_frame_a_question(memory):
    await memory.add("Book the train to Leeds")
    chatter = ("What is on today?", "Two meetings", "I would say the invoice is wrong", "Noted")
    await memory.add(*chatter, at=to_ms(now()))
    for query in ("what did I say about the train today", "did I tell you about a train today?"):
        assert await memory.found(query) == ["Book the train to Leeds"]


async def test_a_date_favours_its_own_messages_and_alone_it_lists_them(memory):
    await memory.add("The train is late", "Lunch is at one", at=MARCH_8, conversation="a")
    await memory.add("The train is full", at=MARCH_8 + 60 * DAY, conversation="b")
    assert (await memory.found("train"))[0] == "The train is full"
    assert (await memory.found("the train on 8 March 2026"))[0] == "The train is late"
    listed = await memory.found("what did I say on 8 March 2026?")
    assert listed == ["Lunch is at one", "The train is late"]


async def test_another_name_for_a_thing_finds_it_and_a_contraction_is_no_verb(memory):
    await memory.add("Mum likes tulips", "We win every year")
    assert await memory.found("mother") == ["Mum likes tulips"]
    assert await memory.found("why won't the printer work?") == []
