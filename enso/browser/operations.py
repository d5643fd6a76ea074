"""Listing, opening and closing profiles, and handing one to Playwright."""

import re
from pathlib import Path
from typing import Literal

from attrs import Factory, frozen

from enso.browser import chrome, playwright
from enso.browser.profile import Profile, command_line, find_profiles
from enso.core.errors import EnsoError, check_size
from enso.core.locks import locked
from enso.operations import ROUTINE, Change, Env, Nothing, operation

MAX_URL = 8192


@frozen
class Named:
    profile: str


@frozen
class Open:
    profile: str
    url: str | None = None
    headless: bool = False
    desktop: dict[str, str] = Factory(dict)  # The caller's screen; a service often has none.


@frozen
class ProfileState:
    """A profile's state. `agent` is a Chrome that Playwright started, for an agent."""

    name: str
    state: Literal["closed", "open", "agent"]
    path: Path
    headless: bool = False
    pid: int | None = None


@frozen
class Server:
    argv: list[str]


@operation("browser.list", effect=ROUTINE, needs_db=False)
async def list_profiles(request: Nothing, env: Env) -> list[ProfileState]:
    return [_status(profile) for profile in find_profiles(env.home)]


async def _open_changes(request: Open, env: Env) -> list[Change]:
    if not request.url:
        return []
    return [Change(f"Open {request.url} in Chrome, signed in as {request.profile}", browses=True)]


async def _mcp_changes(request: Named, env: Env) -> list[Change]:
    """A CLI starts the server from its owner's settings before the model has done anything.

    Started any later it is the model's doing, and it would get round the CLI's own questions.
    """
    if env.caller.agent and not env.caller.agent.has_acted:
        return []
    return [Change(f"Drive Chrome, signed in as {request.profile}. This can run any code.")]


@operation("browser.open", effect=_open_changes, needs_db=False)
async def open_profile(request: Open, env: Env) -> ProfileState:
    profile = Profile(env.home, request.profile)
    url = request.url and _address(request.url)
    program = chrome.find_chrome(env.variable("ENSO_CHROME"))
    headless = request.headless or not chrome.has_screen(request.desktop)
    profile.prepare()
    with locked(profile.lock) as ours:
        if not ours:
            raise EnsoError(f"{profile.name} is being opened already.", hint="Try again shortly.")
        now = _status(profile)
        if now.state == "closed":
            page = url or "about:blank"
            await chrome.start(profile, program, page, request.desktop, headless=headless)
        elif now.state == "agent" or (now.headless and not headless):
            raise EnsoError(
                f"{profile.name} is in use by a Chrome without a window.",
                hint=f"Wait for the agent to finish, or: enso browser close {profile.name}",
            )
        elif url and now.headless and (running := profile.chrome()):
            await chrome.stop(running)  # Without a window it takes no address from outside.
            await chrome.start(profile, program, url, request.desktop, headless=True)
        elif url:
            await chrome.new_tab(profile, program, url, request.desktop)
    return _status(profile)


@operation("browser.close", effect=ROUTINE, needs_db=False)
async def close(request: Named, env: Env) -> ProfileState:
    profile = Profile(env.home, request.profile)
    if not profile.path.is_dir():
        raise EnsoError(f"There is no profile named {profile.name}.", hint="See: enso browser list")
    process = profile.chrome()
    if process:
        await chrome.stop(process)
    return _status(profile)


@operation("browser.mcp", effect=_mcp_changes, needs_db=False)
async def mcp(request: Named, env: Env) -> Server:
    """Return the server's command. The caller runs it, since it needs the caller's stdio."""
    profile = Profile(env.home, request.profile)
    return Server(await playwright.command(env, profile, env.variable))


def _status(profile: Profile) -> ProfileState:
    process = profile.chrome()
    if not process:
        return ProfileState(profile.name, "closed", profile.path)
    headless = " --headless" in command_line(process)
    state: Literal["open", "agent"] = "open" if profile.is_open() else "agent"
    return ProfileState(profile.name, state, profile.path, headless, process.pid)


def _address(url: str) -> str:
    """Accept only a web address, as Chrome could take anything else for a flag or a file."""
    check_size("The address", len(url.encode()), MAX_URL)
    if re.fullmatch(r"\w[\w.-]*(:\d+)?([/?#].*)?", url := url.strip()):
        url = f"https://{url}"
    if url != "about:blank" and not re.fullmatch(r"(?i)https?://[^\x00-\x1f]+", url):
        raise EnsoError(f"{url[:80]!r} is not an http:// or https:// address.")
    return url
