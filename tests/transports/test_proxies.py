"""Every outgoing connection takes the owner's proxy and trusts the owner's authorities."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import ExitStack, aclosing
from urllib.parse import quote

import pytest
import trio
import trustme
from hypothesis import given
from hypothesis import strategies as st

from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.core.redact import redact
from enso.home.secrets import export_secrets
from enso.network import routes as network
from enso.network.download import download
from enso.network.proxies import PROXY_VARIABLES, ProxyRules, ProxySetting
from enso.transports import http
from enso.transports.base import TryLater
from enso.transports.hub import Transports
from enso.transports.websocket import open_websocket
from tests.support.bot_api import BotApi
from tests.support.harness import eventually, until
from tests.support.loopback import Loopback
from tests.support.relays import ConnectProxy, Silent, SocksProxy, TlsFront, server_context
from tests.support.slack_api import SlackApi

AUTHORITY = trustme.CA()
TLS = server_context(AUTHORITY)
PASSWORD = "hunter/2@sesame"
CREDENTIALS = ("owner", PASSWORD)
LOGIN = f"owner:{quote(PASSWORD, safe='')}"


class Site(Loopback):
    def handle(self, request, body):
        request.reply(200, b"hello", "text/plain")


@pytest.fixture(autouse=True)
def trusted(tmp_path, monkeypatch):
    """An environment that names no proxy and trusts only AUTHORITY, whose file is returned."""
    for name in (*PROXY_VARIABLES, *map(str.upper, PROXY_VARIABLES), "SSL_CERT_DIR"):
        monkeypatch.setenv(name, "")  # So that it is also undone if the test exports it.
        monkeypatch.delenv(name)
    path = tmp_path / "authority.pem"
    AUTHORITY.cert_pem.write_to_path(path)
    monkeypatch.setenv("SSL_CERT_FILE", str(path))
    return path


@pytest.fixture
def start():
    """Starts a server that lasts for the test."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def site(start):
    """The address of a page behind TLS."""
    server = start(Site())
    start(TlsFront(server, TLS))
    return server.url


@pytest.fixture
def closed_port():
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        yield bound.getsockname()[1]


async def fetch(url):
    return await download(url, limit=100, seconds=30)


async def failure(url):
    """What a download says of its failure. A platform's call must say the same, and wait."""
    with pytest.raises(EnsoError) as downloading:
        await fetch(url)
    async with aclosing(http.Http("Telegram")) as client:
        with pytest.raises(TryLater) as calling:
            await client.post(url)
    reason = str(downloading.value).removeprefix(f"Cannot fetch {url}. ")
    assert str(calling.value) == f"Telegram cannot be reached. {reason}"
    assert "hunter" not in reason
    return reason


@pytest.mark.parametrize(
    "kind, setting", [(SocksProxy, "ALL_PROXY=socks5"), (ConnectProxy, "https_proxy=http")]
)
def test_both_platforms_work_wholly_through_a_proxy_in_secrets(enso, start, trusted, kind, setting):
    proxy = start(kind(CREDENTIALS))
    bot = start(BotApi())
    slack = start(SlackApi())
    fronts = [start(TlsFront(server, TLS)) for server in (bot, slack)]
    enso.configure(**bot.config())
    enso.configure(**slack.config())
    enso.home.secrets.mkdir(exist_ok=True)
    (enso.home.secrets / "network.env").write_text(
        f"{setting}://{LOGIN}@127.0.0.1:{proxy.port}\nSSL_CERT_FILE={trusted}\n"
    )
    enso.configure(logging={"level": "DEBUG"})
    enso.serve()
    until(lambda: enso.sql("SELECT 1 FROM _enso_marks WHERE name LIKE 'slack:%'"))

    bot.say(caption="SAY: got it", document=bot.file(b"from telegram", file_name="a.txt"))
    slack.say("SAY: got it", files=[slack.file("b.txt", b"from slack")])
    until(lambda: bot.replies() == slack.replies() == ["got it"])
    saved = enso.home.workspace("default").glob("uploads/*/*")
    assert {path.read_bytes() for path in saved} == {b"from telegram", b"from slack"}

    report = enso.user_home / "report.txt"
    report.write_text("figures")
    for place in ("telegram:42", "slack:C01"):
        enso.cli("message", "attach", report, "--to", place)
    assert bot.uploads[0]["file"] == ("report.txt", b"figures")
    assert ("report.txt", b"figures") in slack.files.values()

    slack.sockets.drop()
    until(lambda: slack.sockets.opened == 2)
    slack.say(f"RUN: echo ${setting.partition('=')[0]}")
    until(lambda: len(slack.replies()) == 2)
    assert slack.replies()[1] == "[redacted]"
    until(lambda: all(proxy.tunnels.count(front.port) == front.accepted for front in fronts))
    assert "hunter" not in enso.home.log.read_text()


@pytest.mark.parametrize(
    "variable, address, kind, options",
    [
        ("all_proxy", "socks5h://localhost", SocksProxy, {}),
        ("HTTPS_PROXY", f" SOCKS5://{LOGIN}@localhost", SocksProxy, {"credentials": CREDENTIALS}),
        ("HTTPS_PROXY", "localhost", ConnectProxy, {}),
        ("ALL_PROXY", f"{LOGIN}@localhost", ConnectProxy, {"credentials": CREDENTIALS}),
        ("https_proxy", "https://localhost", ConnectProxy, {"tls": TLS}),
    ],
)
async def test_a_download_takes_the_proxy_unless_its_host_is_exempt(
    start, site, monkeypatch, variable, address, kind, options
):
    proxy = start(kind(**options))
    monkeypatch.setenv(variable, f"{address}:{proxy.port}/")
    assert await fetch(site) == b"hello"
    assert len(proxy.tunnels) == 1
    assert await fetch(start(Site()).url) == b"hello"
    monkeypatch.setenv("no_proxy", "fd00::/8, LOCALHOST")
    assert await fetch(site) == b"hello"
    assert proxy.accepted == 1


@pytest.mark.parametrize(
    "no_proxy, host, exempt",
    [
        ("slack.com", "files.slack.com", True),
        (".slack.com", "slack.com", True),
        ("*.Slack.com", "files.slack.com", True),
        ("slack.com", "notslack.com", False),
        ("a.test, slack.com:443,", "slack.com", True),
        ("slack.com:8443", "slack.com", False),
        ("https://slack.com/", "slack.com", True),
        ("a.test,*", "slack.com", True),
        (", . ,", "slack.com", False),
        ("10.0.0.0/8", "10.2.3.4", True),
        ("10.0.0.0/8", "11.2.3.4", False),
        ("[::1]:443", "::1", True),
        ("::1", "::1", True),
        ("fd00::/8", "fd00::7", True),
    ],
)
def test_no_proxy_is_read_as_people_write_it(monkeypatch, no_proxy, host, exempt):
    monkeypatch.setenv("ALL_PROXY", "socks5://localhost")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert (ProxyRules.from_environment().proxy_for(host, 443) is None) == exempt


def test_the_environment_wins_over_secrets_in_either_letter_case(enso, monkeypatch):
    enso.home.secrets.mkdir(exist_ok=True)
    (enso.home.secrets / "a.env").write_text("https_proxy=localhost:1\nALL_PROXY=localhost:2\n")
    monkeypatch.setenv("HTTPS_PROXY", "http://me:pw@localhost:3")
    export_secrets(enso.home)
    proxy = ProxyRules.from_environment().proxy
    assert proxy == ProxySetting("HTTPS_PROXY", "http://me:pw@localhost:3")
    assert redact(f"It is {proxy.address}.") == "It is [redacted]."


@pytest.mark.parametrize(
    "address",
    [
        "socks4://owner:hunter@localhost:1",
        "http://owner:hunter/2@localhost:1",
        "http://localhost:1/hunter@localhost:1",
        "http://localhost:1#hunter@localhost:1",
        "http://owner:hunter@",
        "http://owner:hunter@localhost:99999",
        "http://owner:hunter@localhost:port",
        "http://[::1",
        "not an address",
    ],
)
async def test_a_malformed_proxy_is_named_and_not_quoted(site, monkeypatch, address):
    monkeypatch.setenv("all_proxy", address)
    assert (await failure(site)).startswith("The proxy in all_proxy is not a valid address.")


@given(
    st.lists(
        st.sampled_from(["socks5://", "http://", "hunter", "xn--", "80", *":@/?#%[]. é\n\udcff"])
    )
)
def test_any_text_is_read_as_a_proxy_or_refused_without_being_quoted(pieces):
    try:
        proxy = network._parse(ProxySetting("ALL_PROXY", "".join(pieces)))
    except network.Unreachable as refusal:
        assert "ALL_PROXY" in str(refusal)
        assert "hunter" not in str(refusal)
    else:
        assert proxy.url.host


@pytest.mark.parametrize(
    "scheme, kind, problem",
    [
        ("socks5", None, "cannot be reached"),
        ("http", None, "cannot be reached"),
        ("socks5", SocksProxy, "refused to connect to localhost (Invalid username/password)"),
        ("http", ConnectProxy, "refused to connect to localhost (407 Proxy Authentication"),
        ("socks5", ConnectProxy, "did not answer as a proxy of that kind does"),
        ("http", SocksProxy, "did not answer as a proxy of that kind does"),
        ("https", ConnectProxy, "did not answer as a proxy of that kind does"),
    ],
)
async def test_a_proxy_that_fails_is_named(
    start, site, closed_port, monkeypatch, scheme, kind, problem
):
    port = closed_port
    if kind:
        port = start(kind(("owner", "another password"))).port
    monkeypatch.setenv("HTTPS_PROXY", f"{scheme}://{LOGIN}@127.0.0.1:{port}")
    assert (await failure(site)).startswith(f"The proxy in HTTPS_PROXY {problem}")


@pytest.mark.parametrize("scheme", ["socks5", "http"])
async def test_a_silent_proxy_is_given_up_and_hung_up_on(start, site, monkeypatch, scheme):
    proxy = start(Silent())
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://127.0.0.1:{proxy.port}")
    monkeypatch.setattr(http, "CONNECT_SECONDS", 0.3)
    async with aclosing(http.Http("Slack")) as client:
        with pytest.raises(TryLater, match="The proxy in ALL_PROXY did not answer in time"):
            await client.post(site)
        await eventually(lambda: proxy.hung_up == 1)


async def test_a_long_poll_through_a_proxy_outlasts_the_time_to_connect(start, monkeypatch):
    bot = start(BotApi())
    start(TlsFront(bot, TLS))
    monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{start(SocksProxy()).port}")
    monkeypatch.setattr(http, "CONNECT_SECONDS", 0.9)
    token = bot.config()["transports"]["telegram"]["bot_token"]
    async with aclosing(http.Http("Telegram")) as client:
        polled = await client.post(f"{bot.url}/bot{token}/getUpdates", held=1, json={"timeout": 1})
    assert polled.json() == {"ok": True, "result": []}


@pytest.mark.parametrize(
    "variable, name, problem",
    [
        ("SSL_CERT_FILE", "missing", "does not exist"),
        ("SSL_CERT_FILE", "", "is not a file"),
        ("SSL_CERT_FILE", "words", "is not a list of PEM certificates"),
        ("SSL_CERT_DIR", "missing", "is not a directory"),
        ("SSL_CERT_DIR", "words", "is not a directory"),
    ],
)
async def test_unusable_certificates_are_named(
    site, tmp_path, monkeypatch, variable, name, problem
):
    (tmp_path / "words").write_text("not a certificate")
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.setenv(variable, str(tmp_path / name))
    assert (await failure(site)).startswith(f"{variable} names {tmp_path / name}, which {problem}.")


async def test_a_message_waits_until_the_certificates_are_repaired(enso, start, trusted):
    bot = start(BotApi())
    start(TlsFront(bot, TLS))
    enso.configure(**bot.config())
    trusted.unlink()
    async with enso.offline() as env, aclosing(Transports(env).get("telegram")) as telegram:
        (part,) = telegram.render("Hello")
        with pytest.raises(TryLater, match="SSL_CERT_FILE"):
            await telegram.send(Place("telegram", "42"), part)
        as_windows_saves_it = AUTHORITY.cert_pem.bytes().decode().replace("\n", "\r\n")
        trusted.write_bytes(as_windows_saves_it.encode("utf-8-sig"))
        await telegram.send(Place("telegram", "42"), part)
    assert bot.replies() == ["Hello"]


async def test_an_untrusted_certificate_says_whose_it_is(start, site, trusted, monkeypatch):
    trustme.CA().cert_pem.write_to_path(trusted)
    reason = await failure(site)
    assert reason.startswith("The certificate of localhost is not trusted")
    assert f"SSL_CERT_FILE ({trusted})" in reason
    for scheme, kind in (("socks5", SocksProxy), ("http", ConnectProxy)):
        monkeypatch.setenv("ALL_PROXY", f"{scheme}://localhost:{start(kind()).port}")
        assert "of localhost, reached through the proxy in ALL_PROXY, is" in await failure(site)
    monkeypatch.setenv("ALL_PROXY", f"https://localhost:{start(ConnectProxy(tls=TLS)).port}")
    assert "The certificate of the proxy in ALL_PROXY is not trusted" in await failure(site)


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
async def test_a_directory_of_authorities_is_trusted_once_indexed(site, trusted, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    monkeypatch.setenv("SSL_CERT_DIR", f"{trusted.parent / 'missing'}{os.pathsep}{trusted.parent}")
    assert "openssl rehash" in await failure(site)
    subprocess.run(["openssl", "rehash", trusted.parent], check=True)
    assert await fetch(site) == b"hello"


async def test_a_refused_socket_is_an_outage_that_does_not_quote_its_ticket(slack):
    url = f"{slack.url.replace('http', 'ws')}/link/?ticket=stale"
    async with aclosing(http.Http("Slack")) as client, trio.open_nursery() as nursery:
        with pytest.raises(TryLater) as refusal:
            async with open_websocket(nursery, client, url, 1000):
                pass
    assert str(refusal.value) == "Slack's socket was refused (HTTP 401)."


def test_socks_is_not_imported_without_a_socks_proxy(site):
    program = f"""
import sys, trio
import enso.transports.slack.socket
from enso.network.download import download
assert trio.run(download, {site!r}, 100, 30) == b"hello"
print([name for name in sys.modules if "socks" in name])
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
