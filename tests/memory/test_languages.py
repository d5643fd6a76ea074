"""Stems and stop words of other languages."""

import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from enso.chat import briefing
from enso.chat.model import ChatTurn
from enso.core.place import Origin
from enso.engine.wakeups import Tick
from enso.memory import languages, words
from enso.memory.access import update_index
from enso.memory.store import index, spoken
from enso.transports.base import Incoming
from tests.bench.recall import added_to_prompt
from tests.memory.support import on_disk

GARAGE = "Отвезу машину в мастерскую"
HOUSES = "Wir haben zwei Häusern neue Dächer gegeben"


@pytest.fixture(autouse=True)
def english_machine(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")


async def test_a_script_implies_its_language(memory):
    finds = {"машина": GARAGE, "новая": "Купил новый диван", "δρομος": "Στην άκρη του δρόμου"}
    await memory.note("car", (await memory.add(*finds.values()))[:1], summary="Починил машину")
    assert {query: await memory.found(query) for query in finds} == {
        query: [text] for query, text in finds.items()
    }
    assert await memory.found("машины", "id", kind="notes") == ["car"]
    assert GARAGE in await added_to_prompt(memory.enso.env, "default", "А где моя машина?")


async def test_a_change_of_the_setting_reindexes_what_is_there(memory):
    await memory.add(HOUSES, "Las canciones", "The car is red", "Der Hund ist im Garten")
    assert await memory.found("Haus") == []
    memory.enso.configure(memory={"languages": ["DE", "es-MX", "fr", "th"]})
    assert await memory.found("wo ist das Haus") == [HOUSES]
    assert await memory.found("canción") == await memory.found("cancion") == ["Las canciones"]
    assert await memory.found("car insurance") == ["The car is red"]  # A French stop word.
    memory.enso.configure(memory={"languages": ["en"]})
    assert await memory.found("Haus") == []


async def test_the_service_reindexes_by_itself_after_the_next_tick(enso, chatting):
    await chatting.add(HOUSES)
    enso.configure(memory={"languages": ["de"]})
    enso.env.wakeups.send(Tick())
    while not await enso.env.db.read(spoken.is_indexed, enso.env.config):
        await trio.sleep(0.01)
    assert HOUSES in await added_to_prompt(enso.env, "default", "Welches Haus hat ein neues Dach?")


async def test_the_machines_language_is_kept_when_another_process_has_none(memory, monkeypatch):
    await memory.add(HOUSES)
    for locale in ("de_DE.UTF-8", "C"):
        monkeypatch.setenv("LC_ALL", locale)
        assert await memory.found("Haus") == [HOUSES]


async def test_only_an_owners_platform_language_counts(memory):
    telegram = {"bot_token": "1234567:" + "t" * 35, "allowed_users": [7]}
    memory.enso.configure(transports={"telegram": telegram})
    env = memory.enso.env
    for user, language in (("7", "de"), ("8", "fr")):
        origin = Origin("telegram", user, "Dana", user, "dm")
        message = Incoming(origin, "", "1", "Hallo", language=language)
        turn = ChatTurn(0, origin.conversation, "default", message, "running")
        await briefing.brief(env, turn, None, [])
    await update_index(env)
    assert await env.db.read(index.languages_of) == ["de"]


@pytest.mark.parametrize("then", [["de"], ["fr"], "another stemmer"])
async def test_no_stem_outlasts_forgetting_whatever_has_changed(memory, then):
    memory.enso.configure(memory={"languages": ["de"]})
    ids = await memory.add("zwaqxkvungen жщафывами")
    await memory.note("odd", ids, summary="zwaqxkvungen", cues=["жщафывами"])
    if isinstance(then, list):
        memory.enso.configure(memory={"languages": then})
    else:
        memory.enso.sql("UPDATE _enso_marks SET value = '0' WHERE name = 'memory:stemmer'")
        assert not await memory.enso.env.db.read(index.is_current)
    await memory.call("memory.forget", id=ids[0])
    assert b"qxkv" not in on_disk(memory.enso) and "афыв".encode() not in on_disk(memory.enso)


async def test_forgetting_by_a_word_takes_the_forms_that_a_search_finds(memory):
    await memory.add(GARAGE, "Это машинист")
    await memory.call("memory.forget_matching", words="машина")
    assert await memory.found() == ["Это машинист"]


@given(st.text(max_size=30))
def test_a_stem_is_always_a_plain_token(text):
    for stem in languages.stem_tokens(text, ["tr", "de"]):
        assert stem and '"' not in stem and stem in words.tokens(stem)
