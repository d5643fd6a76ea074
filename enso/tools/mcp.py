"""The Model Context Protocol over stdio: one JSON-RPC message a line.

It starts once per turn, so it imports next to nothing and leaves every rule to the service.
"""

import json
import threading
from collections.abc import Iterator
from typing import Any, BinaryIO

from enso.core.errors import MAX_INPUT, EnsoError
from enso.home.version import version
from enso.service.door import call

CURRENT = "2026-07-28"  # It has no `initialize`, and each request names its version.
VERSIONS = ("2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05")
MAX_LINE = 8 * MAX_INPUT  # Room for a 1 MiB text however JSON escapes it.
PARSE_ERROR, BAD_REQUEST, NO_METHOD, BAD_PARAMS, FAILED = -32700, -32600, -32601, -32602, -32603
BAD_VERSION = -32022
_META = "io.modelcontextprotocol/"
_UNCACHED = {"ttlMs": 0, "cacheScope": "private"}

Json = dict[str, Any]


def serve(source: BinaryIO, sink: BinaryIO) -> None:
    """Answer requests until the client closes its end. A call that waits holds up no other."""
    writing = threading.Lock()
    calls: list[threading.Thread] = []

    def respond(line: bytes | None) -> None:
        answer = _answer_line(line)
        if answer:
            with writing:
                sink.write(json.dumps(answer).encode() + b"\n")
                sink.flush()

    for line in _lines(source):
        if line and b"tools/call" in line:
            calls = [thread for thread in calls if thread.is_alive()]
            calls.append(threading.Thread(target=respond, args=(line,), daemon=True))
            calls[-1].start()
        else:
            respond(line)
    for thread in calls:
        thread.join()


def _lines(source: BinaryIO) -> Iterator[bytes | None]:
    """Each line that is not blank, or None in place of one that is too long."""
    while line := source.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            while line and not line.endswith(b"\n"):
                line = source.readline(MAX_LINE)
            yield None
        elif line.strip():
            yield line


def _answer_line(line: bytes | None) -> Json | list[Json] | None:
    if line is None:
        return _error(None, BAD_REQUEST, f"The message is over the limit of {MAX_LINE:,} bytes.")
    try:
        message = json.loads(line)
    except (ValueError, RecursionError):
        return _error(None, PARSE_ERROR, "The line is not JSON.")
    if isinstance(message, list) and message:  # Only the 2025-03-26 version has batches.
        return [answer for each in message if (answer := _answer(each))]
    return _answer(message)


def _answer(message: object) -> Json | None:
    match message:
        case {"id": id, "method": str(method), **rest}:
            try:
                return _dispatch(id, method, rest.get("params") or {})
            except (EnsoError, OSError) as error:
                return _error(id, FAILED, str(error))
        case {"method": str()} | {"result": _} | {"error": _}:
            return None  # Notifications and responses get no answer.
    return _error(None, BAD_REQUEST, "That is not a JSON-RPC request.")


def _dispatch(id: object, method: str, params: object) -> Json:
    result: Json
    named = _version_in(params)
    if named not in (None, CURRENT):
        data = {"supported": [CURRENT, *VERSIONS], "requested": named}
        return _error(id, BAD_VERSION, "That version of the protocol is not spoken.", data=data)
    match method, params:
        case "server/discover", _:
            result = {
                "supportedVersions": [CURRENT, *VERSIONS],
                "capabilities": {"tools": {}},
                "_meta": {f"{_META}serverInfo": _about_enso()},
            }
        case "initialize", dict(given):
            wanted = given.get("protocolVersion")
            result = {
                "protocolVersion": wanted if wanted in VERSIONS else VERSIONS[0],
                "capabilities": {"tools": {}},
                "serverInfo": _about_enso(),
            }
        case "ping", _:
            result = {}
        case "tools/list", _:
            result = {"tools": call("tools.list", abridged=True)}
        case "tools/call", {"name": str(name), **rest}:
            result = _call_tool(name, rest.get("arguments"))
        case "initialize" | "tools/call", _:
            return _error(id, BAD_PARAMS, f"{method} is missing its parameters.")
        case _:
            return _error(id, NO_METHOD, f"There is no method {method[:80]!r}.")
    if named:
        result["resultType"] = "complete"
        if method != "tools/call":
            result |= _UNCACHED
    return {"jsonrpc": "2.0", "id": id, "result": result}


def _version_in(params: object) -> object:
    match params:
        case {"_meta": dict(meta)}:
            return meta.get(f"{_META}protocolVersion")
    return None


def _about_enso() -> Json:
    return {"name": "enso", "version": version()}


def _call_tool(name: str, arguments: object) -> Json:
    """A refusal is a result, not a protocol error, so that the model reads it and can adapt."""
    try:
        value = call("tools.call", name=name, args=arguments)
        failed = False
    except EnsoError as error:
        value = {"ok": False, "error": str(error)}
        failed = True
    match value:
        case {"content": list(blocks), "isError": bool(is_error)}:  # A server's own result.
            return {"content": blocks, "isError": is_error}
    text = json.dumps(value, ensure_ascii=False)
    return {"content": [{"type": "text", "text": text}], "isError": failed}


def _error(id: object, code: int, message: str, **more: object) -> Json:
    return {"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message, **more}}
