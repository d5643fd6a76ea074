"""The Agent Client Protocol, and what Grok and OpenCode each add to it."""

from abc import abstractmethod
from typing import ClassVar

from attrs import evolve

from enso.providers.base import Command, Launch, Provider, gist
from enso.providers.grok import AllowRules
from enso.providers.live.dialect import Message, Unsupported, flags, question
from enso.providers.live.rpc import Call, Refusal, Respond, Rpc
from enso.providers.model import (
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


class Acp(Rpc):
    prompt_options: ClassVar[Message] = {}
    no_such_session: ClassVar[str]  # ACP has no error for this, so each CLI has its own.

    def __init__(self, provider: Provider, launch: Launch) -> None:
        super().__init__(provider, launch)
        self._session = ""
        self._prompts: list[Call] = []  # Those of this turn that are still to be answered.
        self._chunks: list[str] = []
        self._message: object = None  # Which message the chunks belong to.
        self._tools: dict[object, str] = {}
        self._totals = Usage()

    @abstractmethod
    def permits(self, call: Message) -> bool:
        """Whether the user's flags allow this call. In ACP the CLI leaves those to its client."""

    @abstractmethod
    def spent(self, result: Message) -> Usage: ...

    async def configure(self, options: list[Message]) -> None:
        """Choose among the session's options whatever the command line could not."""

    async def take(self, prompt: str) -> None:
        if not self._session:
            await self._open()
        self.audience.tell(SessionSeen(self._session))
        self._chunks, self._tools = [], {}
        self._prompt(prompt)
        self.audience.underway.set()
        while self._prompts:
            result = await self._prompts[0].result()
            del self._prompts[0]
        self.audience.tell(Spent(self.spent(result), self._totals))
        self.audience.tell(Said("".join(self._chunks)))
        if result.get("stopReason") == "refusal" and not self._chunks:
            self.audience.tell(Failed("the model refused to answer", "other"))

    def _prompt(self, text: str) -> None:
        said = {"sessionId": self._session, "prompt": [{"type": "text", "text": text}]}
        self._prompts.append(self.send("session/prompt", **said, **self.prompt_options))

    async def _open(self) -> None:
        launch, servers = self.launch, []
        await self.call("initialize", protocolVersion=1, clientCapabilities={})
        if tools := launch.tools:
            env = [{"name": name, "value": value} for name, value in launch.tool_env.items()]
            servers.append({"name": "enso", "command": tools[0], "args": tools[1:], "env": env})
        where = {"cwd": str(launch.cwd), "mcpServers": servers}
        opened = await (self._resume(where) if launch.resume else self.call("session/new", **where))
        self._session = launch.resume or opened["sessionId"]
        await self.configure(opened.get("configOptions") or [])

    async def _resume(self, where: Message) -> Message:
        try:  # Unlike session/load, this does not replay the history.
            return await self.call("session/resume", sessionId=self.launch.resume, **where)
        except Refusal as error:
            lost = self.no_such_session in str(error)
            raise (Refusal("session not found") if lost else error) from None

    def notified(self, method: str, params: Message) -> None:
        if params.get("sessionId") != self._session:  # A subagent's session.
            return
        tell, update = self.audience.tell, params.get("update") or {}
        match update.get("sessionUpdate"), update:
            case "agent_message_chunk", {"content": {"text": str(text)}}:
                if self._message != (message := update.get("messageId")):
                    self._message, self._chunks = message, []
                self._chunks.append(text)
                tell(Working())
            case "agent_thought_chunk", _:
                tell(Working())
            case "tool_call", {"toolCallId": id, "title": str(title)}:
                self._tools[id], self._chunks = title, []  # What came before was not the answer.
                tell(ToolUsed(title, gist(update.get("rawInput"))))
            case "tool_call_update", {"toolCallId": id, "rawInput": arguments}:
                tell(ToolUsed(self._tools.get(id, "tool"), gist(arguments)))
            case "usage_update", {"cost": {"amount": amount, "currency": "USD"}} if amount:
                self._totals = Usage(cost_usd=float(amount))
            case "retry_state", {"type": "retrying", "attempt": int(attempt)}:
                tell(Retrying(diagnose(str(update.get("reason"))), attempt))

    def asked(self, method: str, params: Message, respond: Respond) -> bool:
        if method != "session/request_permission":
            return False
        options = {each.get("kind"): each.get("optionId") for each in params.get("options", ())}

        def answer(allowed: bool) -> None:
            option = options.get("allow_once" if allowed else "reject_once")
            selected = {"outcome": "selected", "optionId": option}
            respond({"outcome": selected if option else {"outcome": "cancelled"}})

        call = params.get("toolCall") or {}
        if self.permits(call):
            answer(True)
        else:
            tool = self._tools.get(call.get("toolCallId")) or call.get("kind") or "tool"
            self.audience.ask(question(tool, call.get("rawInput") or call), answer)
        return True


class GrokAcp(Acp):
    prompt_options: ClassVar[Message] = {"_meta": {"verbatim": True}}
    no_such_session = "FS_NOT_FOUND"
    _FLAGS: ClassVar[dict[str, bool]] = {
        **dict.fromkeys(("--allow", "--allowedTools", "--permission-mode"), True),
        **dict.fromkeys(("--always-approve", "--yolo", "--trust", "--verbatim"), False),
    }

    def __init__(self, provider: Provider, launch: Launch) -> None:
        super().__init__(provider, launch)
        # `grok agent` accepts the other flags too, --deny among them, and ignores them all.
        given = list(flags(launch.args, self._FLAGS))
        mode = dict(given).get("--permission-mode", "default")
        if mode not in ("default", "acceptEdits", "bypassPermissions"):
            raise Unsupported(f"--permission-mode {mode}")
        rules = [value for flag, value in given if flag.startswith("--allow")]
        self._rules = AllowRules([*rules, "Edit"] if mode == "acceptEdits" else rules)
        argv = [launch.program, "--trust", "agent", "--no-leader"]
        argv += ["-m", launch.agent.model, "--effort", launch.agent.effort]
        if mode == "bypassPermissions" or {"--always-approve", "--yolo"} & dict(given).keys():
            argv.append("--always-approve")
        self.command = evolve(provider.command(launch), argv=[*argv, "stdio"])

    def permits(self, call: Message) -> bool:
        return self._rules.allow(str(call.get("kind")), call.get("rawInput") or {})

    def spent(self, result: Message) -> Usage:
        if not (usage := result.get("_meta", {}).get("usage")):
            return Usage()
        cached, ticks = usage.get("cachedReadTokens", 0), usage.get("costUsdTicks")
        fresh = usage.get("inputTokens", 0) - cached
        return Usage(fresh, cached, usage.get("outputTokens"), ticks / 1e10 if ticks else None)

    async def steer(self, text: str) -> bool:
        try:
            await self.call("_x.ai/interject", sessionId=self._session, text=text)
        except Refusal:
            return False
        return bool(self._prompts) and not self._prompts[0].answered.is_set()


class OpenCodeAcp(Acp):
    no_such_session = '"service": "session"'
    _PASSED_ON = ("--pure", "--print-logs", "--log-level")
    _FLAGS: ClassVar[dict[str, bool]] = {
        **dict.fromkeys(("--agent", "--log-level"), True),
        **dict.fromkeys(("--auto", "--thinking", "--pure", "--print-logs"), False),
    }

    def __init__(self, provider: Provider, launch: Launch) -> None:
        super().__init__(provider, launch)
        self._given = dict(flags(launch.args, self._FLAGS))
        passed = [pair for pair in self._given.items() if pair[0] in self._PASSED_ON]
        argv = [launch.program, "acp", *(word for pair in passed for word in pair if word)]
        self.command = Command(argv, "")

    async def configure(self, options: list[Message]) -> None:
        if mode := self._given.get("--agent"):
            await self._choose("mode", mode)
        chosen = await self._choose("model", self.launch.agent.model)
        for option in chosen.get("configOptions") or options:
            values = [choice.get("value") for choice in option.get("options", ())]
            # As `opencode run` does, drop a variant that the model lacks.
            if option.get("id") == "effort" and self.launch.agent.effort in values:
                await self._choose("effort", self.launch.agent.effort)

    async def _choose(self, option: str, value: str) -> Message:
        choice = {"sessionId": self._session, "configId": option, "value": value}
        return await self.call("session/set_config_option", **choice)

    def permits(self, call: Message) -> bool:
        return "--auto" in self._given

    def spent(self, result: Message) -> Usage:
        if not (usage := result.get("usage")):
            return Usage()
        fresh = usage.get("inputTokens", 0) + usage.get("cachedWriteTokens", 0)
        written = usage.get("outputTokens", 0) + usage.get("thoughtTokens", 0)
        return Usage(fresh, usage.get("cachedReadTokens"), written)

    async def steer(self, text: str) -> bool:
        """A second prompt joins the running one, or else follows it; `take` waits for both."""
        if running := bool(self._prompts):
            self._prompt(text)
        return running
