"""The child process that holds the official client, which is too big to load into the service.

It reads one JSON line that describes the server, and then one for each request. An answer has the
request's `id`, and a `result` or an `error`. An error without an `id` is its last line.
"""

import json
import logging
import os
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from typing import Any

import httpx2
import psutil
import trio
from mcp import Client, StdioServerParameters
from mcp.client import oauth
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError
from mcp.types import CONNECTION_CLOSED, Tool

from enso.core.errors import EnsoError
from enso.core.processes import lines
from enso.core.text import one_line
from enso.servers.addresses import REDIRECT
from enso.servers.model import Json
from enso.servers.secrecy import Secrets

MAX_RESULT = 16 * 1024 * 1024
MAX_DEFINITIONS = 700_000  # Bytes, for all of a server's tools.
MAX_MEMORY = 512 * 1024 * 1024
MAX_INSTRUCTIONS = 4000
OWNER = "owner"
_secrets = Secrets([])


class Bridge:
    def __init__(self, setup: Json) -> None:
        self._setup = setup
        self._client: Client | None = None
        self._sign_in: oauth.UserAuth | None = None
        for secret in setup["secrets"]:
            _secrets.add(secret)
        if setup["url"] and "authorization" not in map(str.lower, setup["headers"]):
            self._app = _oauth_app(setup)
            self._sign_in = self._app.auth(setup["url"], user_id=OWNER)

    async def serve(self, requests: AsyncIterator[bytes]) -> None:
        async with AsyncExitStack() as stack:
            if self._setup["connects"]:
                self._client = await self._connect(stack)
            async with trio.open_nursery() as nursery:
                async for line in requests:
                    nursery.start_soon(self._answer, json.loads(line))
                nursery.cancel_scope.cancel()

    async def _connect(self, stack: AsyncExitStack) -> Client:
        setup = self._setup
        server: Any
        if setup["url"]:
            timeout = httpx2.Timeout(30, read=None)
            http = httpx2.AsyncClient(auth=self._sign_in, headers=setup["headers"], timeout=timeout)
            http.event_hooks["response"].append(self._check_response)
            await stack.enter_async_context(http)
            server = streamable_http_client(
                setup["url"], http_client=http, max_sse_event_size=MAX_RESULT
            )
        else:
            program, *args = setup["command"]
            environ = os.environ | setup["variables"]
            server = StdioServerParameters(command=program, args=args, env=environ)
        # Checking a result could fail a call after the tool has run.
        client = Client(server, validate_tool_results=False, cache=None)
        return await stack.enter_async_context(client)

    async def _check_response(self, response: httpx2.Response) -> None:
        """Learn the token that was sent, and name a refusal, which the client would not."""
        _secrets.add(response.request.headers.get("authorization", "").split(" ")[-1])
        if response.status_code == httpx2.codes.UNAUTHORIZED and self._sign_in is None:
            raise EnsoError("it refused the token")

    async def _answer(self, request: Json) -> None:
        try:
            result = _secrets.hidden_in(await self._perform(request))
            if len(json.dumps(result)) > MAX_RESULT:
                raise EnsoError(f"its result is over the limit of {MAX_RESULT:,} bytes")
            _say({"id": request["id"], "result": result})
        except Exception as error:
            _say({"id": request["id"]} | _failure(error))

    async def _perform(self, request: Json) -> Json:
        match request["method"], self._client, self._sign_in:
            case "list", Client() as client, _:
                return await _list_tools(client)
            case "call", Client() as client, _:
                result = await client.call_tool(request["tool"], request["args"])
                return result.model_dump(mode="json", by_alias=True, exclude_none=True)
            case "begin_sign_in", _, oauth.UserAuth() as sign_in:
                begun = await sign_in.start_authorization(session_id=OWNER)
                return {"link": begun.url, "state": begun.state}
            case "finish_sign_in", _, oauth.UserAuth():
                address = request["address"]
                await self._app.finish_authorization(address, user_id=OWNER, session_id=OWNER)
                return {}
        raise EnsoError("it uses a secret, and has no sign-in")


def _oauth_app(setup: Json) -> oauth.OAuthApp:
    settings = {}
    if setup["client"]:
        client = oauth.RegisteredClient(**setup["client"])
        settings[setup["url"]] = oauth.ServerSettings(client=client)
    store = oauth.FileOAuthStore(setup["sign_ins"], encryption_key=None)
    return oauth.OAuthApp("Enso", store=store, redirect_uri=REDIRECT, server_settings=settings)


async def _list_tools(client: Client) -> Json:
    tools: list[Json] = []
    cursor = None
    while True:
        page = await client.list_tools(cursor=cursor)
        tools += [_described(tool) for tool in page.tools if _takes_plain_calls(tool)]
        if len(json.dumps(tools)) > MAX_DEFINITIONS:
            raise EnsoError(f"its list of tools is over the limit of {MAX_DEFINITIONS:,} bytes")
        cursor = page.next_cursor
        if not cursor:
            return {"tools": tools, "instructions": (client.instructions or "")[:MAX_INSTRUCTIONS]}


def _takes_plain_calls(tool: Tool) -> bool:
    return tool.execution is None or tool.execution.task_support != "required"


def _described(tool: Tool) -> Json:
    hints = tool.annotations
    return {
        "name": tool.name,
        "title": tool.title or (hints and hints.title) or "",
        "description": tool.description or "",
        "schema": tool.input_schema,
        "reads": bool(hints and hints.read_only_hint),
    }


def _failure(error: BaseException) -> Json:
    """Why something failed. Its `kind` is `signed_out`, `refused` by a live server, or `lost`."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    kind = "lost"
    reason = str(error) or type(error).__name__
    match error:
        case oauth.AuthorizationRequiredError():
            kind = "signed_out"
            reason = "it needs a sign-in"
        case oauth.PreRegistrationRequiredError():
            reason = (
                f"it admits only registered clients. Register one with the redirect "
                f"{error.redirect_uri}, and add the server with --client-id and "
                f"--issuer {error.issuer}"
            )
        case MCPError() if error.code == CONNECTION_CLOSED:
            reason = "it exited or hung up"
        case MCPError():
            kind = "refused"
        case httpx2.TransportError():
            reason = f"it cannot be reached ({reason})"
    return {"error": one_line(_secrets.hidden_in_text(reason), 600), "kind": kind}


def _say(message: Json) -> None:
    print(json.dumps(message), flush=True)


async def _watch_memory() -> None:
    """The client keeps all of a message that never ends."""
    while psutil.Process().memory_info().rss < MAX_MEMORY:  # noqa: ASYNC110
        await trio.sleep(1)
    raise EnsoError(f"its output took more than the limit of {MAX_MEMORY:,} bytes of memory")


async def _main() -> None:
    logging.disable()  # The client's log could quote a secret, and would bury the server's words.
    requests = lines(trio.lowlevel.FdStream(os.dup(0)))
    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(_watch_memory)
            await Bridge(json.loads(await anext(requests))).serve(requests)
            nursery.cancel_scope.cancel()
    except Exception as error:
        _say(_failure(error))
        sys.exit(1)


if __name__ == "__main__":
    trio.run(_main)
