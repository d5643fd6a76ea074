"""What a server is started with: its command, its secrets, and little of Enso's environment."""

import os
from pathlib import Path

from enso.browser import playwright
from enso.browser.profile import Profile
from enso.core.errors import EnsoError
from enso.core.folders import is_inside
from enso.core.redact import keep_secret
from enso.engine import Env
from enso.home.secrets import is_sensitive, read_secrets
from enso.network.proxies import PROXY_VARIABLES
from enso.sandbox.machine import CERTIFICATES
from enso.servers import store
from enso.servers.editable import editable_folders, editable_paths
from enso.servers.links import Start
from enso.servers.model import Server
from enso.servers.secrecy import SHORT

IDLE_SECONDS = 5 * 60
BROWSER_IDLE_SECONDS = 30 * 60  # Its open pages are lost when it ends.
_INHERITED = ("HOME", "USER", "LOGNAME", "TMPDIR", "TZ", "LANG", "LC_ALL", *CERTIFICATES)


async def start_of(server: Server, env: Env, *, connects: bool = True) -> Start:
    folders = await editable_folders(env)
    if unknown := [x for x in editable_paths(server, folders) if x not in server.editable]:
        raise EnsoError(
            f"{server.name} would run outside the sandbox from {', '.join(unknown)}, which an "
            "agent can change.",
            hint="Move it elsewhere, or add the server with --allow-editable.",
        )
    secrets = _secrets(server, env)
    command = server.command
    cwd = env.home.cache / "servers" / server.name
    idle_seconds = IDLE_SECONDS
    if server.profile:
        profile = Profile(env.home, server.profile)
        command = await playwright.command(env, profile, os.environ.get)
        cwd = profile.output
        idle_seconds = BROWSER_IDLE_SECONDS
    cwd.mkdir(mode=0o700, parents=True, exist_ok=True)
    headers = dict(server.headers)
    client = None
    secret = next(iter(secrets.values()), None)
    if server.client_id:
        client = {"issuer": server.issuer, "client_id": server.client_id, "client_secret": secret}
    elif server.url and secret:
        headers["Authorization"] = f"Bearer {secret}"
    hidden = list(secrets.values())
    for name, value in server.headers.items():
        # Any header may hold a token, but a short value is more likely a version or a language.
        if len(value) >= SHORT or is_sensitive(name.replace("-", "_").upper(), value):
            hidden.append(value.removeprefix("Bearer "))
    for value in hidden:
        keep_secret(value)
    setup = {
        "connects": connects,
        "command": command,
        "variables": server.variables | secrets,
        "url": server.url,
        "headers": headers,
        "client": client,
        "sign_ins": str(store.sign_ins(env.home, server.name)),
        "secrets": hidden,
    }
    return Start(server.name, setup, cwd, _environ(command, folders, env), idle_seconds)


def _secrets(server: Server, env: Env) -> dict[str, str]:
    in_files, _ = read_secrets(env.home)
    secrets = {name: value or in_files.get(name, "") for name, value in server.secrets.items()}
    for name, value in secrets.items():
        if not value:
            raise EnsoError(
                f"{server.name} needs the secret {name}, which has no value.",
                hint=f"The owner can put {name}=VALUE in {env.home.secrets / 'servers.env'}.",
            )
    return secrets


def _environ(command: list[str], editable: list[Path], env: Env) -> dict[str, str]:
    environ = {
        name: value
        for name, value in os.environ.items()
        if name in _INHERITED or name.lower() in PROXY_VARIABLES
    }
    direct = environ.get("no_proxy") or environ.get("NO_PROXY")
    environ["no_proxy"] = ",".join(filter(None, [direct, "localhost", "127.0.0.1"]))
    # A script such as `npx` looks for its interpreter on the PATH, and that is usually beside it.
    path = [*map(os.path.dirname, command[:1]), *os.get_exec_path()]
    safe = [each for each in path if os.path.isabs(each) and not is_inside(each, editable)]
    return environ | {"PATH": os.pathsep.join(safe), "ENSO_HOME": str(env.home.root)}
