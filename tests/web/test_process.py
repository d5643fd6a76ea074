import os
import socket
import sys

import httpx
import psutil
import pytest

from enso.core.errors import EnsoError
from enso.home.paths import Home
from enso.web import process, server
from tests.support.harness import is_running, until
from tests.upkeep.conftest import manager as manager


@pytest.fixture(autouse=True)
def stopped_afterwards(enso):
    yield
    process.stop(enso.home)


@pytest.mark.slow
def test_the_viewer_starts_once_serves_and_stops(enso):
    enso.home.config.write_text("{,}")
    started = enso.json("web", "start", "--port", 0)
    assert started["url"].startswith("http://127.0.0.1:")
    assert int((enso.home.root / "web.pid").read_text()) == started["pid"]
    address, key = started["url"].split("?key=")
    with httpx.Client(base_url=address, trust_env=False) as client:
        assert "enso web status" in client.get("/").text
        assert "Nothing needs you" in client.get(started["url"]).text
        assert client.head("/").content == b""
    assert enso.json("web", "status", env={"ENSO_LINEAGE": "an agent"})["url"] == address
    assert key not in enso.cli("status").stdout
    assert key not in " ".join(psutil.Process(started["pid"]).cmdline())
    holders = [
        x for x in enso.home.root.rglob("*") if x.is_file() and key.encode() in x.read_bytes()
    ]
    assert {(x.parent, x.stat().st_mode & 0o777) for x in holders} == {(enso.home.runtime, 0o600)}
    assert enso.json("web", "status") == started
    assert process.start(enso.home, None).pid == started["pid"]
    with pytest.raises(EnsoError, match="stop it first"):
        process.start(enso.home, 1)
    with pytest.raises(EnsoError, match="already running"):
        server.serve(enso.home, 0, print)

    assert enso.json("web", "stop")["stopped"]
    assert not is_running(started["pid"])
    assert not (enso.home.root / "web.pid").exists()
    assert "Traceback" not in (enso.home.root / "web.log").read_text()

    again = process.start(enso.home, 0)  # Bookmarks outlast a restart, even on another port.
    assert httpx.get(again.address, cookies=client.cookies, trust_env=False).status_code == 200


def test_a_pid_left_by_a_crash_is_not_believed(enso):
    (enso.home.root / "web.pid").write_text(str(os.getpid()))
    (enso.home.runtime / "web.url").write_text("http://127.0.0.1:1/")
    assert not process.find(enso.home).running
    process.stop(enso.home)  # It would have ended this test.


def test_a_taken_port_is_named(enso):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        enso.configure(web={"port": (port := taken.getsockname()[1])})
        with pytest.raises(EnsoError, match=rf"(?s)^The viewer cannot listen.*{port}.*--port"):
            process.start(enso.home, None)
    assert not process.find(enso.home).running


def test_it_listens_on_loopback_only(enso, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("It went on to bind"))
    enso.configure(web={"host": "0.0.0.0"})
    with pytest.raises(EnsoError, match="loopback only"):
        server.serve(enso.home, 0, print)


def test_without_the_extra_or_a_home_it_says_what_to_do(enso, monkeypatch, tmp_path):
    with pytest.raises(EnsoError, match="enso init"):
        process.start(Home(tmp_path / "none"), None)
    monkeypatch.setitem(sys.modules, "starlette", None)
    with pytest.raises(EnsoError, match=r'pip install "\.\[web\]"'):
        process.start(enso.home, None)


@pytest.mark.slow
def test_the_unit_takes_over_and_is_stopped_through_its_manager(enso, manager):
    def other_than(pid):
        return (viewer := process.find(enso.home)).running and viewer.pid != pid and viewer

    enso.configure(web={"port": 0})
    by_hand = enso.json("web", "start")
    assert enso.json("web", "install")["installed"]
    managed = until(lambda: other_than(by_hand["pid"]))
    assert not is_running(by_hand["pid"])
    assert httpx.get(managed.url, trust_env=False).status_code == 200

    enso.cli("web", "stop")
    assert any("stop" in call or "bootout" in call for call in manager()[-3:])
    assert not is_running(managed.pid)
    assert not enso.json("web", "uninstall")["installed"]
