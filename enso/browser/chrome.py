"""Starting and ending the Chrome that a person sees."""

import os
import shutil
import signal
import sys
from collections.abc import Mapping
from contextlib import suppress

import psutil

from enso.browser import DESKTOP_VARIABLES
from enso.browser.profile import Profile, command_line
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
    """Start Chrome, and return once it has the profile. It outlives this process.

    It has no debugging port, through which any local program could control it.
    """
    profile.clear_leftovers()
    profile.log.write_bytes(b"")
    argv = _argv(profile, program, url, headless=headless)
    with suppress(psutil.NoSuchProcess):
        started = psutil.Process(processes.detach(argv, _environ(desktop), profile.log))
        await poll_until(lambda: _is_up(profile) or processes.has_ended(started), START_SECONDS)
        if _is_up(profile):
            return
        await stop(started)
    said = profile.log.read_text(errors="replace").strip()[-300:]
    raise EnsoError(f"Chrome did not start. {one_line(said, 300)}", hint=f"See {profile.log}")


def _is_up(profile: Profile) -> bool:
    """Whether it has come as far as drawing a page."""
    chrome = profile.chrome()
    family = chrome.children(recursive=True) if chrome else []
    return any("--type=renderer" in command_line(process) for process in family)


async def new_tab(profile: Profile, program: str, url: str, desktop: Mapping[str, str]) -> None:
    """A second Chrome hands the address to the one that has the profile, and exits."""
    argv = _argv(profile, program, url, headless=False)
    done = await processes.run(argv, cwd=profile.path, env=_environ(desktop), timeout=START_SECONDS)
    if not done.ok:
        raise EnsoError("Chrome would not open a tab.", hint="Close it and try again.")


def _argv(profile: Profile, program: str, url: str, *, headless: bool) -> list[str]:
    argv = [program, profile.flag, *_FLAGS]
    if headless:
        argv.append("--headless")
    if not can_sandbox():
        argv.append("--no-sandbox")
    return [*argv, url]


def _environ(desktop: Mapping[str, str]) -> dict[str, str]:
    env = {k: v for k, v in os.environ.items() if k in _INHERITED or k.lower() in PROXY_VARIABLES}
    return env | {name: value for name, value in desktop.items() if name in DESKTOP_VARIABLES}


async def stop(chrome: psutil.Process) -> None:
    """End Chrome with SIGINT, the one signal on which it writes its newest cookies to disk."""
    with suppress(psutil.NoSuchProcess):
        family = [chrome, *chrome.children(recursive=True)]
        chrome.send_signal(signal.SIGINT)
        await poll_until(lambda: all(map(processes.has_ended, family)), STOP_SECONDS)
        await processes.end_all(lambda: [each for each in family if not processes.has_ended(each)])
