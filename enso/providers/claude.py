"""Claude Code."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from enso.engine.callers import RunningAgents
from enso.providers import placeholder
from enso.providers.base import EDITS_AND_ENSO, Command, Launch, Provider, SafeFlag, user_folder
from enso.providers.claude_sessions import ClaudeSessions
from enso.providers.model import ContextUsed, Event
from enso.providers.protocols.stream_json import StreamJson, read_events

_DEFAULT_ENV = {
    # Its own memory is keyed by Git root, so every workspace would share it.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    # What the model put in Claude Code's own scheduler would die with the process.
    "CLAUDE_CODE_DISABLE_CRON": "1",
    # The default of ten keeps a signed-out user waiting for three minutes.
    "CLAUDE_CODE_MAX_RETRIES": "3",
}
_BYPASS = "--dangerously-skip-permissions"
_USUAL_COMMAND_SECONDS = 120
_IN_CONTEXT = ("input", "cache_creation_input", "cache_read_input", "output")


class Claude(Provider):
    name = "claude"
    title = "Claude Code"
    sign_in = "run `claude auth login`"
    assigns_session = True
    session_travels = True
    resume_words = ("--resume",)
    compacts = True
    takes_instructions = "always"
    loads_skills_anywhere = True
    skill_precedence = ("user", "workspace", "enso")
    top_effort = "max"
    maker = "anthropic"
    metered_key = "ANTHROPIC_API_KEY"
    home_variables = ("CLAUDE_CONFIG_DIR",)
    suggested_model = "opus"
    safe_mode = (
        SafeFlag(("--permission-mode", "acceptEdits"), ("--permission-mode", _BYPASS)),
        SafeFlag(("--allowedTools=Bash(enso:*),mcp__enso",)),
    )
    safe_means = EDITS_AND_ENSO

    def command(self, launch: Launch) -> Command:
        argv = [launch.program, "-p"]
        argv += ["--output-format", "stream-json", "--verbose", *launch.session_flags]
        argv.append("--include-partial-messages")
        if launch.tools:
            server = {"command": launch.tools[0], "args": launch.tools[1:], "alwaysLoad": True}
            argv += ["--mcp-config", json.dumps({"mcpServers": {"enso": server}})]
        argv += launch.folder_flags  # These also load the workspace's skills.
        if launch.instructions:
            argv += ["--append-system-prompt-file", str(launch.instructions)]
            argv += ["--system-prompt-snapshot", "off"]  # Or a resumed session keeps its old one.
        if launch.instructions or placeholder.is_in(launch.cwd):
            # As a plugin the home lends its skills, whereas `--add-dir` would open it to edits.
            argv.append(f"--plugin-dir={launch.home}")
        argv += [*launch.model_flags("--model"), "--effort", launch.agent.effort, *launch.args]
        env = dict(_DEFAULT_ENV)
        if launch.tool_seconds > _USUAL_COMMAND_SECONDS:
            env["BASH_DEFAULT_TIMEOUT_MS"] = str(launch.tool_seconds * 1000)
        return Command(argv, launch.prompt, launch.env_defaults(env))

    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        yield from _context_events(line)
        yield from read_events(line)

    def live(self, launch: Launch) -> StreamJson:
        return StreamJson(self, launch)

    def sessions(self, launch: Launch, agents: RunningAgents) -> ClaudeSessions:
        return ClaudeSessions(self, launch, agents)

    def skill_folders(self) -> list[Path]:
        return [user_folder("CLAUDE_CONFIG_DIR", "~/.claude") / "skills"]


def _context_events(line: dict[str, Any]) -> Iterator[ContextUsed]:
    """Each request says how much it sent, and only the result says how much would fit."""
    match line:
        case {"type": "assistant", "message": {"usage": dict(counts)}}:
            tokens = sum(counts.get(f"{kind}_tokens") or 0 for kind in _IN_CONTEXT)
            if tokens and not line.get("parent_tool_use_id"):
                yield ContextUsed(tokens=tokens)
        case {"type": "result", "modelUsage": dict(models)} if models:
            # Small jobs go to a cheaper model, so the dearest is taken for the session's own.
            latest = line.get("model_usage_since_last_result") or models
            dearest = max(latest.values(), key=lambda model: model.get("costUSD") or 0)
            yield ContextUsed(window=dearest.get("contextWindow"))
