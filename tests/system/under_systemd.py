"""An unprivileged user's Enso under a real systemd: `make test-system`.

The tests are one story on one machine, and each goes on from where the last ended.
"""

import json
import shlex
import subprocess

import pytest

from tests.system import image
from tests.system.guest import Guest
from tests.system.image import NEW, OLD
from tests.upkeep.releases import NEXT_SCHEMA

RUNTIME = "/home/owner/.enso/runtime"
UNITS = "/home/owner/.config/systemd/user"
SERVING = "pgrep -f '[e]nso serve'"
CONFIG = {
    "version": 1,
    "defaults": {"provider": "tiny", "model": "default", "effort": "high"},
    "providers": {"tiny": {"protocol": "acp", "path": "python3", "args": ["-IS", "/opt/agent.py"]}},
}


@pytest.fixture(scope="module")
def guest(tmp_path_factory):
    disk = tmp_path_factory.mktemp("guest") / "disk.img"
    subprocess.run(["cp", "--sparse=always", image.build(), disk], check=True)
    machine = Guest(disk)
    try:
        machine.boot()
        yield machine
    finally:
        machine.cut_power()
        disk.unlink()


def ready(guest):
    """Wait until a live service admits work, and return what it says of itself."""
    state = f"{RUNTIME}/daemon.json"
    boot = "$(cut -c1-8 /proc/sys/kernel/random/boot_id)"
    guest.until(f"""grep -qs "\\"$({SERVING} -o)@{boot}.*admitting.: *true" {state}""")
    return json.loads(guest.root(f"cat {state}"))


def ask(guest, command):
    return guest.owner(f"enso chat {shlex.quote(f'RUN: {command}')} 2>/dev/null")


def sql(guest, query):
    code = f"import sqlite3; print(*sqlite3.connect('.enso/enso.db').execute({query!r}).fetchone())"
    return guest.su(f"cd && python3 -c {shlex.quote(code)}")


def test_make_install_and_the_unit_start_enso(guest):
    guest.log_in()
    assert f"Installed Enso {OLD}" in guest.owner("make -C old install")
    guest.owner(f"enso init && umask 077 && echo '{json.dumps(CONFIG)}' > .enso/config.json")
    unit = guest.json("enso service install")
    assert unit["pid"] == ready(guest)["pid"]
    assert "enso.service" in guest.root(f"cat /proc/{unit['pid']}/cgroup")


def test_the_sandbox_works_under_the_unit(guest):
    guest.owner("echo classified > private.txt")
    said = ask(guest, "cat /home/owner/private.txt; echo precious > kept.txt; enso --version")
    assert "classified" not in said and "No such file" in said and f"enso {OLD}" in said
    assert guest.owner("cat .enso/workspaces/default/kept.txt") == "precious"


def test_a_shell_without_the_logins_variables_reaches_the_manager(guest):
    assert f"running (pid {ready(guest)['pid']})" in guest.su("enso service status")
    guest.su("enso service uninstall")
    guest.root(SERVING, code=1)
    assert guest.root(f"find {UNITS} -name enso.service") == ""
    assert "sudo loginctl enable-linger owner" in guest.su("enso service install --linger")


def test_it_is_an_error_until_enso_outlasts_a_logout(guest):
    errors = [f for f in guest.json("enso doctor", 1)["findings"] if f["level"] == "error"]
    assert ["log out" in each["message"] for each in errors] == [True]
    guest.log_out()
    guest.until(f"! {SERVING} && ! systemctl is-active -q user@1000")
    guest.root("loginctl enable-linger owner")
    pid = ready(guest)["pid"]
    guest.log_in()
    assert guest.json("enso doctor --quick")["ok"]
    guest.log_out()
    guest.root("sleep 15")  # logind waits ten seconds before it stops a user's manager.
    assert ready(guest)["pid"] == pid


def test_it_starts_at_boot_with_nobody_logged_in(guest):
    guest.reboot()
    assert ready(guest)["version"] == OLD
    guest.log_in()


def test_it_comes_back_from_kill_9_and_ends_the_turn(guest):
    pid = ready(guest)["pid"]
    guest.owner("enso chat 'RUN: sleep 9876' >/dev/null 2>&1 &")
    guest.until("pgrep -fx 'sleep 9876'")
    guest.root(f"kill -9 {pid}")
    guest.until(f"! kill -0 {pid} 2>/dev/null")
    assert ready(guest)["pid"] != pid
    guest.root("pgrep -fx 'sleep 9876'", code=1)
    assert ask(guest, "echo back").endswith("back")
    assert sql(guest, "SELECT count(*) FROM _enso_turns WHERE state = 'interrupted'") == "1"


def test_a_restart_loop_is_told_from_a_stop(guest):
    guest.owner("mv .enso/config.json . && systemctl --user restart enso")
    guest.owner("until systemctl --user show enso | grep -q NRestarts=2; do sleep 1; done")
    said = guest.owner("enso service status", code=1)
    assert "keeps restarting" in said and "config.json" in said
    guest.owner("mv config.json .enso/ && enso service restart")


def test_the_viewer_is_not_installed_on_a_port_that_is_taken(guest):
    guest.root("systemd-run --unit squatter socat TCP-LISTEN:8787,bind=127.0.0.1,fork EXEC:true")
    assert "8787" in guest.owner("enso web install", code=1)
    assert guest.root(f"find {UNITS} -name enso-web.service") == ""
    guest.root("systemctl stop squatter")
    assert guest.json("enso web install")["active"]
    guest.owner("enso web stop")


def test_a_power_cut_in_an_update_is_undone_and_the_update_then_succeeds(guest):
    guest.root("sync")
    guest.owner("make -C new install >update.log 2>&1 &")
    guest.until(f"test -S {RUNTIME}/trial.sock")
    assert sql(guest, "PRAGMA user_version") == str(NEXT_SCHEMA)
    guest.cut_power()
    guest.boot()
    before = ready(guest)
    assert before["version"] == OLD
    assert sql(guest, "PRAGMA user_version") == str(NEXT_SCHEMA - 1)
    assert sql(guest, "PRAGMA integrity_check") == "ok"
    guest.log_in()
    assert guest.json("enso update status")["state"] == "rolled_back"

    assert f"updated from {OLD} to {NEW}" in guest.owner("make -C new install")
    after = ready(guest)
    assert (after["version"], after["pid"]) == (NEW, before["pid"])
    assert ask(guest, "cat kept.txt; enso --version").split()[-3:] == ["precious", "enso", NEW]


def test_make_uninstall_leaves_only_the_home(guest):
    assert "Your home is kept" in guest.owner("make -C new uninstall")
    guest.root("pgrep -f '[-]m enso'", code=1)
    assert guest.root(f"find {UNITS} /home/owner/.local/bin ! -type d") == ""
    assert sql(guest, "SELECT count(*) FROM _enso_turns") == "4"
