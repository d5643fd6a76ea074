"""A unit that fails, ends at logout, runs old code or cannot be reached is not taken for sound."""

import json
import os
import socket

import pytest

from enso.core import lineage
from enso.core.errors import EnsoError
from enso.home.version import running_build, version
from enso.install.managers import Systemd
from enso.upkeep.doctor import examine
from enso.wiring import open_env


async def errors(enso, area, **options):
    found = await examine(open_env(enso.home, "command"), **options)
    return [f"{f.message}. {f.fix}" for f in found if (f.level, f.area) == ("error", area)]


def pose_as_the_service(enso, **facts):
    state = {"pid": os.getpid(), "owner": lineage.myself(), "version": version(), "mode": "serve"}
    state |= {"ready": True, "admitting": True, "accepted": []}
    enso.home.daemon.write_text(json.dumps(state | facts))


@pytest.fixture
async def installed(enso, manager):
    async with enso.offline():
        await enso.call("upkeep.units.install", start=False)
        yield enso.user_home / "manager"


async def test_a_running_service_keeps_its_unit_while_the_manager_cannot_be_asked(enso, installed):
    enso.script("systemctl", "echo Failed to connect to bus: No medium found >&2; exit 1")
    pose_as_the_service(enso)
    status = await enso.call("upkeep.units.status")
    assert not status["ok"] and f"is running (pid {os.getpid()})" in status["problem"]
    with pytest.raises(EnsoError, match="still running .* its unit was kept"):
        await enso.call("upkeep.units.uninstall")
    assert Systemd("enso").path.exists()


async def test_a_restart_loop_is_reported_with_its_cause(enso, installed):
    assert (await enso.call("upkeep.units.status"))["problem"] is None
    (installed / "enso.service.pid").write_text("4194303")
    (installed / "enso.service.out").write_text("Error: Old.\nError: The disk is full.\nFree it.\n")
    said = "systemd keeps restarting it. The disk is full. Free it."
    assert said in (await enso.call("upkeep.units.status"))["problem"]
    assert said in (await enso.call("service.status"))["problems"][0]
    assert said in (await errors(enso, "service", quick=True))[0]


async def test_stopping_at_logout_is_an_error_and_sudo_is_named_where_needed(enso, installed):
    (installed / "no-linger").touch()
    (installed / "no-polkit").touch()
    assert "loginctl enable-linger" in (await errors(enso, "service", quick=True))[0]
    refused = await enso.call("upkeep.units.install", start=False, linger=True)
    assert refused["stops_at_logout"] and "sudo loginctl enable-linger" in refused["notes"][-1]
    (installed / "no-polkit").unlink()
    assert (await enso.call("upkeep.units.install", start=False, linger=True))["notes"] == []


async def test_a_service_that_runs_replaced_code_is_an_error(enso):
    for facts in ({"version": "0.0.1"}, {"build": f"{version()}+00000000"}):
        pose_as_the_service(enso, **facts)
        [problem] = await errors(enso, "service", quick=True)
        assert f"and {running_build()} is installed" in problem
    pose_as_the_service(enso, build=running_build())
    assert await errors(enso, "service", quick=True) == []


async def test_a_default_cli_that_is_signed_out_is_an_error(enso):
    (enso.home.root / "signed-out").touch()
    [problem] = await errors(enso, "providers")
    assert "Claude Code is not signed in" in problem and "claude auth login" in problem
    assert enso.calls() == []


async def test_enso_is_not_uninstalled_under_a_service_that_was_started_by_hand(enso, installed):
    pose_as_the_service(enso)
    with pytest.raises(EnsoError, match="still running .* `enso serve`"):
        await enso.call("upkeep.updates.uninstall", bin_dir=str(enso.user_home / ".local/bin"))


@pytest.mark.slow
def test_the_viewer_is_not_installed_on_a_port_that_is_taken(enso, manager):
    with socket.create_server(("127.0.0.1", 0)) as squatter:
        port = squatter.getsockname()[1]
        enso.configure(web={"port": port})
        assert str(port) in enso.json("web", "install", code=1)["error"]
    assert not Systemd("enso-web").path.exists()


@pytest.mark.slow
def test_setup_offers_another_cli_and_lingering(enso, manager):
    enso.script("codex", "")
    (enso.user_home / "manager").mkdir()
    (enso.user_home / "manager/no-linger").touch()
    done = enso.cli("setup", input="\n".join(["y", "", "terminal", "y", "y", "n", "n"]))
    assert "Add Codex?" in done.stderr and "config set" not in done.stderr
    assert "codex" in json.loads(enso.home.config.read_text())["providers"]
    assert "after you log out?" in done.stdout
    assert not enso.json("service", "status")["stops_at_logout"]
