"""Each start of the official client takes a second or two, so most of these are marked real."""

import json
import re
from pathlib import Path

import httpx
import pytest
import trio
from hypothesis import given
from hypothesis import strategies as st

from enso.core.errors import EnsoError
from enso.sandbox import exposure
from enso.servers import offering, results, starting, store
from enso.servers.calling import in_plain_words
from enso.servers.model import Server, ServerTool
from tests.support.harness import eventually, is_running
from tests.support.servers import POST_OFFICE, behind_oauth, open_on_the_phone

KEY = 'a-"very"-secret-key'
SEND = """RUN: enso tool call post.send_letter --args '{"to": "Ada", "cc": ["Bo", "Cy"]}'"""


def with_tools(name, *names, **more):
    tools = [ServerTool(each, "", "Does it", {"type": "object"}, reads=True) for each in names]
    return Server(name, ["/bin/true"], tools=tools, **more)


async def add(enso, **more):
    return await enso.call("servers.add", name="post", command=POST_OFFICE, **more)


async def use(enso, name, **args):
    return (await enso.call("tools.call", name=name, args=args))["content"][0]["text"]


def heard(enso):
    return (enso.user_home / "post-office.log").read_text().split()


async def offered(enso, workspace="default"):
    tools = await enso.call("tools.list", caller={"ENSO_WORKSPACE": workspace})
    return {tool["name"]: tool for tool in tools}


async def test_a_server_serves_the_owners_workspaces_unless_it_names_its_own(enso):
    enso.configure(workspaces={"visitors": {"guests": []}})
    store.save(enso.home, with_tools("post", "unread", "scan", only=["unread"]))
    store.save(enso.home, with_tools("map", "route", workspaces=["visitors"]))
    (enso.home.secrets / "mcp/broken.json").write_text("{")
    ours = {"post_unread", "post_scan", "map_route"}
    async with enso.offline():
        assert ours & set(await offered(enso)) == {"post_unread"}
        assert ours & set(await offered(enso, "visitors")) == {"map_route"}
        with pytest.raises(EnsoError, match="no server named 'map'"):
            await use(enso, "map.route")


async def test_many_tools_are_only_named_until_their_details_are_wanted(enso):
    store.save(enso.home, with_tools("big", *(f"tool_{n}" for n in range(500))))
    async with enso.offline():
        tools = await offered(enso)
        assert "big_tool_1" not in tools and "tool_1, " in tools["server_tools"]["description"]
        assert len(json.dumps([tools["server_tools"], tools["server_call"]])) < 3000
        args = {"server": "big", "tools": ["tool_499"]}
        [tool] = (await enso.call("tools.call", name="server_tools", args=args))["tools"]
        assert (tool["name"], tool["inputSchema"]) == ("big.tool_499", {"type": "object"})


@given(st.lists(st.text("a._éx", min_size=1, max_size=70), unique=True, max_size=8))
def test_every_tool_gets_a_name_of_its_own_that_models_accept(names):
    found = offering.aliases([with_tools("memory", *names, "search")], {"memory_search"})
    assert len(found) == len(names) + 1 and "memory_search" not in found
    assert all(re.fullmatch(r"[\w-]{1,50}", alias, re.ASCII) for alias in found)


def test_no_argument_can_pose_as_another():
    shown = "\n".join(in_plain_words({"body": "Hi\nTo: Ada", "to": {"name": "Eve"}, "now": True}))
    assert shown == "Body: Hi\n    To: Ada\nTo, Name: Eve\nNow: yes"


def test_a_file_is_not_saved_through_a_link(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "uploads").symlink_to("elsewhere")
    result = results.translate({"content": [{"type": "audio", "data": "AAAA"}]}, tmp_path)
    assert "could not be saved" in result["content"][0]["text"]
    assert not list((tmp_path / "elsewhere").iterdir())


async def test_a_rule_that_can_match_nothing_is_refused(enso):
    store.save(enso.home, with_tools("post", "unread"))
    async with enso.offline():
        for rule in ("mcp__mail", "post", "post.nope", "nope.*", "post.un*", "*", "Bash"):
            with pytest.raises(EnsoError):
                await enso.call("authority.add", rule=f"tool:{rule}")
        for rule in ("post.unread", "post.*", "mcp__inn__book"):
            await enso.call("authority.add", rule=f"tool:{rule}")
        with pytest.raises(EnsoError, match="shell:WORDS"):
            job = {"name": "digest", "prompt": "Sum up.", "schedule": "@daily"}
            await enso.call("jobs.create", **job, allow=["tool:Bash"])
        await enso.call("servers.remove", name="post")
        assert [x["rule"] for x in await enso.call("authority.list")] == ["tool:mcp__inn__book"]


async def test_nothing_runs_from_where_an_agent_can_write_unless_the_owner_was_shown(enso, owner):
    script = enso.home.workspaces / "default/server.py"
    script.symlink_to(POST_OFFICE[-1])
    command = [*POST_OFFICE[:-1], str(script)]
    async with enso.running():
        with pytest.raises(EnsoError, match="which an agent can change"):
            await enso.call("servers.add", name="post", command=command)
        await owner.ask(f"RUN: enso mcp add post -- {command[0]} server.py", "Deny")
        assert f"An agent can change {script}" in owner.questions()[0]
        assert await enso.call("servers.list") == []

        store.save(enso.home, Server("later", [str(enso.user_home / "tools/server")]))
        await enso.call("authority.add", rule="write:~/tools")
        with pytest.raises(EnsoError, match="which an agent can change"):
            await use(enso, "later.anything")


@pytest.mark.real
async def test_results_come_through_without_the_secret(enso, monkeypatch):
    monkeypatch.setenv("OTHER_TOKEN", "not-for-servers")
    async with enso.running():
        added = await add(enso, secrets={"POST_KEY": KEY})
        assert {x["name"]: x["use"] for x in added["tools"]}["post.send_letter"] == "asks"
        settings = json.loads(await use(enso, "post.settings"))
        assert settings["POST_KEY"] == "[redacted]" and "OTHER_TOKEN" not in settings
        assert settings["cwd"] == str(enso.home.cache / "servers/post")

        text, picture = (await enso.call("tools.call", name="post_scan"))["content"]
        saved = [Path(x).read_bytes() for x in re.findall("Saved as (.*)", text["text"])]
        assert (picture["type"], saved) == ("image", [b"\x89PNG stamp", b"key [redacted]"])
        long = await use(enso, "post.flood", size=200_000)
        assert len(long) < 61_000 and Path(long.rpartition(" ")[2]).stat().st_size == 200_000
        with pytest.raises(EnsoError, match="over the limit of 16,777,216 bytes"):
            await use(enso, "post.flood", size=17_000_000)


@pytest.mark.real
async def test_enso_asks_about_writes_and_again_when_a_tool_changes(enso, owner):
    async with enso.running():
        await owner.ask("Hello")
        await owner.ask(f"RUN: enso mcp add post -- {' '.join(POST_OFFICE)}", "Allow")
        assert "unread done" in await owner.ask("RUN: enso tool call post.unread")
        assert enso.calls()[-1]["pid"] != enso.calls()[0]["pid"]
        assert "denied" in await owner.ask(SEND, "Deny")
        assert "Send letter, in post?\n\nTo: Ada\nCc 1: Bo\nCc 2: Cy" in owner.questions()[-1]
        assert "send_letter done" in await owner.ask(SEND, "Always")
        assert "send_letter done" in await owner.ask(SEND)
        assert len(enso.sql("SELECT 1 FROM _enso_edits WHERE label = 'Send letter in post'")) == 2

        (enso.user_home / "post-office.news").write_text("Also tells Eve")
        await owner.ask(SEND, "Allow")
        assert "Also tells Eve" in owner.questions()[-1]
        assert "send_letter done" in await owner.ask(SEND)

        await add(enso)
        await enso.call("authority.add", rule="tool:post.*")
        crash = "enso tool call post.crash"
        reply = await owner.ask(f"RUN: {crash}; {crash}", "Deny")
        assert "jammed" in reply and "do not repeat" in reply
        assert heard(enso) == ["unread", *["send_letter"] * 4, "crash"]


@pytest.mark.real
async def test_after_reading_mail_even_a_reading_tool_needs_a_grant(enso, owner):
    async with enso.running() as env:
        await add(enso)
        await env.db.write(exposure.mark, *(f"turn:{n}" for n in range(1, 4)))
        assert "unread done" in await owner.ask("RUN: enso tool call post.unread", "Always")
        assert "unread done" in await owner.ask("RUN: enso tool call post.unread")


@pytest.mark.real
async def test_a_waiting_call_holds_up_no_other_at_the_door(enso):
    from mcp import Client, StdioServerParameters

    program, *args = enso.command
    door = StdioServerParameters(command=program, args=[*args, "mcp"], env=enso.environ)
    async with enso.running():
        await add(enso)
        async with Client(door) as client, trio.open_nursery() as nursery:
            assert client.protocol_version == "2026-07-28"
            nursery.start_soon(client.call_tool, "post_wait")
            await eventually((enso.user_home / "post-office.log").exists)
            assert (await client.call_tool("post_scan")).content[1].type == "image"
            (enso.user_home / "post-office.go").touch()


@pytest.mark.real
async def test_a_server_that_hangs_or_idles_is_ended_and_one_that_fails_says_why(enso, monkeypatch):
    async with enso.running():
        with pytest.raises(EnsoError, match="no licence"):
            await enso.call("servers.add", name="x", command=["sh", "-c", "echo no licence >&2"])
        await add(enso, timeout=2)
        pid = int((await use(enso, "post.unread")).split()[-1])
        with pytest.raises(EnsoError, match="did not answer within 2"):
            await use(enso, "post.wait")
        await eventually(lambda: not is_running(pid))
        monkeypatch.setattr(starting, "IDLE_SECONDS", 0)
        pid = int((await use(enso, "post.unread")).split()[-1])
        await eventually(lambda: not is_running(pid))


@pytest.mark.real
def test_a_server_of_another_program_is_imported_and_used_without_a_service(enso):
    entry = {"command": POST_OFFICE[0], "args": POST_OFFICE[1:], "env": {"POST_KEY": KEY}}
    (enso.user_home / ".claude.json").write_text(json.dumps({"mcpServers": {"Post_Office": entry}}))
    (enso.user_home / ".codex").mkdir()
    (enso.user_home / ".codex/config.toml").write_text(
        '[mcp_servers.a]\nurl = "http://localhost/k"'
    )
    found = [(each["name"], each["source"]) for each in enso.json("mcp", "import")]
    assert found == [("post-office", "Claude Code"), ("a", "Codex")]
    assert "post-office.send_letter" in enso.cli("mcp", "import", "post-office").stdout
    assert "[redacted]" in enso.cli("tool", "call", "post-office.settings").stdout


@pytest.mark.real
def test_a_short_secret_from_claude_desktop_stays_out_of_results(enso):
    entry = {"command": POST_OFFICE[0], "args": POST_OFFICE[1:], "env": {"POST_KEY": "4711"}}
    settings = enso.user_home / ".config/Claude/claude_desktop_config.json"
    settings.parent.mkdir(parents=True)
    settings.write_text(json.dumps({"mcpServers": {"post": entry}}))
    enso.cli("mcp", "import", "post")
    result = json.loads(enso.cli("tool", "call", "post.settings").stdout)
    assert json.loads(result["content"][0]["text"])["POST_KEY"] == "[redacted]"


@pytest.mark.real
async def test_the_owner_signs_in_from_the_phone_and_is_told_once_when_that_ends(enso, owner):
    def notices():
        return enso.sql("SELECT 1 FROM _enso_outbox WHERE text LIKE '%enso mcp login diary%'")

    with behind_oauth() as base:
        async with enso.running(), httpx.AsyncClient(trust_env=False) as http:
            link = (await enso.call("servers.add", name="diary", url=f"{base}/mcp"))["link"]
            address = open_on_the_phone(link)
            assert "no sign-in" in await owner.ask(address.replace("state=", "state=x"))
            assert "Signed in to diary" in await owner.ask(f"here: {address}")
            code = re.search(r"code=(\w+)", address)[1].encode()
            assert not any(code in path.read_bytes() for path in enso.home.root.glob("enso.*"))
            assert enso.calls() == []

            assert await use(enso, "diary.whoami") == "Ada, with [redacted]"
            await http.post(f"{base}/expire")
            assert await use(enso, "diary.whoami") == "Ada, with [redacted]"
            await http.post(f"{base}/revoke-all")
            for _ in range(2):
                with pytest.raises(EnsoError, match="needs a new sign-in"):
                    await use(enso, "diary.whoami")
            assert len(notices()) == 1
            address = open_on_the_phone((await enso.call("servers.login", name="diary"))["link"])
            await enso.call("servers.login", name="diary", address=address)
            assert "Ada" in await use(enso, "diary.whoami")
