"""Adding, listing, importing and removing servers, and signing in to them."""

import os
import re
import shlex
import shutil
from typing import Literal
from urllib.parse import urlsplit

from attrs import Factory, evolve, field, frozen

from enso.authority import store as grants
from enso.core.errors import EnsoError
from enso.core.text import KEBAB, one_line
from enso.operations import ROUTINE, Change, Env, Named, Nothing, operation, with_consent
from enso.outbox.notices import settle
from enso.servers import importing, sign_in, store
from enso.servers.editable import editable_folders, editable_paths
from enso.servers.links import ServerFailed, use_once
from enso.servers.model import CALL_SECONDS, Server, ServerTool
from enso.servers.starting import start_of

MAX_NAME = 32
MAX_TIMEOUT = 3600


@frozen
class Add:
    name: str
    command: list[str] = Factory(list)
    url: str = ""
    browser: str = ""
    variables: dict[str, str] = Factory(dict)
    secrets: dict[str, str] = field(factory=dict, repr=False)
    client_id: str = ""
    issuer: str = ""
    workspaces: list[str] = Factory(list)
    tools: list[str] = Factory(list)
    timeout: int = CALL_SECONDS
    allow_editable: bool = False


@frozen
class Import:
    name: str
    allow_editable: bool = False


@frozen
class Login:
    name: str
    address: str = field(default="", repr=False)


@frozen
class ToolSummary:
    name: str
    use: Literal["unasked", "asks", "changed"]
    description: str


@frozen
class Summary:
    """A server without its secrets. If it has a `link`, the owner must open that to sign in."""

    name: str
    runs: str
    workspaces: list[str]
    tools: list[ToolSummary]
    link: str = ""


@operation("servers.list", effect=ROUTINE, needs_db=False)
async def list_servers(request: Nothing, env: Env) -> list[Summary]:
    return [_summary(server) for server in store.every(env.home)]


@operation("servers.show", effect=ROUTINE, needs_db=False)
async def show(request: Named, env: Env) -> Summary:
    return _summary(store.find(env.home, request.name))


@operation("servers.add", effect=ROUTINE)  # It asks once it knows what would run.
async def add(request: Add, env: Env) -> Summary:
    server = Server(
        request.name,
        request.command,
        request.url,
        request.browser,
        request.variables,
        request.secrets,
        client_id=request.client_id,
        issuer=request.issuer,
        workspaces=request.workspaces,
        only=request.tools,
        timeout=request.timeout,
    )
    return await _add(server, env, allow_editable=request.allow_editable)


@operation("servers.find", effect=ROUTINE, needs_db=False)
async def find_elsewhere(request: Nothing, env: Env) -> list[dict[str, str]]:
    added = store.accounts(env.home).names()
    return [
        {"name": name, "source": found.source, "runs": _runs(found.server)}
        for name, found in importing.find_all().items()
        if name not in added
    ]


@operation("servers.import", effect=ROUTINE)  # As for `servers.add`.
async def import_server(request: Import, env: Env) -> Summary:
    found = importing.find_all().get(request.name)
    if found is None:
        raise EnsoError(f"No other program has {request.name[:80]!r}.", hint="See: enso mcp import")
    return await _add(found.server, env, allow_editable=request.allow_editable)


async def _remove_changes(request: Named, env: Env) -> list[Change]:
    text = f"Remove the server {request.name}, with its secrets and grants"
    return [Change(text, lasting=f"the removal of the server {request.name}")]


@operation("servers.remove", effect=_remove_changes)
async def remove(request: Named, env: Env) -> None:
    if request.name not in store.accounts(env.home).names():
        raise EnsoError(f"There is no server named {request.name[:80]!r}.")
    store.accounts(env.home).remove(request.name)
    shutil.rmtree(store.sign_ins(env.home, request.name), ignore_errors=True)
    env.parts.servers.retire(request.name)
    await env.db.write(grants.revoke_tools_of, request.name)
    await env.db.write(settle, f"server:{request.name}")


async def _login_changes(request: Login, env: Env) -> list[Change]:
    if request.address:
        return [Change(f"Finish signing in to {request.name} with an address that the agent has")]
    return [Change(f"Begin a sign-in to {request.name}")]


@operation("servers.login", effect=_login_changes)
async def login(request: Login, env: Env) -> Summary:
    server = store.find(env.home, request.name)
    if request.address:
        return _summary(await sign_in.finish(request.address, env))
    return _summary(server, await sign_in.begin(server, env))


async def _add(server: Server, env: Env, *, allow_editable: bool) -> Summary:
    _check(server, env)
    if server.command:
        server = evolve(server, command=[_program(server.command[0]), *server.command[1:]])
    if allow_editable or env.caller.agent:  # The question about an agent's server shows them.
        server = evolve(server, editable=editable_paths(server, await editable_folders(env)))
    change = Change(_question(server, env), lasting=f"the server {server.name}")
    return await with_consent([change], lambda env: _connect_and_save(server, env), env)


async def _connect_and_save(server: Server, env: Env) -> Summary:
    earlier = next((each for each in store.every(env.home) if each.name == server.name), server)
    link = ""
    try:
        listed = await use_once(await start_of(server, env), lambda link: link.ask("list"))
    except ServerFailed as failure:
        if failure.kind != "signed_out":
            raise
        link = await sign_in.begin(server, env)
    else:
        server = server.listing(listed)
        for name in server.only:
            store.tool_of(evolve(server, only=[]), name)
        server = server.accepting(*server.tools)
        store.save(env.home, server)
    env.parts.servers.retire(server.name)
    if _target(earlier) != _target(server):  # What was granted to one is not another's.
        await env.db.write(grants.revoke_tools_of, server.name)
    return _summary(server, link)


def _target(server: Server) -> object:
    return server.command, server.url, server.profile


def _check(server: Server, env: Env) -> None:
    if not KEBAB.fullmatch(server.name) or len(server.name) > MAX_NAME:
        raise EnsoError(
            f"{server.name[:80]!r} is not a server's name.",
            hint=f"Use up to {MAX_NAME} lowercase letters, digits and single hyphens, like notes.",
        )
    if sum(map(bool, (server.command, server.url, server.profile))) != 1:
        raise EnsoError("Give one of: a command after --, --url, or --browser.")
    if server.url and not re.fullmatch(r"https?://[\w.:@-]+([/?]\S*)?", server.url):
        raise EnsoError("The URL is not an http:// or https:// address.")
    if server.url and len(server.secrets) > 1:
        raise EnsoError("A server with a URL takes one secret: its token, or its client's secret.")
    is_in_clear = server.url.startswith("http:") and _host(server) not in ("localhost", "127.0.0.1")
    if is_in_clear and (server.secrets or server.headers):
        raise EnsoError("A secret would travel unencrypted.", hint="Use an https:// address.")
    if bool(server.client_id) != bool(server.issuer):
        raise EnsoError("--client-id and --issuer go together.")
    if not 0 < server.timeout <= MAX_TIMEOUT:
        raise EnsoError(f"The timeout must be between 1 and {MAX_TIMEOUT} seconds.")
    if not all(re.fullmatch(r"[A-Za-z_]\w*", x) for x in (*server.secrets, *server.variables)):
        raise EnsoError("A variable's name has only letters, digits and underscores.")
    for workspace in server.workspaces:
        env.home.workspace(workspace)


def _program(name: str) -> str:
    """A program's full path, so that no later change to the PATH can swap it."""
    found = shutil.which(os.path.expanduser(name))
    if found is None or not os.path.isabs(found):
        raise EnsoError(f"Cannot find the program {name[:200]}.", hint="Give its full path.")
    return found


def _question(server: Server, env: Env) -> str:
    is_new = server.name not in store.accounts(env.home).names()
    lines = [f"{'Add' if is_new else 'Replace'} the server {server.name}."]
    if server.command:
        lines.append("It runs outside the sandbox, with all that you can reach:")
        variables = [f"{name}={value}" for name, value in server.variables.items()]
        lines.append(shlex.join([*variables, *server.command]))
    elif server.url:
        lines.append(f"It is at {server.url}")
    else:
        lines.append(f"It drives Chrome, signed in as {server.profile}.")
    if server.editable:
        paths = ", ".join(server.editable)
        lines.append(f"An agent can change {paths}, and so could run anything out there.")
    if server.secrets or server.headers:
        lines.append(f"It gets the secret {', '.join([*server.secrets, *server.headers])}.")
    if server.issuer:
        lines.append(f"It signs in at {server.issuer}")
    lines.append(f"It serves {', '.join(server.workspaces) or 'all your own workspaces'}.")
    if server.only:
        lines.append(f"Its tools are {', '.join(server.only)}.")
    lines.append("Tools that say they only read will go ahead unasked.")
    return "\n".join(lines)


def _summary(server: Server, link: str = "") -> Summary:
    tools = [_tool_summary(server, tool) for tool in server.offered]
    return Summary(server.name, _runs(server), server.workspaces, tools, link)


def _tool_summary(server: Server, tool: ServerTool) -> ToolSummary:
    name = f"{server.name}.{tool.name}"
    description = one_line(tool.description, 200)
    if not server.is_accepted(tool):
        return ToolSummary(name, "changed", description)
    return ToolSummary(name, "unasked" if tool.reads else "asks", description)


def _runs(server: Server) -> str:
    """Only its program or host, since arguments and paths often hold a key."""
    if server.profile:
        return f"browser {server.profile}"
    if server.command:
        return os.path.basename(server.command[0])
    return _host(server)


def _host(server: Server) -> str:
    try:
        return urlsplit(server.url).hostname or ""
    except ValueError:
        return ""
