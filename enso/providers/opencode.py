"""OpenCode. Run once, it prints lines of its own; live, it speaks ACP."""

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve

from enso.core.errors import EnsoError
from enso.engine.callers import REPOSITORY, RunningAgents
from enso.providers.base import EDITS_AND_ENSO, Command, Launch, OwnFiles, Provider, user_folder
from enso.providers.calls import gist, show_arguments, web_call
from enso.providers.launch import LineReader
from enso.providers.model import (
    Event,
    Failed,
    Finished,
    Refused,
    Said,
    SessionSeen,
    Spent,
    ToolCall,
    ToolUsed,
    Usage,
    Working,
)
from enso.providers.protocols.acp import Acp
from enso.providers.protocols.base import Message, parse_flags
from enso.providers.sessions import AcpSessions
from enso.sandbox.placeholders import is_placeholder
from enso.sandbox.policy import Access

_CONFIG = "OPENCODE_CONFIG_CONTENT"
# Its question whether a command may name a path outside its folder. The command's own follows.
_LEAVING = "external_directory"
_PASSED_ON = ("--pure", "--print-logs", "--log-level")
_LIVE_FLAGS = {
    **dict.fromkeys(("--agent", "--log-level"), True),
    **dict.fromkeys(("--auto", "--thinking", "--pure", "--print-logs"), False),
}


class OpenCode(Provider):
    """Its effort is an exact variant of the model, so there is no ladder to clamp to."""

    name = "opencode"
    title = "OpenCode"
    sign_in = "run `opencode auth login`"
    session_id = re.compile(r"ses_[A-Za-z0-9]{26}")
    resume_words = ("-s",)
    compacts = True
    takes_instructions = "always"
    loads_skills_anywhere = True
    takes_any_maker = True
    home_variables = ("OPENCODE_CONFIG_DIR",)
    safe_means = EDITS_AND_ENSO
    bypass_flags = ("--auto",)
    project_settings = (".opencode", "opencode.json", "opencode.jsonc")
    variable_prefixes = ("OPENCODE_",)
    everyday_rules = ("shell:ls", "shell:pwd", "shell:git status")

    def command(self, launch: Launch) -> Command:
        self.refuse_compaction(launch)
        argv = [launch.program, "run"]
        argv += ["--format", "json"]
        argv += [*launch.model_flags("-m"), "--variant", launch.agent.effort, *launch.args]
        if launch.resume:
            argv += ["-s", launch.resume]
        config: Message = {}
        if launch.tools:
            config["mcp"] = {"enso": {"type": "local", "command": launch.tools}}
        return Command(argv, launch.prompt, _config_variable(launch, config, is_live=False))

    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        if "sessionID" in line:
            yield SessionSeen(str(line["sessionID"]))
        match line:
            case {"type": "step_start" | "reasoning"}:
                yield Working()
            case {"type": "text", "part": {"text": str(text)}}:
                yield Said(text)
            case {"type": "tool_use", "part": {"tool": str(tool), "state": dict(state)}}:
                yield _tool_event(tool, state)
            case {"type": "step_finish", "part": {"tokens": dict(tokens)} as part}:
                cache = tokens.get("cache", {})
                fresh = tokens.get("input", 0) + cache.get("write", 0)
                written = tokens.get("output", 0) + tokens.get("reasoning", 0)
                # It prices a model that it does not know at 0.
                yield Spent(Usage(fresh, cache.get("read"), written, part.get("cost") or None))
            case {"type": "error", "error": dict(error)}:
                yield _failure(error)

    def line_reader(self) -> LineReader:
        """It prints no result, so the turn is over when a step stops without having used a tool."""
        used_tool = False

        def read(line: Message) -> Iterator[Event]:
            nonlocal used_tool
            yield from self.events(line)
            match line:
                case {"type": "step_start" | "tool_use" as kind}:
                    used_tool = kind == "tool_use"
                case {"type": "step_finish", "part": {"reason": "stop"}} if not used_tool:
                    yield Finished()

        return read

    def live(self, launch: Launch) -> "OpenCodeAcp":
        return OpenCodeAcp(self, launch)

    def sessions(self, launch: Launch, agents: RunningAgents) -> AcpSessions:
        return AcpSessions(self, launch, agents)

    def own_files(self, launch: Launch, cache: Path | None) -> OwnFiles:
        data = launch.cli_folder("XDG_DATA_HOME", ".local/share") / "opencode"
        state = launch.cli_folder("XDG_STATE_HOME", ".local/state") / "opencode"
        settings = [
            launch.cli_folder("XDG_CONFIG_HOME", ".config") / "opencode",
            launch.cli_folder("OPENCODE_CONFIG_DIR", ".opencode"),
            Path(launch.env.get("OPENCODE_CONFIG", "")),
        ]
        for folder in (data, state, settings[0]):
            folder.mkdir(parents=True, exist_ok=True)
        for folder in (*settings[:2], launch.cwd / ".opencode"):
            _write_its_gitignore(folder, even_if_empty=folder.parent != launch.cwd)
        paths: dict[Path, Access] = dict.fromkeys(settings, "read")
        if cache is None:
            return OwnFiles(paths | {data: "write", state: "write", data / "bin": "read"})
        # All of its sessions are in one database, so a guest gets another, with the same sign-in.
        sign_in = cache / "opencode-data/opencode/auth.json"
        with suppress(FileExistsError):
            sign_in.parent.mkdir(parents=True, exist_ok=True)
            sign_in.symlink_to(data / "auth.json")
        moved = {"XDG_DATA_HOME": "opencode-data", "XDG_STATE_HOME": "opencode-state"}
        variables = {name: str(cache / folder) for name, folder in moved.items()}
        return OwnFiles(paths | {data / "auth.json": "write"}, variables)

    def settings_files(self) -> list[Path]:
        return list(user_folder("XDG_CONFIG_HOME", "~/.config").glob("opencode/*.json*"))

    def skill_folders(self) -> list[Path]:
        roots = (
            user_folder("XDG_CONFIG_HOME", "~/.config") / "opencode",
            Path.home() / ".opencode",
            user_folder("OPENCODE_CONFIG_DIR", "~/.opencode"),
        )
        own = [root / name for root in roots for name in ("skill", "skills")]
        return [*own, Path.home() / ".agents/skills", Path.home() / ".claude/skills"]


def _write_its_gitignore(folder: Path, *, even_if_empty: bool) -> None:
    """It puts this into each folder of settings as it starts, and stops if that is read-only."""
    with suppress(OSError):
        if even_if_empty or not is_placeholder(folder):
            with (folder / ".gitignore").open("x") as file:
                file.write("node_modules\npackage.json\npackage-lock.json\nbun.lock\n.gitignore\n")


def _tool_event(tool: str, state: Message) -> Event:
    arguments = state.get("input")
    if "rejected permission" not in str(state.get("error")):
        return ToolUsed(tool, gist(arguments))
    call = ToolCall(tool, show_arguments(arguments))
    if tool == "bash":
        return Refused(evolve(call, kind="shell", command=gist(arguments)))
    if tool in ("webfetch", "websearch"):
        return Refused(web_call(call, arguments))
    return Refused(evolve(call, kind="unruled"))


def _failure(error: Message) -> Failed:
    data = error.get("data") or {}
    status = data.get("statusCode")
    detail = f"{status or ''} {data.get('message') or error.get('name', '')}".strip()
    match error.get("name"):
        case "ProviderAuthError":
            return Failed(detail, "signed_out")
        case "ContextOverflowError":
            return Failed(detail, "unusable_session")
    return Failed(detail, status=status)


def _config_variable(launch: Launch, config: Message, *, is_live: bool) -> dict[str, str]:
    """Enso's settings for this run. A key that the user's own variable sets is left alone."""
    config = config | {
        "permission": _safe_permissions(launch, is_live=is_live),
        # The permissions above would otherwise override its plan mode's own.
        "agent": {"plan": {"permission": {"edit": "deny"}}},
        "experimental": {"mcp_timeout": launch.tool_seconds * 1000},
    }
    if launch.instructions:
        config["instructions"] = [str(launch.instructions)]
        config["skills"] = {"paths": list(map(str, launch.skill_folders))}
        variables = {}
    else:
        # It would find each of Enso's skills by two links, and name whichever came first. A request
        # whose opening differs like that is not cached.
        variables = launch.env_defaults({"OPENCODE_DISABLE_CLAUDE_CODE_SKILLS": "1"})
        owners = Path(launch.env.get("HOME", "/"), ".claude/skills")
        if variables and owners.is_dir():
            config["skills"] = {"paths": [str(owners)]}
    try:
        config = config | json.loads(launch.env.get(_CONFIG) or "{}")
    except (ValueError, TypeError):
        raise EnsoError(f"{_CONFIG} is not a JSON object.", hint="Mend or unset it.") from None
    return variables | {_CONFIG: json.dumps(config)}


def _safe_permissions(launch: Launch, *, is_live: bool) -> Message:
    """Its safe mode. Left alone it runs any command, and takes the whole home for its project."""
    # The last pattern that matches counts. A file's path is given relative to the project.
    skills = launch.home / "skills"
    project = launch.home
    edit = {"*": "ask"}
    read = {"*": "ask"}
    external = {"*": "ask"}
    if REPOSITORY in launch.env:
        project = launch.cwd
        edit = {"*": "allow", ".*": "ask", "*/.*": "ask"}
        read = {"*": "allow", "../*": "ask"}
        external[f"{skills}/*"] = "allow"
    for folder in launch.folders:
        external[f"{folder}/*"] = "allow"
        if folder != project:
            relative = os.path.relpath(folder, project)
            read[f"{relative}/*"] = "allow"
            read[f"{relative}/../*"] = "ask"  # For a repository that lies in the workspace.
            edit[f"{relative}/*"] = "allow"
            edit[f"{relative}/.*"] = "ask"
    read[f"{os.path.relpath(skills, project)}/*"] = "allow"
    edit["*opencode.json*"] = "ask"
    # Enso reads a command more strictly than a pattern can, so it is asked whenever it can be.
    if is_live:
        shell = {"*": "ask"}
    else:
        shell = {"*": "ask", "enso *": "allow"}
    web = dict.fromkeys(("webfetch", "websearch"), "ask")
    return {"bash": shell, "edit": edit, "read": read, "external_directory": external, **web}


class OpenCodeAcp(Acp):
    def __init__(self, provider: Provider, launch: Launch) -> None:
        self._flags = dict(parse_flags(launch.args, _LIVE_FLAGS))
        argv = [launch.program, "acp"]
        for flag, value in self._flags.items():
            if flag in _PASSED_ON:
                argv += filter(None, (flag, value))
        env = _config_variable(launch, {}, is_live=True)
        super().__init__(provider, launch, Command(argv, env=env))

    async def configure(self, opened: Message) -> None:
        if "--agent" in self._flags:
            await self.set_option("mode", self._flags["--agent"])
        await super().configure(opened)

    def read_call(self, fields: Message) -> ToolCall:
        call = super().read_call(fields)
        if call.kind == "shell" and fields.get("kind") == "other":
            return evolve(call, tool=_LEAVING)
        if call.tool == "websearch":
            return evolve(call, kind="web")
        return call

    def permits(self, call: ToolCall) -> bool:
        """It asks only where its permission config says to, and `--auto` answers yes."""
        return "--auto" in self._flags or call.tool == _LEAVING

    async def steer(self, text: str) -> bool:
        """A second prompt joins the running one, or else follows it; the turn waits for both."""
        if not self.unanswered_prompts:
            return False
        self.send_prompt(text)
        return True
