"""JSON-RPC, which both ACP and the app server protocol are built on."""

import itertools
import json
from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import trio
from attrs import Factory, define

from enso.core.loose_json import as_record
from enso.providers.launch import Cli, Launch
from enso.providers.model import Decision, Failed, Mode
from enso.providers.protocols.base import Message, Protocol, from_enso

METHOD_NOT_FOUND = -32601
Respond = Callable[[Message], None]


class RpcError(Exception):
    """The CLI answered a call with an error."""

    def __init__(self, error: object) -> None:
        self.code = as_record(error).get("code")
        match error:
            case {"data": str(detail)}:
                super().__init__(detail)
            case {"message": message, "data": dict(data)} if data:
                super().__init__(f"{message} {json.dumps(data, ensure_ascii=False)}")
            case {"message": message} | message:
                super().__init__(str(message))


@define
class PendingCall:
    answered: trio.Event = Factory(trio.Event)
    response: Message = Factory(dict)

    async def result(self) -> Message:
        await self.answered.wait()
        if self.response.get("error") is not None:
            raise RpcError(self.response["error"])
        return as_record(self.response.get("result"))


class Rpc(Protocol):
    def __init__(self, provider: Cli, launch: Launch) -> None:
        super().__init__(provider, launch)
        self._ids = itertools.count(1)
        self._calls: dict[object, PendingCall] = {}
        self._untold: list[str] = []
        self._has_told_of_silence = False

    @abstractmethod
    async def enter(self, mode: Mode) -> bool:
        """Put the agent into this mode for the next prompt. False if it has no plan mode."""

    @abstractmethod
    async def prompt(self, text: str) -> None:
        """Send one prompt, and return when the agent has answered it."""

    @abstractmethod
    def notified(self, method: str, params: Message) -> None: ...

    @abstractmethod
    def asked(self, id: object, method: str, params: Message, respond: Respond) -> bool:
        """Take on a request, to be answered now or later. False if it is not understood."""

    def failure_of(self, error: RpcError) -> Failed:
        return Failed(str(error))

    async def take_turn(self, prompt: str, mode: Mode | None = None) -> None:
        self._untold = []
        self._has_told_of_silence = False
        try:
            if mode and not await self.enter(mode) and mode == "plan":
                self.fail_to_plan()
                return
            await self.prompt(prompt)
            while self._untold:
                untold = "\n".join(dict.fromkeys(self._untold))
                self._untold = []
                await self.prompt(from_enso(untold))
        except RpcError as error:
            self.listener.tell(self.failure_of(error))

    def pass_on_reason(self, decision: Decision) -> None:
        """A rejection carries no reason here, so one that matters follows as a prompt.

        That is done once a turn, or an agent that kept trying would be prompted for ever.
        """
        if decision.unanswered and (self._untold or not self._has_told_of_silence):
            self._has_told_of_silence = True
            self.follow_up(decision.reason)

    def follow_up(self, text: str) -> None:
        """Have this sent as a prompt of its own once the agent has stopped."""
        self._untold.append(text)

    def send(self, method: str, /, **params: Any) -> PendingCall:
        id = next(self._ids)
        self._calls[id] = PendingCall()
        self.write({"jsonrpc": "2.0", "id": id, "method": method, "params": params})
        return self._calls[id]

    def notify(self, method: str, /, **params: Any) -> None:
        """Send a message that gets no answer."""
        notification: Message = {"jsonrpc": "2.0", "method": method}
        if params:
            notification["params"] = params
        self.write(notification)

    async def call(self, method: str, /, **params: Any) -> Message:
        return await self.send(method, **params).result()

    def hear(self, message: Message) -> None:
        match message:
            case {"method": str(method), "id": id}:
                self._answer(id, method, message.get("params") or {})
            case {"method": str(method), "params": dict(params)}:
                self.notified(method, params)
            case {"id": int(id)} if id in self._calls:
                call = self._calls.pop(id)
                call.response = message
                call.answered.set()

    def _answer(self, id: object, method: str, params: Message) -> None:
        def respond(result: Message) -> None:
            self.write({"jsonrpc": "2.0", "id": id, "result": result})

        understood = False
        try:
            understood = self.asked(id, method, params, respond)
        finally:
            # Also when it was misshapen: a request without an answer would hang the turn.
            if not understood:
                error = {"code": METHOD_NOT_FOUND, "message": "Method not found"}
                self.write({"jsonrpc": "2.0", "id": id, "error": error})
