"""Claude Code."""

import json
from collections.abc import Iterator
from typing import Any, ClassVar

from enso.providers.base import Command, Launch, Provider, gist
from enso.providers.model import (
    Event,
    Failed,
    Refused,
    Retrying,
    Said,
    SessionSeen,
    Spent,
    ToolUsed,
    Trouble,
    Usage,
    Working,
)

_RETRIES: dict[str, Trouble] = {"authentication_failed": "signed_out", "rate_limit": "rate_limit"}
_DEFAULT_ENV = {
    # Its own memory is keyed by Git root, so every workspace would share it.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    # The default of ten keeps a signed-out user waiting for three minutes.
    "CLAUDE_CODE_MAX_RETRIES": "3",
}


class Claude(Provider):
    name = "claude"
    title = "Claude Code"
    sign_in = "claude auth login"
    assigns_session = True
    session_travels = True
    suggested_model = "opus"
    safe_args: ClassVar[tuple[str, ...]] = (
        "--permission-mode",
        "acceptEdits",
        "--allowedTools=Bash(enso:*),mcp__enso",
    )
    safe_means = "it may edit files in the workspace and run enso commands; the rest needs approval"

    def command(self, launch: Launch) -> Command:
        argv = [launch.program, "-p"]
        if launch.structured:
            argv += ["--output-format", "stream-json", "--verbose", *launch.session_flags]
        if launch.tools:
            server = {"command": launch.tools[0], "args": launch.tools[1:], "alwaysLoad": True}
            argv += ["--mcp-config", json.dumps({"mcpServers": {"enso": server}})]
        argv += launch.task_flags
        argv += ["--model", launch.agent.model, "--effort", launch.agent.effort, *launch.args]
        return Command(argv, launch.prompt, launch.env_defaults(_DEFAULT_ENV))

    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        match line:
            case {"type": "system", "subtype": "init", "session_id": session}:
                yield SessionSeen(str(session))
            case {"type": "system", "subtype": "api_retry", "attempt": int(attempt)}:
                yield Retrying(_RETRIES.get(str(line.get("error")), "outage"), attempt)
            case {"type": "assistant", "message": {"content": list(blocks)}}:
                yield from map(block_event, blocks)
            case {"type": "result"}:
                yield from self._result(line)

    def priced(self, step: Usage, cost: float | None) -> Spent:
        return Spent(step, Usage(cost_usd=cost))

    def _result(self, line: dict[str, Any]) -> Iterator[Event]:
        if "usage" in line:
            usage = line["usage"]
            fresh = usage.get("input_tokens", 0) + usage.get("cache_creation_input_tokens", 0)
            step = Usage(fresh, usage.get("cache_read_input_tokens"), usage.get("output_tokens"))
            yield self.priced(step, line.get("total_cost_usd"))
        for denial in line.get("permission_denials") or ():
            yield Refused(denial["tool_name"])
        if line.get("errors") == ["cancelled"]:  # Grok's word for a call that needed approval.
            yield Failed("a tool call needed approval", "denied")
        elif line.get("is_error"):
            yield Failed(line.get("result") or "; ".join(line.get("errors") or ()))
        else:
            if session := line.get("session_id"):
                yield SessionSeen(str(session))
            # A background command that ends later brings a second result.
            yield Said(line.get("result") or "", after=True)


def block_event(block: object) -> Event:
    match block:
        case {"type": "tool_use", "name": str(name), **rest}:
            return ToolUsed(name, gist(rest.get("input")))
    return Working()
