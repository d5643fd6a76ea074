"""Starting and ending the Chrome that a person sees."""

import os
import shutil
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import quote

import psutil

from enso.browser import DESKTOP_VARIABLES
from enso.browser.profile import Profile
from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.polling import poll_until
from enso.core.text import one_line
from enso.network.proxies import PROXY_VARIABLES

START_SECONDS = 45
STOP_SECONDS = 20

_PROGRAMS = (
    "google-chrome",
    "google-chrome-stable",
    "chromium",
    "chromium-browser",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
)
_FLAGS = (
    "--remote-debugging-port=0",
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Playwright starts Chrome with these two. Without them the cookies that a person made would
    # be encrypted under another key, and lost to the agent.
    "--password-store=basic",
    "--use-mock-keychain",
)
# A browser needs none of the secrets in the service's environment.
_INHERITED = ("HOME", "USER", "PATH", "TMPDIR", "TZ", "LANG", "LANGUAGE", "LC_ALL")


def find_chrome(setting: str | None) -> str:
    for program in [os.path.expanduser(setting)] if setting else _PROGRAMS:
        found = shutil.which(program)
        if found:
            return found
    raise EnsoError(
        f"Cannot find {setting or 'Chrome or Chromium'}.",
        hint="Install one, or give its path in ENSO_CHROME.",
    )


def can_sandbox() -> bool:
    """Whether Chrome can run with its sandbox, which it refuses to do as root."""
    return os.geteuid() != 0


def has_screen(desktop: Mapping[str, str]) -> bool:
    return sys.platform == "darwin" or any(map(desktop.get, ("DISPLAY", "WAYLAND_DISPLAY")))


async def start(
    profile: Profile, program: str, url: str, desktop: Mapping[str, str], *, headless: bool
) -> None:
    """Start Chrome, and return once Playwright could join it. It outlives this process."""
    screen = {name: value for name, value in desktop.items() if name in DESKTOP_VARIABLES}
    profile.clear_leftovers()
    profile.log.write_bytes(b"")
    argv = [program, profile.flag, *_FLAGS]
    if headless:
        argv.append("--headless")
    if not can_sandbox():
        argv.append("--no-sandbox")
    env = {k: v for k, v in os.environ.items() if k in _INHERITED or k.lower() in PROXY_VARIABLES}
    with suppress(psutil.NoSuchProcess):
        started = psutil.Process(processes.detach([*argv, url], env | screen, profile.log))
        await poll_until(lambda: profile.endpoint() or processes.has_ended(started), START_SECONDS)
        if profile.endpoint():
            return
        await stop(started)
    said = profile.log.read_text(errors="replace").strip()[-300:]
    raise EnsoError(f"Chrome did not start. {one_line(said, 300)}", hint=f"See {profile.log}")


async def new_tab(endpoint: str, url: str) -> None:
    from enso.network.routes import httpx, new_client

    address = httpx.URL(endpoint).copy_with(scheme="http", path="/json/new")
    try:
        async with new_client() as client:
            response = await client.put(f"{address}?{quote(url, safe='')}")
            response.raise_for_status()
    except httpx.HTTPError:
        raise EnsoError("Chrome would not open a tab.", hint="Close it and try again.") from None


async def stop(chrome: psutil.Process) -> None:
    """End Chrome with SIGINT, the one signal on which it writes its newest cookies to disk."""
    with suppress(psutil.NoSuchProcess):
        family = [chrome, *chrome.children(recursive=True)]
        chrome.send_signal(signal.SIGINT)
        await poll_until(lambda: all(map(processes.has_ended, family)), STOP_SECONDS)
        await processes.end_all(lambda: [each for each in family if not processes.has_ended(each)])
