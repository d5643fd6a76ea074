"""The protocol's reference server over stdio and HTTP, and one behind OAuth, from each real CLI."""

import json
import shlex
import shutil

import pytest

from tests.manual.reader import blocks, paste, put_enso_on_the_path
from tests.real.conftest import CLIS
from tests.real.person import Person
from tests.support.servers import behind_oauth, listening, open_on_the_phone
from tests.support.webhooks import free_port

pytestmark = pytest.mark.real
EVERYTHING = [shutil.which("node"), str((CLIS / "mcp-server-everything").resolve())]
KEY = "only-the-server-may-know"


@pytest.fixture(scope="module")
def addresses():
    port = free_port()
    with (
        listening([*EVERYTHING, "streamableHttp"], port, {"PORT": str(port)}) as everything,
        behind_oauth() as diary,
    ):
        yield f"{everything}/mcp", f"{diary}/mcp"


def test_a_server_that_is_added_once_is_there_in_the_next_turn(real, addresses):
    def order(tool, /, **args):
        if real.provider == "grok":  # It reaches every server's tools through one of its own.
            args = {"tool_name": f"enso__{tool}", "tool_input": args}
            tool = "use_tool"
        return f"TOOL: {tool} {json.dumps(args)}"

    real.start_anew()
    real.cli("config", "set", "defaults.provider", real.provider)
    person = Person(real)
    assert person.ask("SAY: hello") == "hello"

    few = ["--tool", "get-env", "--tool", "get-tiny-image", "--secret", "DEMO_KEY"]
    real.cli("mcp", "add", "near", *few, "--", *EVERYTHING, env={"DEMO_KEY": KEY})
    assert "[redacted]" in person.ask(order("near_get_env"))
    assert "Saved as" in person.ask(order("near_get_tiny_image"))

    real.cli("mcp", "add", "far", "--url", addresses[0])
    link = real.json("mcp", "add", "diary", "--url", addresses[1])["link"]
    assert "Signed in" in person.ask(open_on_the_phone(link))
    assert "Ada" in person.ask(order("server_call", tool="diary.whoami"))
    assert "42" in person.ask(order("server_call", tool="far.get-sum", args={"a": 40, "b": 2}))
    person.say(order("server_call", tool="far.toggle-simulated-logging"))
    person.answer("Allow")
    assert "Started" in person.reply()
    assert person.questions.empty()
    assert KEY not in str(real.model.requests) and "callback?" not in str(real.model.requests)


async def test_the_manuals_recipe(enso):
    put_enso_on_the_path(enso)
    enso.script("npx", f"exec {shlex.join(EVERYTHING)}")
    (recipe,) = blocks("servers.md", "Try it")
    assert "is 42" in await paste(enso, recipe)
