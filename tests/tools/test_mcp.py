import io
import json
import subprocess

import pytest
import trio

from enso.operations import registry
from enso.tools import mcp


def exchange(*lines):
    sink = io.BytesIO()
    mcp.serve(io.BytesIO(b"\n".join(lines)), sink)
    return [json.loads(line) for line in sink.getvalue().splitlines()]


async def test_the_official_client_uses_every_tool(enso):
    from mcp import ClientSession, StdioServerParameters, stdio_client

    program, *args = enso.command
    server = StdioServerParameters(command=program, args=[*args, "mcp"], env=enso.environ)
    async with enso.running(), stdio_client(server) as pipes, ClientSession(*pipes) as session:

        async def use(tool, /, **args):
            result = await session.call_tool(tool, args)
            answer = json.loads(result.content[0].text)
            assert result.is_error == (answer.get("ok") is False)
            return answer

        await enso.ask("我们明天去北京开会")
        await session.initialize()
        tools = {tool.name: tool.input_schema for tool in (await session.list_tools()).tools}
        assert list(tools) == list(registry.tools())
        assert tools["memory_search"]["properties"]["limit"]["maximum"] == 50

        [found] = (await use("memory_search", query="北京", day=None))["items"]
        note = {
            "id": "trip",
            "topic": "Trip",
            "summary": "Beijing",
            "source_messages": [found["id"]],
        }
        assert (await use("memory_save", **note, expected_revision=0))["revision"] == 1
        assert "at revision 1" in (await use("memory_save", **note, expected_revision=0))["error"]
        assert (await use("memory_read", id="trip")).items() >= note.items()
        assert (await use("memory_forget", id="trip", expected_revision=1))["ok"]

        assert (await use("message_send", text="Hello"))["to"] == "terminal:default"
        await use("job_create", name="tidy", prompt="Tidy up", schedule="@yearly")
        assert (enso.home.jobs / "tidy/JOB.md").exists()
        beat = dict.fromkeys(("title", "instructions", "completion", "allowed_actions"), "Call")
        assert (await use("beat_create", **beat, at="2099-01-01T09:00"))["ref"] == "HB-001"

        enso.configure(memory={"enabled": False})
        assert "turned off" in (await use("memory_search"))["error"]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        (b"{not json", mcp.PARSE_ERROR),
        (b"[]", mcp.BAD_REQUEST),
        (b"x" * (mcp.MAX_LINE + 9), mcp.BAD_REQUEST),
        (b'{"id": 1, "method": "resources/list"}', mcp.NO_METHOD),
        (b'{"id": 1, "method": "tools/call", "params": [1]}', mcp.BAD_PARAMS),
    ],
    ids=range(5),
)
def test_a_bad_message_gets_an_error_and_the_server_goes_on(line, code):
    notification, ping = b'{"method": "notifications/initialized"}', b'{"id": 2, "method": "ping"}'
    error, pong = exchange(line, b"", notification, ping)
    assert (error["error"]["code"], pong["id"], pong["result"]) == (code, 2, {})


async def test_with_the_service_up_it_loads_nothing_heavy(enso):
    program, *args = enso.command
    async with enso.running():
        done = await trio.run_process(
            [program, "-X", "importtime", *args, "mcp"],
            stdin=b'{"id": 1, "method": "initialize"}\n{"id": 2, "method": "tools/list"}\n',
            stderr=subprocess.STDOUT,
            capture_stdout=True,
            env=enso.environ,
        )
    loaded = {line.rpartition(b"|")[2].strip() for line in done.stdout.splitlines()}
    assert b"memory_search" in done.stdout and b"click" in loaded
    assert not loaded & {b"trio", b"attrs", b"apsw", b"rich"}
