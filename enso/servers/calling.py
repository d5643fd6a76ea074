"""Calling a server's tool: the owner's consent, the one attempt, and the record of a write."""

import json
from collections.abc import Iterator
from functools import partial

import trio

from enso.browser.profile import Profile
from enso.core.errors import EnsoError
from enso.core.files import sha256
from enso.core.text import one_line
from enso.history.keeping import doer_of
from enso.history.store import record_lasting
from enso.operations import Change, Env, with_consent
from enso.outbox.notices import tell_owner
from enso.sandbox.exposure import is_exposed
from enso.servers import results, store
from enso.servers.links import Link, ServerFailed
from enso.servers.model import Json, Server, ServerTool
from enso.servers.starting import start_of


class _WentAway(Exception):
    """A server that was running failed before anything was asked of it but its tools."""


def served(name: str, env: Env) -> Server:
    servers = {server.name: server for server in store.for_caller(env)}
    if name not in servers:
        raise EnsoError(
            f"There is no server named {name[:80]!r} for the workspace {env.caller.workspace}.",
            hint=f"Its servers: {', '.join(servers) or 'none'}.",
        )
    return servers[name]


async def call(name: str, args: Json, env: Env) -> Json:
    """Call SERVER.TOOL for the caller."""
    server_name, _, tool_name = name.partition(".")
    server = served(server_name, env)
    workspace = env.home.workspace(env.caller.workspace)
    if server.profile:
        Profile(env.home, server.profile).require_no_window()
    start = await start_of(server, env)
    links = env.parts.servers

    async def attempt(link: Link, *, was_running: bool) -> Json:
        try:
            listed = await link.ask("list")
        except ServerFailed as failure:
            if was_running and failure.kind != "signed_out":
                raise _WentAway from None
            raise
        return await _call_listed(link, listed, tool_name, args, env)

    try:
        try:
            was_running = links.is_running(server.name)
            result = await links.use(start, partial(attempt, was_running=was_running))
        except _WentAway:
            links.retire(server.name)
            result = await links.use(start, partial(attempt, was_running=False))
    except ServerFailed as failure:
        if failure.kind == "signed_out":
            raise await _signed_out(server, env) from None
        raise
    return await trio.to_thread.run_sync(results.translate, result, workspace)


async def _call_listed(link: Link, listed: Json, tool_name: str, args: Json, env: Env) -> Json:
    """The tools are listed before each call, so that consent is given to the tool as it now is."""
    stored = served(link.start.name, env)
    server = stored.listing(listed)
    if server != stored:
        store.save(env.home, server)
    tool = store.tool_of(server, tool_name)
    doer = await doer_of(env)
    unsettled = env.parts.servers.unsettled
    key = sha256(json.dumps([doer and doer.key, server.name, tool.name, args], sort_keys=True))

    async def act(env: Env) -> Json:
        current = served(server.name, env)  # It may have been removed while the owner was asked.
        if env.caller.has_consent and not current.is_accepted(tool):
            store.save(env.home, current.accepting(tool))
        if not tool.reads:
            await env.db.write(record_lasting, doer, f"{_title(tool)} in {server.name}")
        try:
            result = await link.ask("call", server.timeout, tool=tool.name, args=args)
        except ServerFailed as failure:
            if tool.reads or failure.kind == "signed_out":
                raise
            unsettled.add(key)
            hint = "It may have taken effect, so do not repeat it. Check, or tell the user."
            raise EnsoError(failure.message, hint=hint) from None
        unsettled.discard(key)
        return result

    changes = await _changes(server, tool, args, env, is_repeat=key in unsettled)
    return await with_consent(changes, act, env)


async def _changes(
    server: Server, tool: ServerTool, args: Json, env: Env, *, is_repeat: bool
) -> list[Change]:
    """What needs consent. One that names no `tool` is asked about whatever has been granted."""
    question = f"{_title(tool)}, in {server.name}?"
    shown = "\n".join(in_plain_words(args)) or "It takes no details."
    warnings = []
    if not server.is_accepted(tool):
        claim = "only reads" if tool.reads else "may change things"
        warnings.append(
            f"This tool is new, or has changed since you accepted it. It now {claim}, and says: "
            f"{one_line(tool.description, 600)}\nAllow also accepts it as it now is."
        )
    if is_repeat:
        warnings.append("The same call has just failed, and it may have taken effect.")
    if warnings:
        return [Change("\n\n".join([question, shown, *warnings]))]
    if tool.reads and not await is_exposed(env):
        return []
    return [Change(f"{question}\n{shown}", tool=f"{server.name}.{tool.name}")]


def _title(tool: ServerTool) -> str:
    return one_line(tool.title or _words(tool.name), 80)


def _words(name: str) -> str:
    words = " ".join(name.replace("_", " ").replace("-", " ").split()) or name
    return words[:1].upper() + words[1:]


def in_plain_words(value: object, label: str = "") -> Iterator[str]:
    """A line for each argument, whole. Further lines are indented, so none can pose as another."""
    match value:
        case dict() if value or not label:
            for name, each in value.items():
                words = _words(str(name))
                yield from in_plain_words(each, f"{label}, {words}" if label else words)
        case list() if value:
            for number, each in enumerate(value, 1):
                yield from in_plain_words(each, f"{label} {number}" if len(value) > 1 else label)
        case bool():
            yield f"{label}: {'yes' if value else 'no'}"
        case str() | int() | float() if value != "":
            yield "\n    ".join(f"{label}: {value}".splitlines())
        case _:
            yield f"{label}: nothing"


async def _signed_out(server: Server, env: Env) -> EnsoError:
    how = f"enso mcp login {server.name}"
    notice = (
        f"Enso is not signed in to {server.name} any more, so its tools do not work. Ask me to "
        f"sign in to {server.name} again, or run `{how}`."
    )
    await tell_owner(env, f"server:{server.name}", "signed out", notice)
    return EnsoError(f"{server.name} needs a new sign-in.", hint=f"Begin it with: {how}")
