"""Chromium and Playwright's own MCP server, against a site on loopback."""

import json
import os
import shutil
from contextlib import asynccontextmanager

import psutil
import pytest
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from tests.support.harness import ROOT, is_running, until
from tests.support.loopback import Loopback

pytestmark = pytest.mark.real


class Site(Loopback):
    """/login/NAME sets a lasting cookie, and any other page says whose it was sent."""

    def __init__(self):
        self.visits = {}

    def handle(self, request, body):
        if request.path.startswith("/login/"):
            cookie = f"user={request.path.removeprefix('/login/')}; Path=/; Max-Age=86400; HttpOnly"
            return request.reply(302, b"", headers={"set-cookie": cookie, "location": "/welcome"})
        self.visits[request.path] = user = request.headers.get("cookie", "nobody")
        return request.reply(200, f"<title>Hello {user}</title>".encode(), "text/html")


@pytest.fixture
def site(enso):
    server = ROOT / ".cache/clis/node_modules/@playwright/mcp/cli.js"
    assert server.exists(), "`make test-real` installs it"
    enso.environ["ENSO_PLAYWRIGHT_MCP"] = str(server)
    enso.environ["PATH"] += f":{os.path.dirname(shutil.which('node'))}"
    with Site() as made:
        yield made
    for profile in enso.json("browser", "list"):
        enso.cli("browser", "close", profile["name"])


@asynccontextmanager
async def agent(enso, profile):
    """Yields a function that calls a browser tool and returns what it said."""
    program, *args = [*enso.command, "browser", "mcp", profile]
    server = StdioServerParameters(command=program, args=args, env=enso.environ, cwd=enso.user_home)
    async with stdio_client(server) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def use(tool, **arguments):
            return (await session.call_tool(f"browser_{tool}", arguments)).content[0].text

        yield use


def test_a_cookie_survives_closing_and_stays_in_its_profile(enso, site):
    opened = enso.json("browser", "open", "personal", f"{site.url}/login/ada")
    assert until(lambda: site.visits.get("/welcome")) == "user=ada"
    assert enso.json("browser", "close", "personal")["state"] == "closed"
    assert not is_running(opened["pid"])

    windowed = enso.script("chrome", 'exec chromium --ozone-platform=headless "$@"')
    screen = {"DISPLAY": "none", "ENSO_CHROME": str(windowed)}
    again = enso.json("browser", "open", "personal", env=screen)
    tab = f"{site.url}/tab?a=1&b=%20"
    assert enso.json("browser", "open", "personal", tab, env=screen) == again
    assert until(lambda: site.visits.get("/tab?a=1&b=%20")) == "user=ada"
    enso.cli("browser", "open", "work")
    enso.cli("browser", "open", "work", f"{site.url}/other")
    assert until(lambda: site.visits.get("/other")) == "nobody"


def ports_of(pid):
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    sockets = (each for process in family for each in process.net_connections("tcp"))
    return [each.laddr for each in sockets if each.status == psutil.CONN_LISTEN]


def test_an_agent_uses_a_persons_sign_in_and_no_chrome_has_a_port(enso, site):
    def use(tool, code=0, **args):
        name = f"web.browser_{tool}"
        return enso.cli("tool", "call", name, "--args", json.dumps(args), code=code).stdout

    enso.serve()
    assert "run_code" not in enso.cli("mcp", "add", "web", "--browser", "personal").stdout
    opened = enso.json("browser", "open", "personal", f"{site.url}/login/ada")
    until(lambda: "/welcome" in site.visits)
    assert ports_of(opened["pid"]) == []
    assert "open for a person" in use("snapshot", code=1)
    enso.cli("browser", "close", "personal")

    assert "Hello user=ada" in use("navigate", url=f"{site.url}/alone")
    [profile] = enso.json("browser", "list")
    assert (profile["state"], ports_of(profile["pid"])) == ("agent", [])
    assert "in use" in enso.cli("browser", "open", "personal", code=1).stderr
    assert "workspaces/default/uploads/" in use("take_screenshot")
    use("navigate", url=f"{site.url}/login/bob")
    enso.cli("mcp", "remove", "web")
    until(lambda: not is_running(profile["pid"]))
    enso.cli("browser", "open", "personal", f"{site.url}/afterwards")
    assert until(lambda: site.visits.get("/afterwards")) == "user=bob"


async def test_another_client_is_served_a_profile(enso, site):
    async with agent(enso, "personal") as use:
        assert "Hello nobody" in await use("navigate", url=f"{site.url}/alone")
