"""Codex's app server."""

import trio

from enso.home.version import version
from enso.providers.base import Command, Launch, Provider
from enso.providers.codex import overrides
from enso.providers.live.dialect import Message, flags, question
from enso.providers.live.rpc import Refusal, Respond, Rpc
from enso.providers.model import (
    Event,
    Failed,
    Retrying,
    Said,
    SessionSeen,
    Spent,
    ToolUsed,
    Usage,
    Working,
)
from enso.providers.trouble import diagnose

_BYPASS = ("--dangerously-bypass-approvals-and-sandbox", "--yolo")
_SANDBOX = ("-s", "--sandbox")
_PASSED_ON = ("-c", "--config", "--enable", "--disable")
_FLAGS = {
    **dict.fromkeys((*_SANDBOX, *_PASSED_ON, "--color"), True),
    **dict.fromkeys((*_BYPASS, "--skip-git-repo-check"), False),
}
_NOT_TOOLS = ("userMessage", "agentMessage", "reasoning", "plan", "contextCompaction")


class AppServer(Rpc):
    def __init__(self, provider: Provider, launch: Launch) -> None:
        super().__init__(provider, launch)
        argv = [launch.program, "app-server", *overrides(launch)]
        self._settings = {"cwd": str(launch.cwd), "model": launch.agent.model}
        if not launch.asks:  # As in `codex exec`. Otherwise Codex's own policy holds.
            self._settings["approvalPolicy"] = "never"
        for flag, value in flags(launch.args, _FLAGS):
            if flag in _PASSED_ON:
                argv += [flag, value]
            elif flag in _SANDBOX:
                self._settings.setdefault("sandbox", value)
            elif flag in _BYPASS:
                self._settings |= {"sandbox": "danger-full-access", "approvalPolicy": "never"}
        self.command = Command(argv, "")
        self._thread = self._turn = ""
        self._over = trio.Event()
        self._retries = 0
        self._changes: dict[object, list[Message]] = {}  # A request names its edits only by id.

    async def take(self, prompt: str) -> None:
        self._thread = self._thread or await self._open()
        self.audience.tell(SessionSeen(self._thread))
        self._over, self._retries, self._changes = trio.Event(), 0, {}
        started = await self.call(
            "turn/start", effort=self.launch.agent.effort, **self._say(prompt)
        )
        self._turn = started["turn"]["id"]
        self.audience.underway.set()
        await self._over.wait()

    async def steer(self, text: str) -> bool:
        try:
            await self.call("turn/steer", expectedTurnId=self._turn, **self._say(text))
        except Refusal:
            return False
        return True

    def _say(self, text: str) -> Message:
        return {"threadId": self._thread, "input": [{"type": "text", "text": text}]}

    async def _open(self) -> str:
        await self.call("initialize", clientInfo={"name": "enso", "version": version()})
        self.write({"jsonrpc": "2.0", "method": "initialized"})
        if thread := self.launch.resume:
            again = {"threadId": thread, "excludeTurns": True}
            opened = await self.call("thread/resume", **again, **self._settings)
        else:
            opened = await self.call("thread/start", **self._settings)
        return str(opened["thread"]["id"])

    def notified(self, method: str, params: Message) -> None:
        if params.get("threadId") != self._thread:  # A subagent's thread.
            return
        if method == "turn/completed":
            self._over.set()
        if event := self._event(method, params):
            self.audience.tell(event)

    def _event(self, method: str, params: Message) -> Event | None:
        match method, params:
            case "item/completed", {"item": {"type": "agentMessage", "text": str(text)}}:
                return Said(text)
            case "item/started", {"item": {"type": "reasoning" | "agentMessage"}}:
                return Working()
            case "item/started", {"item": {"type": "commandExecution", "command": str(command)}}:
                return ToolUsed("shell", command)
            case "item/started", {"item": {"type": str(kind)} as item} if kind not in _NOT_TOOLS:
                self._changes[item.get("id")] = item.get("changes") or []
                return ToolUsed(item.get("tool") or kind)
            case "thread/tokenUsage/updated", {"tokenUsage": {"total": dict(total)}}:
                cached = total.get("cachedInputTokens", 0)
                fresh = total.get("inputTokens", 0) - cached
                return Spent(totals=Usage(fresh, cached, total.get("outputTokens")))
            case "error", {"willRetry": True, "error": error}:
                self._retries += 1
                return Retrying(diagnose(str(error)), self._retries)
            case "turn/completed", {"turn": {"status": "failed" | "interrupted" as status} as turn}:
                return Failed((turn.get("error") or {}).get("message") or f"the turn was {status}")
        return None

    def asked(self, method: str, params: Message, respond: Respond) -> bool:
        def shown(*names: str) -> Message:
            return {name: params.get(name) for name in (*names, "reason")}

        yes: Message = {"decision": "accept"}
        no: Message = {"decision": "decline"}
        match method:
            case "item/commandExecution/requestApproval":
                extra = ("networkApprovalContext", "additionalPermissions")
                asking = question("shell", shown("command", "cwd", *extra))
            case "item/fileChange/requestApproval":
                changes = self._changes.get(params.get("itemId"), ())
                edits = {f"{each['path']} {each['kind']}": f"\n{each['diff']}" for each in changes}
                asking = question("edit", edits | shown("grantRoot"))
            case "item/permissions/requestApproval":
                asking = question("more permissions", shown("permissions"))
                yes, no = {"permissions": params.get("permissions")}, {"permissions": {}}
            case "mcpServer/elicitation/request":
                arguments = (params.get("_meta") or {}).get("tool_params")
                server = str(params.get("serverName"))
                asking = question(server, shown("message") | {"input": arguments})
                yes, no = {"action": "accept", "content": {}}, {"action": "decline"}
            case _:
                return False
        self.audience.ask(asking, lambda allowed: respond(yes if allowed else no))
        return True
