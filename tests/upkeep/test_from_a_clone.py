"""`make install` and `make uninstall`, over what an earlier release's `make install` left."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from enso.install.managers import Systemd
from enso.install.runtime import Runtime
from tests.support.harness import is_running, until
from tests.upkeep.releases import NEXT_SCHEMA, copy_source, network

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200)]


def make(enso, clone, target, code=0):
    """Run a target with this test's Python in place of the clone's own environment."""
    argv = ["make", "-C", clone, "-o", ".venv/run.stamp", f"PY={sys.executable}", target]
    done = subprocess.run(argv, env=enso.environ | network(), capture_output=True, text=True)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


def test_an_earlier_install_is_taken_over_with_a_rollback_and_then_removed(enso, manager, tmp_path):
    earlier = enso.user_home / ".local/share/enso"
    (earlier / "bin").mkdir(parents=True)
    (earlier / "pyvenv.cfg").touch()
    (earlier / "bin/enso").symlink_to(Path(sys.executable).with_name("enso"))
    launcher = enso.user_home / ".local/bin/enso"
    launcher.parent.mkdir()
    launcher.symlink_to(earlier / "bin/enso")
    pid = enso.json("service", "install")["pid"]
    enso.sql("CREATE TABLE mine AS SELECT 'precious' AS x")
    enso.command = [launcher]
    runtime = Runtime(enso.home)
    running = runtime.daemon().version

    clone = copy_source(tmp_path / "clone", "90.0.0")
    migration = clone / f"enso/store/migrations/{NEXT_SCHEMA:04}_test.sql"
    migration.write_text("DELETE FROM mine;")
    trial = clone / "enso/service/trial.py"
    sound = trial.read_text()
    trial.write_text(sound.replace("print(trial_passed(version()))", "raise EnsoError('Broken.')"))
    assert "its data were restored" in make(enso, clone, "install", code=2)
    assert enso.sql("SELECT x FROM mine") == [("precious",)]
    assert (runtime.daemon().version, runtime.daemon().pid) == (running, pid)

    migration.write_text("CREATE TABLE _enso_added (x);")
    trial.write_text(sound)
    assert f"updated from {running} to 90.0.0" in make(enso, clone, "install")
    assert (runtime.daemon().version, runtime.daemon().pid) == ("90.0.0", pid)
    assert Systemd("enso").read().argv == [str(launcher), "serve"]
    assert enso.sql("PRAGMA user_version") == [(NEXT_SCHEMA,)]
    assert "make install" in enso.json("update", "apply", code=1)["error"]

    second = {"ENSO_HOME": str(tmp_path / "second"), "XDG_CONFIG_HOME": str(tmp_path)}
    assert "another PREFIX" in enso.json("update", "install", clone, env=second, code=1)["error"]
    enso.cli("init", env=second)
    shutil.copy(enso.home.config, tmp_path / "second")
    unit = enso.json("service", "install", "--no-start", env=second)
    assert f'ExecStart="{launcher}" "serve"' in Path(unit["path"]).read_text()

    assert f"home is kept, with its settings, secrets and history: {enso.home.root}" in make(
        enso, clone, "uninstall"
    )
    until(lambda: not is_running(pid))
    assert not any(p.exists() for p in (launcher, earlier, runtime.releases, Systemd("enso").path))
    assert enso.sql("SELECT x FROM mine") == [("precious",)]
