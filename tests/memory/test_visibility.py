"""No sequence of rebinding, lending and forgetting lets a workspace read what it should not.

Messages take the real way in, from a binding through the inbox to the end of their turn. After
each step, every way of reading is compared with a plain model of the rules.
"""

import random
from contextlib import nullcontext

import pytest

from enso.chat import store as inbox
from enso.chat.router import workspace_of
from enso.core.errors import EnsoError
from enso.core.place import Origin
from enso.core.times import now
from enso.memory.capture import capture
from enso.transports.base import Incoming
from tests.memory.support import inside

WORKSPACES, CHATS = ("default", "work", "club"), ("1", "2")


class World:
    def __init__(self, memory, chance):
        self.memory, self.chance, self.said = memory, chance, 0
        self.bound, self.loans = {}, {name: [] for name in WORKSPACES}
        self.messages, self.pending = {}, set()  # id: workspace
        self.notes, self.episodes = {}, {}  # id: (workspace, sources)

    def sees(self, reader, ids):
        return all(self.messages.get(id) in (reader, *self.loans[reader]) for id in ids)

    def some_ids(self):
        return self.chance.sample(
            range(1, self.said + 1), min(self.said, self.chance.randint(1, 2))
        )

    async def rebind(self, workspace, chat=None):
        self.bound[chat := chat or self.chance.choice(CHATS)] = workspace
        self.memory.enso.configure(bindings={f"telegram:{chat}": workspace})

    async def lend(self, workspace):
        others = [name for name in WORKSPACES if name != workspace]
        self.loans[workspace] = self.chance.sample(others, self.chance.randint(0, 2))
        self.memory.lend(workspace, *self.loans[workspace])

    async def say(self, _):
        env, chat = self.memory.enso.env, self.chance.choice(CHATS)
        self.said += 1
        origin = Origin("telegram", chat, "Dana", chat, "dm")
        message = Incoming(origin, "bot", str(self.said), f"shared word{self.said}")
        turn = await env.db.write(inbox.add_turn, message, workspace_of(origin, env.config), "done")
        await env.db.write(capture, turn.id, turn.workspace, message, now(), "")
        self.messages[self.said] = self.bound[chat]
        self.pending.add(self.said)

    async def note(self, workspace):
        name, sources = f"note{self.chance.random()}", self.some_ids()
        with allowed_if(self.sees(workspace, sources)):
            await self.memory.note(name, sources, as_=workspace)
            self.notes[name] = workspace, sources

    async def summarize(self, workspace):
        batch = [id for id in self.pending if self.messages.get(id) == workspace]
        sources = self.chance.choice([batch, batch, self.some_ids()]) or self.some_ids()
        with allowed_if(set(sources) <= set(batch)):
            done = await self.memory.episode(sources, caller=inside(workspace))
            self.episodes[done["episodes"][0]] = workspace, sources
            self.pending -= {id for id in batch if id <= max(sources)}

    async def forget(self, workspace):
        id = self.some_ids()[0]
        with allowed_if(self.messages.get(id) == workspace):
            await self.memory.call("memory.forget", caller=inside(workspace), id=id)
            for owner, sources in self.notes.values():
                if id in sources and all(each in self.messages for each in sources):
                    self.pending -= {each for each in sources if self.messages[each] == owner}
            del self.messages[id]

    async def check(self, reader):
        memory, caller = self.memory, inside(reader)
        visible = {id for id in self.messages if self.sees(reader, [id])}
        expected = {
            "messages": visible,
            "episodes": {id for id, (_, ids) in self.episodes.items() if self.sees(reader, ids)},
            "notes": {
                id for id, (w, ids) in self.notes.items() if w == reader and self.sees(w, ids)
            },
        }
        query = self.chance.choice(["", "shared summary"])
        for kind, ids in expected.items():
            assert set(await memory.found(query, "id", kind=kind, as_=reader, limit=50)) == ids
        [id, *_] = self.some_ids()
        assert set(await memory.found(f"word{id} next", "id", as_=reader)) <= visible
        with allowed_if(id in visible):
            shown = await memory.call("memory.show", caller=caller, id=id)
            assert {message["id"] for message in shown["messages"]} <= visible
        for name in list(self.notes)[-2:]:
            with allowed_if(name in expected["notes"]):
                await memory.tool("read", as_=reader, id=name)
        assert (await memory.call("memory.transfer.export", caller=caller))["exported"] == len(
            visible
        )


def allowed_if(condition):
    return nullcontext() if condition else pytest.raises(EnsoError)


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 30))]
)
async def test_each_workspace_reads_exactly_what_the_rules_allow(memory, seed):
    memory.enso.configure(transports={"telegram": {"bot_token": "1:x", "allowed_users": CHATS}})
    world = World(memory, chance := random.Random(seed))
    for chat in CHATS:
        await world.rebind("default", chat)
    await world.say(None)
    steps = [world.rebind, world.lend, world.note, world.summarize, world.forget]
    for _ in range(45):
        await chance.choice([*steps, world.say, world.say, world.note])(chance.choice(WORKSPACES))
        for reader in chance.sample(WORKSPACES, 2):
            await world.check(reader)


async def test_a_cursor_outlives_a_loan_without_showing_what_was_lent(memory):
    await memory.add("own owl", workspace="work")
    await memory.add(*["lent owl"] * 150)
    memory.lend("work", "default")
    cursor = (await memory.tool("search", as_="work", query="owl", limit=1))["next_cursor"]
    memory.lend("work")
    assert await memory.found("owl", as_="work", before=cursor) == ["own owl"]
    assert await memory.found("owl", as_="club", before=cursor) == []


async def test_deleting_a_note_keeps_the_job_from_its_own_sources_but_not_from_lent_ones(memory):
    (lent,) = await memory.add("I take no sugar", summarize=True)
    (own,) = await memory.add("Nor milk", summarize=True, workspace="work")
    memory.lend("work", "default")
    await memory.note("tea", [lent, own], as_="work")
    await memory.tool("forget", as_="work", id="tea", expected_revision=1)
    assert memory.enso.sql("SELECT id FROM _enso_messages WHERE pending") == [(lent,)]
