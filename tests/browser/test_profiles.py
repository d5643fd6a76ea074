import json
import os
import subprocess

import pytest

from enso.browser.playwright import VERSION
from enso.core.errors import EnsoError
from enso.wiring import open_env
from tests.support.harness import ROOT


@pytest.fixture(autouse=True)
def failing_chrome(enso, monkeypatch):
    enso.env = open_env(enso.home, "command")
    chrome = enso.script("chrome", 'echo "cannot open display, key=$API_KEY." >&2; exit 1')
    monkeypatch.setenv("ENSO_CHROME", str(chrome))
    monkeypatch.setenv("PATH", f"{chrome.parent}:/usr/bin:/bin")


@pytest.mark.parametrize(
    "args",
    [
        {"profile": "../elsewhere"},
        {"profile": "ok", "url": "--user-data-dir=elsewhere"},
        {"profile": "ok", "url": "file:///notes.txt"},
        {"profile": "ok", "url": "javascript:alert(1)"},
    ],
)
async def test_only_a_plain_name_and_a_web_address_reach_chrome(enso, args):
    with pytest.raises(EnsoError, match="is not a"):
        await enso.call("browser.open", **args)
    assert not (enso.home.root / "browser").exists()


async def test_a_chrome_that_fails_says_why_and_was_given_no_secret(enso, monkeypatch):
    monkeypatch.setenv("API_KEY", "secret")
    with pytest.raises(EnsoError, match=r"cannot open display, key=\."):
        await enso.call("browser.open", profile="personal")
    assert (enso.home.root / "browser").stat().st_mode & 0o777 == 0o700


async def test_a_stale_lock_never_ends_another_process(enso):
    profile = enso.home.root / "browser/profiles/personal"
    profile.mkdir(parents=True)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        os.symlink(f"host-{bystander.pid}", profile / "SingletonLock")
        assert (await enso.call("browser.close", profile="personal"))["state"] == "closed"
        assert bystander.poll() is None


async def test_the_tooling_is_installed_once_and_only_whole(enso):
    enso.script("node", "")
    make = (
        'mkdir -p "$3/node_modules/@playwright/mcp"; touch "$3/node_modules/@playwright/mcp/cli.js"'
    )
    enso.script("npm", f"{make}; echo no network >&2; exit 1")
    with pytest.raises(EnsoError, match="no network"):
        await enso.call("browser.mcp", profile="personal")
    enso.script("npm", f'{make}; echo "$@" >> "$HOME/npm.log"')
    for _ in range(2):
        argv = (await enso.call("browser.mcp", profile="personal"))["argv"]
    [call] = (enso.user_home / "npm.log").read_text().splitlines()
    assert "--ignore-scripts" in call
    assert argv[1].startswith(str(enso.home.root / "browser/tooling"))


def test_the_version_installed_is_the_one_tested():
    tested = json.loads((ROOT / "tests/real/package.json").read_text())["dependencies"]
    assert tested["@playwright/mcp"] == VERSION
