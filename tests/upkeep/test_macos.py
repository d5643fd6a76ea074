"""What a Mac needs. No Mac runs these: its refusals and its Python are stood in for."""

import errno
import os
import shutil
import subprocess
import sys

import pytest

from enso.core import disk
from enso.upkeep.doctor import examine
from enso.wiring import open_env
from tests.support.harness import ROOT


def refusal(path, number=errno.EPERM):
    return OSError(number, os.strerror(number), str(path))


@pytest.mark.parametrize(
    "folder", ["Documents", "desktop", "Downloads", "Library/Mobile Documents"]
)
def test_an_error_in_a_protected_folder_says_how_to_allow_it(enso, monkeypatch, folder):
    link = enso.user_home / "link"
    link.symlink_to(enso.user_home / folder / "vault")
    assert disk.explain(refusal(link)).hint == ""
    monkeypatch.setattr("sys.platform", "darwin")
    assert "Full Disk Access" in disk.explain(refusal(link)).hint
    assert "Full Disk Access" in disk.macos_advice(link, "fatal: Operation not permitted")
    assert disk.explain(refusal(link, errno.EACCES)).hint == ""
    assert disk.explain(refusal(enso.user_home / "Documents2")).hint == ""


async def test_the_doctor_names_a_protected_folder(enso, monkeypatch):
    async def levels(mode):
        findings = await examine(open_env(enso.home, mode), quick=True)
        return [each.level for each in findings if "Full Disk Access" in each.fix]

    def refusing(path):
        if path == enso.home.knowledge:
            raise refusal(path)
        return listdir(path)

    listdir = os.listdir
    (enso.user_home / "Documents").mkdir()
    enso.home.knowledge.symlink_to(enso.home.knowledge.rename(enso.user_home / "Documents/vault"))
    assert await levels("command") == []
    monkeypatch.setattr("sys.platform", "darwin")
    assert (await levels("command"), await levels("serve")) == (["warning"], [])
    monkeypatch.setattr(os, "listdir", refusing)
    assert await levels("serve") == ["error"]


def ensure_venv(enso, *args):
    """Run the script with a python3 that is too old, and no other but those the test adds."""
    enso.script("python3", '[ "$1" = --version ] && echo Python 3.9.6')
    argv = [shutil.which("sh"), ROOT / "enso/install/ensure-venv", enso.user_home / "venv", *args]
    env = {"PATH": str(enso.user_home / "bin")}
    return subprocess.run(argv, env=env, capture_output=True, text=True)


def test_an_old_python_makes_no_environment_and_the_way_out_is_named(enso):
    done = ensure_venv(enso, "python3")
    assert done.returncode == 1
    assert "Python 3.9.6" in done.stderr and "brew install python" in done.stderr
    assert not (enso.user_home / "venv").exists()


@pytest.mark.slow
def test_a_newer_python_is_found_and_replaces_a_broken_environment(enso):
    venv = enso.user_home / "venv"
    (venv / "bin").mkdir(parents=True)
    (venv / "pyvenv.cfg").touch()
    (venv / "bin/python").symlink_to(enso.user_home / "bin/python3")
    enso.script("python3.12", f'exec "{sys.executable}" "$@"')
    assert ensure_venv(enso).returncode == 0
    subprocess.run([venv / "bin/python", "-c", "import pip, tomllib"], check=True)
