"""JSON-RPC, as ACP and Codex's app server speak it."""

import itertools
import json
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import trio
from attrs import Factory, define

from enso.providers.base import Launch, Provider
from enso.providers.live.dialect import Dialect, Message

Respond = Callable[[Message], None]


class Refusal(Exception):
    """The CLI answered a call with an error."""


@define
class Call:
    answered: trio.Event = Factory(trio.Event)
    response: Message = Factory(dict)

    async def result(self) -> Message:
        await self.answered.wait()
        match self.response:
            case {"error": {"data": str(detail)}}:
                raise Refusal(detail)
            case {"error": {"message": message, "data": dict(data)}} if data:
                raise Refusal(f"{message} {json.dumps(data, ensure_ascii=False)}")
            case {"error": {"message": message}} | {"error": message}:
                raise Refusal(str(message))
            case {"result": dict(result)}:
                return result
        return {}


class Rpc(Dialect):
    def __init__(self, provider: Provider, launch: Launch) -> None:
        super().__init__(provider, launch)
        self._ids = itertools.count(1)
        self._calls: dict[object, Call] = {}

    def send(self, method: str, /, **params: Any) -> Call:
        id = next(self._ids)
        self._calls[id] = Call()
        self.write({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        return self._calls[id]

    async def call(self, method: str, /, **params: Any) -> Message:
        return await self.send(method, **params).result()

    def hear(self, message: Message) -> None:
        match message:
            case {"method": str(method), "id": id}:
                reply = {"jsonrpc": "2.0", "id": id}
                params = message.get("params") or {}
                if not self.asked(method, params, lambda it: self.write(reply | {"result": it})):
                    self.write(reply | {"error": {"code": -32601, "message": "Method not found"}})
            case {"method": str(method), "params": dict(params)}:
                self.notified(method, params)
            case {"id": int(id)} if call := self._calls.pop(id, None):
                call.response = message
                call.answered.set()

    @abstractmethod
    def notified(self, method: str, params: Message) -> None: ...

    @abstractmethod
    def asked(self, method: str, params: Message, respond: Respond) -> bool:
        """Take on a request, to be answered now or later. False if it is not understood."""
