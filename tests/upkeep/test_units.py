import plistlib
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from enso.core.errors import EnsoError
from enso.install import units
from enso.install.managers import Launchd
from enso.install.runtime import Runtime
from enso.install.unitfiles import Unit, launchd_text, read_launchd, read_systemd, systemd_text
from tests.support.harness import is_running, until

words = st.text(" \"'\\$%;#=&<aé/", min_size=1)


@given(st.lists(words, min_size=1, max_size=3), words)
def test_any_path_survives_both_formats(argv, value):
    unit = Unit("enso", argv, {"ENSO_HOME": value, "PATH": value})
    assert read_systemd("enso", systemd_text(unit)) == unit
    assert read_launchd("enso", launchd_text(unit)) == unit


def test_a_line_break_cannot_add_a_setting():
    with pytest.raises(EnsoError, match="cannot hold"):
        Unit("enso", ["/bin/enso"], {"ENSO_HOME": "/tmp\nExecStartPre=/bin/false"})


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
@pytest.mark.parametrize("folder", ["plain", "my apps 100%", 'it\'s "$HOME" \\ é'])
def test_systemd_has_nothing_to_say_about_the_unit(tmp_path, folder):
    program = tmp_path / folder / "enso"
    program.parent.mkdir()
    program.touch(0o755)
    where = {"ENSO_HOME": str(program.parent), "PATH": f"{program.parent}:/bin"}
    path = tmp_path / "enso.service"
    path.write_text(systemd_text(Unit("enso", [str(program), "serve"], where)))
    env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path), "XDG_RUNTIME_DIR": str(tmp_path)}
    verify = ["systemd-analyze", "--user", "verify", path]
    done = subprocess.run(verify, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_installing_names_the_keys_that_only_the_shell_has(enso, manager):
    shell = {"ANTHROPIC_API_KEY": "in-the-shell", "https_proxy": "proxy:1", "XAI_API_KEY": "both"}
    (enso.home.secrets / "agent.env").write_text("XAI_API_KEY=both\n")
    printed = enso.cli("service", "install", "--no-start", env=shell).stdout
    assert "does not get this shell's ANTHROPIC_API_KEY, https_proxy. Put" in printed
    assert "in-the-shell" not in printed
    assert "no longer installed" in enso.cli("service", "uninstall").stdout


async def test_the_launchd_lifecycle(enso, manager, monkeypatch):
    monkeypatch.setattr(units, "manager_for", Launchd)
    monkeypatch.setenv("OPENAI_API_KEY", "must-stay-out")
    monkeypatch.setenv("GROK_HOME", "/opt/grok")
    async with enso.offline():
        first = await enso.call("upkeep.units.install")
        text = Launchd("enso").path.read_bytes()
        agent = plistlib.loads(text)
        assert agent["ProgramArguments"] == [*enso.command, "serve"]
        assert agent["EnvironmentVariables"]["GROK_HOME"] == "/opt/grok"
        assert agent["KeepAlive"] and b"must-stay-out" not in text
        assert (await enso.call("upkeep.units.start"))["pid"] == first["pid"]
        assert Runtime(enso.home).daemon().pid == first["pid"]
        assert not (await enso.call("upkeep.units.uninstall"))["installed"]
    assert not is_running(first["pid"])


@pytest.mark.slow
def test_the_unit_finds_what_only_the_shell_has_and_a_stop_closes_the_turn(enso, manager):
    enso.script("gh", "echo found gh")
    enso.configure(providers={"claude": {"path": "claude"}})
    pid = enso.json("service", "install")["pid"]
    assert "systemctl --user enable enso.service" in manager()
    assert enso.cli("chat", "RUN: gh").stdout.strip() == "found gh"

    enso.spawn("chat", "SLEEP: 600")
    until(lambda: len(enso.calls()) == 2)
    assert not enso.json("service", "stop")["active"]
    assert not is_running(pid) and not is_running(enso.calls()[1]["pid"])
    assert enso.sql("SELECT state FROM _enso_turns") == [("done",), ("interrupted",)]


@pytest.mark.slow
def test_a_turn_that_restarts_the_service_is_answered_first(enso, manager):
    enso.configure(agent={"guard": False})
    pid = enso.json("service", "install")["pid"]
    assert "as soon as" in enso.cli("chat", "RUN: enso service restart; sleep 2").stdout
    until(lambda: (daemon := Runtime(enso.home).daemon()) and daemon.pid != pid)
    assert enso.sql("SELECT state FROM _enso_turns") == [("done",)]
    assert not enso.json("service", "uninstall")["installed"]


async def test_what_would_not_work_is_refused(enso, manager):
    async with enso.offline():
        with pytest.raises(EnsoError, match="enso service install"):
            await enso.call("upkeep.units.start")
        path = (await enso.call("upkeep.units.install", start=False))["path"]
        with open(path, "a") as unit:
            unit.write('[Service]\nEnvironment="ENSO_HOME=/elsewhere"\n')
        for verb in ("install", "stop", "uninstall"):
            with pytest.raises(EnsoError, match="serves another home"):
                await enso.call(f"upkeep.units.{verb}")
        enso.script("systemctl", "echo Failed to connect to bus >&2; exit 1")
        with pytest.raises(EnsoError, match="Wrote .* connect to bus. .*enso serve"):
            await enso.call("upkeep.units.install", force=True)
        assert not (await enso.call("upkeep.units.uninstall"))["installed"]
        enso.home.config.write_text("{,}")
        with pytest.raises(EnsoError, match="line 1"):
            await enso.call("upkeep.units.install")
