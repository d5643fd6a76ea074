"""Playwright's own MCP server: installing it on first use, and pointing it at a profile."""

import os
import shutil
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from enso.browser.chrome import can_sandbox, find_chrome
from enso.browser.profile import Profile, browser_root
from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.locks import locked
from enso.core.text import one_line
from enso.engine import Env

VERSION = "0.0.86"
INSTALL_SECONDS = 300
_SCRIPT = "node_modules/@playwright/mcp/cli.js"


async def command(env: Env, profile: Profile, variable: Callable[[str], str | None]) -> list[str]:
    """Return the server's command. It starts a Chrome without a window when it needs one."""
    chrome = find_chrome(variable("ENSO_CHROME"))
    profile.prepare()
    program = await _program(env, variable("ENSO_PLAYWRIGHT_MCP"))
    with locked(profile.lock) as ours:
        if ours and not profile.chrome():
            profile.clear_leftovers()
    output = ["--output-dir", str(profile.output), "--file-paths", "absolute"]
    own = ["--user-data-dir", str(profile.path), "--executable-path", chrome]
    sandbox = "--sandbox" if can_sandbox() else "--no-sandbox"
    return [*program, *output, *own, "--headless", sandbox]


async def _program(env: Env, setting: str | None) -> list[str]:
    """`setting` names a copy to use instead of Enso's own."""
    node = shutil.which("node")
    if not node:
        raise EnsoError("Playwright needs Node.js, which is not on PATH.", hint="Install Node.js.")
    folder = browser_root(env.home) / "tooling" / VERSION
    if setting:
        script = Path(os.path.expanduser(setting))
    else:
        script = folder / _SCRIPT
    if not setting and not script.exists():
        await _install(env, folder)
    if not script.is_file():
        raise EnsoError(f"Playwright's MCP server is not at {script}.")
    return [node, str(script)]


async def _install(env: Env, folder: Path) -> None:
    """Install in a scratch folder and then rename it, so that half an install is never used."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        draft = Path(scratch, VERSION)
        quiet = ["--ignore-scripts", "--no-audit", "--no-fund"]
        done = await processes.run(
            ["npm", "install", "--prefix", str(draft), *quiet, f"@playwright/mcp@{VERSION}"],
            cwd=folder.parent,
            env=env.child_env(env.caller.workspace, {}),
            timeout=INSTALL_SECONDS,
        )
        if not done.ok:
            if done.timed_out:
                said = "it took too long"
            else:
                said = one_line(done.stderr, 300)
            raise EnsoError(f"npm could not install Playwright's MCP server: {said}")
        if not (folder / _SCRIPT).exists():  # Another call may have been quicker.
            shutil.rmtree(folder, ignore_errors=True)
            draft.rename(folder)
