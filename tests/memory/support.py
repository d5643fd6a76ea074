import itertools
import json

MARCH_8 = 1_772_928_000_000  # 2026-03-08T00:00Z
HOUR, DAY = 3_600_000, 86_400_000


def inside(workspace, **more):
    """The variables of a chat turn in a workspace."""
    return {"ENSO_WORKSPACE": workspace, "ENSO_TURN_ID": "999"} | more


def on_disk(enso):
    return b"".join(path.read_bytes() for path in enso.home.root.glob("enso.db*"))


async def prompt_for(enso, text, workspace="default"):
    """Say something in the terminal, and return the prompt that the agent was given."""
    await enso.ask(text, workspace)
    return enso.calls()[-1]["prompt"]


class Memory:
    def __init__(self, enso):
        self.enso, self.call, self._serial = enso, enso.call, itertools.count(1)
        for name in ("work", "club"):
            (enso.home.workspaces / name).mkdir()

    async def add(self, *texts, summarize=False, **fields):
        """Import messages, a day apart unless given `at`, and return their ids."""
        lines = []
        for text in texts:
            number = next(self._serial)
            line = {"conversation": "slack:C1", "sender": "Dana", "at": MARCH_8 + number * DAY}
            lines.append(line | {"text": text, "external_id": number} | fields)
        await self.load("\n".join(map(json.dumps, lines)).encode(), summarize=summarize)
        newest = self.enso.sql("SELECT max(id) FROM _enso_messages")[0][0]
        return list(range(newest - len(texts) + 1, newest + 1))

    async def load(self, data, **options):
        path = self.enso.user_home / "import.jsonl"
        path.write_bytes(data)
        return await self.call("memory.transfer.import", path=str(path), **options)

    async def tool(self, name, as_="default", **args):
        return await self.call("tools.call", caller=inside(as_), name=f"memory_{name}", args=args)

    async def found(self, query="", key="text", **args):
        return [item[key] for item in (await self.tool("search", query=query, **args))["items"]]

    async def note(self, id, sources, revision=0, summary="A summary", **more):
        given = {"id": id, "topic": "A topic", "summary": summary, "source_messages": sources}
        return await self.tool("save", **given | {"expected_revision": revision} | more)

    async def episode(self, sources, summary="A summary", through=None, **more):
        episodes = [{"topic": "A topic", "summary": summary, "source_messages": sources}]
        through = through or max(sources)
        return await self.call("memory.episodes.record", through=through, episodes=episodes, **more)

    def lend(self, to, *lenders):
        self.enso.configure(workspaces={to: {"memory_from": list(lenders)}})
