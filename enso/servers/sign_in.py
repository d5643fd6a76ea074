"""OAuth without a browser here: the owner opens a link anywhere, and pastes the address back."""

from urllib.parse import parse_qs, urlsplit

from attrs import evolve

from enso.core.errors import EnsoError
from enso.core.text import count
from enso.engine import Env
from enso.outbox.notices import settle
from enso.servers import store
from enso.servers.addresses import returned_address
from enso.servers.links import use_once
from enso.servers.model import Server
from enso.servers.starting import start_of

STEP_SECONDS = 30


async def begin(server: Server, env: Env) -> str:
    """Save the server as waiting for a sign-in, and return the link to open."""
    if not server.url:
        raise EnsoError(f"{server.name} runs on this machine, and has no sign-in.")
    start = await start_of(server, env, connects=False)
    begun = await use_once(start, lambda link: link.ask("begin_sign_in", STEP_SECONDS))
    store.save(env.home, evolve(server, sign_in=begun["state"]))
    return str(begun["link"])


async def finish(text: str, env: Env) -> Server:
    """Finish the sign-in that the address in this text belongs to."""
    address = returned_address(text) or ""
    states = parse_qs(urlsplit(address).query).get("state", [])
    server = next((each for each in store.every(env.home) if each.sign_in in states), None)
    if server is None:
        raise EnsoError(
            "That address belongs to no sign-in that is under way.",
            hint="Copy the whole address, or begin again: enso mcp login NAME",
        )
    start = await start_of(server, env, connects=False)
    await use_once(start, lambda link: link.ask("finish_sign_in", STEP_SECONDS, address=address))
    await env.db.write(settle, f"server:{server.name}")
    env.parts.servers.retire(server.name)
    listed = await use_once(await start_of(server, env), lambda x: x.ask("list", STEP_SECONDS))
    server = evolve(store.find(env.home, server.name), sign_in="").listing(listed)
    if not server.accepted:  # A renewal must not accept what has changed meanwhile.
        server = server.accepting(*server.tools)
    store.save(env.home, server)
    return server


async def answer_paste(text: str, env: Env) -> str:
    """Finish a sign-in for someone in a chat, and return the reply."""
    try:
        server = await finish(text, env)
    except EnsoError as error:
        return str(error)
    unasked = ", ".join(f"`{tool.name}`" for tool in server.offered if tool.reads) or "none"
    tools = count(len(server.offered), "tool")
    return f"Signed in to {server.name}, which has {tools}. These go ahead unasked: {unasked}."
