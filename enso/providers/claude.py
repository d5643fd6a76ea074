"""Claude Code."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from enso.core.folders import is_inside
from enso.engine.callers import RunningAgents
from enso.providers import claude_sandbox
from enso.providers.base import (
    WORKS_IN_SANDBOX,
    Command,
    Launch,
    Provider,
    SafeFlag,
    SignInCheck,
    user_folder,
)
from enso.providers.claude_sessions import ClaudeSessions, project_folders
from enso.providers.model import ContextUsed, Event, ToolCall
from enso.providers.protocols.stream_json import StreamJson, read_events
from enso.providers.session_files import read_json
from enso.sandbox.machine import IS_MAC
from enso.sandbox.placeholders import is_placeholder

_DEFAULT_ENV = {
    # Its own memory is keyed by Git root, so every workspace would share it.
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    # What the model put in Claude Code's own scheduler would die with the process.
    "CLAUDE_CODE_DISABLE_CRON": "1",
    # Its tool for these is the largest of all, and they are steered from its own screen.
    "CLAUDE_CODE_DISABLE_WORKFLOWS": "1",
    # The default of ten keeps a signed-out user waiting for three minutes.
    "CLAUDE_CODE_MAX_RETRIES": "3",
}
# Every request pays for these, and they serve only coding.
_WITHOUT_CODING = {
    "CLAUDE_CODE_DISABLE_BUNDLED_SKILLS": "1",
    "CLAUDE_CODE_DISABLE_EXPLORE_PLAN_AGENTS": "1",
    "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1",
}
_CODING_TOOLS = ("ReportFindings",)
# These need a process that stays, or its screen and the other sessions at a desk.
_UNUSABLE_TOOLS = ("ScheduleWakeup", "ListAgents", "Agent(statusline-setup)")
_BYPASS = "--dangerously-skip-permissions"
_USUAL_COMMAND_SECONDS = 120
_IN_CONTEXT = ("input", "cache_creation_input", "cache_read_input", "output")


class Claude(Provider):
    name = "claude"
    title = "Claude Code"
    sign_in = "run `claude auth login`"
    sign_in_check = SignInCheck(("auth", "status"), r'"loggedIn":\s*false', "--settings")
    assigns_session = True
    session_travels = True
    resume_words = ("--resume",)
    compacts = True
    takes_instructions = "always"
    loads_skills_anywhere = True
    # As a plugin's, the home's skills have names of their own.
    skill_precedence = ("user", "workspace", "enso") if IS_MAC else ("user", "workspace")
    top_effort = "max"
    maker = "anthropic"
    metered_key = "ANTHROPIC_API_KEY"
    home_variables = ("CLAUDE_CONFIG_DIR",)
    suggested_model = "opus"
    aliases = ("opus", "sonnet", "haiku")
    safe_mode = (
        SafeFlag(("--permission-mode", "acceptEdits"), ("--permission-mode", _BYPASS)),
        SafeFlag(("--allowedTools=Bash(enso:*),mcp__enso",)),
    )
    safe_means = WORKS_IN_SANDBOX
    bypass_flags = (_BYPASS, "--permission-mode bypassPermissions")
    has_own_sandbox = True
    litter = claude_sandbox.LITTER
    sandbox_helpers = ("socat",)
    asks_before_anything = True
    project_settings = (".claude", ".mcp.json")
    variable_prefixes = ("CLAUDE_", "ANTHROPIC_")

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
        # It takes even the empty `.git` of a sandbox for the top, and looks no higher for skills.
        is_cut_off = (launch.sandbox and not IS_MAC) or is_placeholder(launch.cwd / ".git")
        if launch.instructions or is_cut_off:
            # As a plugin the home lends its skills, whereas `--add-dir` would open it to edits.
            # It makes all of a plugin's folder read-only, so that is not the home itself.
            argv += ["--plugin-dir", str(launch.home / ".claude")]
        argv += [*launch.model_flags("--model"), "--effort", launch.agent.effort]
        env = dict(_DEFAULT_ENV)
        left_out = list(_UNUSABLE_TOOLS)
        if not launch.is_coding:
            env |= _WITHOUT_CODING
            left_out += _CODING_TOOLS
        argv.append(f"--disallowedTools={','.join(left_out)}")
        if launch.tool_seconds > _USUAL_COMMAND_SECONDS:
            env["BASH_DEFAULT_TIMEOUT_MS"] = str(launch.tool_seconds * 1000)
        env = launch.env_defaults(env)
        if launch.sandbox is None and not launch.lacks_sandbox:
            return Command([*argv, *launch.args], launch.prompt, env)
        args, owners = claude_sandbox.take_owners_flag(launch.args, launch.cwd)
        argv += ["--settings", json.dumps(claude_sandbox.settings_for(launch, owners))]
        # A folder's tool servers would run outside the sandbox, from files that the agent can edit.
        argv += [*_owners_servers(launch), "--strict-mcp-config"]
        # Or a command that leaves the sandbox could start in any folder that an earlier one made.
        env["CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR"] = "1"
        env["CLAUDE_CODE_DISABLE_FILE_MENTIONS"] = "1"  # It would read any `@path` in a prompt.
        if launch.sandbox:
            env["CLAUDE_CODE_TMPDIR"] = str(launch.sandbox.temporary)
        return Command([*argv, *args], launch.prompt, env)

    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        yield from _context_events(line)
        yield from read_events(line)

    def live(self, launch: Launch) -> "ClaudeStream":
        return ClaudeStream(self, launch)

    def sessions(self, launch: Launch, agents: RunningAgents) -> ClaudeSessions:
        return ClaudeSessions(self, launch, agents)

    def skill_folders(self) -> list[Path]:
        return [user_folder("CLAUDE_CONFIG_DIR", "~/.claude") / "skills"]


class ClaudeStream(StreamJson):
    def permits(self, call: ToolCall) -> bool:
        """Its drafts of plans, and the long results that it has saved, are among its own files."""
        own = [self.launch.cli_folder("CLAUDE_CONFIG_DIR", ".claude") / "plans"]
        if call.tool == "Read":
            own += (path for each in project_folders(self.launch) for path in each.glob("*/"))
        is_file_tool = call.tool in ("Read", "Write", "Edit") and call.paths
        return bool(is_file_tool) and all(is_inside(path, own) for path in call.paths)


def _owners_servers(launch: Launch) -> list[str]:
    """The flags that keep the owner's own tool servers."""
    path = Path(launch.env.get("CLAUDE_CONFIG_DIR") or launch.env.get("HOME", "/"), ".claude.json")
    match read_json(path):
        case {"mcpServers": dict(servers)} if servers:
            return ["--mcp-config", str(path)]
    return []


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
