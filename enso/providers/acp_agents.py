"""Any agent that speaks ACP, and the well-known ones that setup and the doctor can offer."""

import json
import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import evolve

from enso.core.errors import EnsoError
from enso.core.files import read_text
from enso.engine.callers import RunningAgents
from enso.providers.base import EDITS_AND_ENSO, Command, Launch, OwnFiles, Provider, SafeFlag
from enso.providers.model import Failed, ToolCall, Usage
from enso.providers.protocols.acp import Acp
from enso.providers.protocols.base import Message
from enso.providers.sessions import AcpSessions
from enso.sandbox import machine
from enso.sandbox.policy import Access

_OTHER_WORDS = {"agy": "gemini", "droid": "factory", "auggie": "augment"}
_USUAL_PARENTS = (".config", ".local/share", ".local/state", "Library/Application Support")
_EXECUTED = ("settings.json", "mcp.json", "mcp-config.json", "config.yaml", "hooks", "extensions")


class AcpAgent(Provider):
    """Config gives its name and its command line, and the protocol does the rest."""

    session_id = re.compile(r"[!-~]{1,256}")
    safe_means = EDITS_AND_ENSO
    bypass_flags = (
        *("--yolo", "--allow-all", "--allow-all-tools", "--trust-all-tools", "--force"),
        *("--approval-mode yolo", "--dangerously-skip-permissions"),
    )

    def __init__(
        self, name: str, title: str = "", command: str = "", sign_in: str = "", needs: str = ""
    ) -> None:
        self.name = name
        self.title = title or name
        self.command_line = command
        self.program, *args = command.split() or [name]
        # A well-known agent's own words for speaking ACP, unless the owner has given them.
        self.safe_mode = (SafeFlag(tuple(args), tuple(arg.partition("=")[0] for arg in args)),)
        self.sign_in = sign_in
        # Most name their folders and variables after the first word of their program.
        self._word = re.split(r"\W", Path(self.program).name)[0].removesuffix("cli")
        self._word = _OTHER_WORDS.get(self._word, self._word)
        self.project_settings = (f".{self._word}",)
        self.variable_prefixes = (f"{self._word.upper()}_",)
        self.needs = needs

    def first_settings(self) -> dict[str, Any]:
        return {"protocol": "acp", "path": self.program}

    def own_files(self, launch: Launch, cache: Path | None) -> OwnFiles:
        home = machine.user_home(launch.env)
        word = self._word
        folders = [home / f".{word}", *(home / each / word for each in _USUAL_PARENTS)]
        if not any(folder.exists() for folder in folders):
            folders[0].mkdir(mode=0o700)
        paths: dict[Path, Access] = super().own_files(launch, cache).paths
        for folder in filter(Path.exists, folders):
            paths[folder] = "write"
            paths |= {folder / name: "read" for name in _EXECUTED}
        # An interpreter's script, as in `node agent.js`, is one of its files too.
        return OwnFiles(paths | {Path(arg): "read" for arg in launch.args if os.path.isfile(arg)})

    def live(self, launch: Launch) -> Acp:
        return InstructedAcp(self, launch, Command([launch.program, *launch.args]))

    def sessions(self, launch: Launch, agents: RunningAgents) -> AcpSessions:
        return AcpSessions(self, launch, agents)


class InstructedAcp(Acp):
    """Opens a new session with the instructions that the agent would not find by itself."""

    _is_instructed = False

    def unread_folders(self) -> list[Path]:
        """On Linux a sandbox has an empty `.git`, above which an agent may not look."""
        is_cut_off = self.launch.sandbox is not None and not machine.IS_MAC
        return [self.launch.home] if is_cut_off and not self.launch.instructions else []

    def prompt_params(self, text: str) -> Message:
        params = super().prompt_params(text)
        if not self.launch.resume and not self._is_instructed:
            self._is_instructed = True
            for folder in self.unread_folders():
                with suppress(EnsoError):
                    path = folder / "AGENTS.md"
                    block = f"[Standing instructions, from {path}]\n{read_text(path)}"
                    skills = f"Each skill is a folder with a SKILL.md, in {folder / 'skills'}."
                    params["prompt"].append({"type": "text", "text": f"\n\n{block}\n{skills}"})
        return params


class Copilot(AcpAgent):
    def live(self, launch: Launch) -> Acp:
        argv = [launch.program, *launch.args, *launch.model_flags("--model"), *launch.folder_flags]
        if launch.tools:  # It silently drops the servers that `session/new` names.
            program, *args = launch.tools
            server = {"command": program, "args": args, "env": launch.tool_env, "tools": ["*"]}
            server["timeout"] = launch.tool_seconds * 1000  # type: ignore[assignment]
            argv += ["--additional-mcp-config", json.dumps({"mcpServers": {"enso": server}})]
            argv.append("--allow-tool=enso")
        return CopilotAcp(self, launch, Command(argv))


class CopilotAcp(InstructedAcp):
    """Copilot sends its own notices and errors as if the model had said them."""

    _error: str | None = None
    _counted = Usage()

    def heard_text(self, text: str) -> None:
        # The model's own words may begin like this too, but then more follows.
        if self._error is not None:
            super().heard_text(self._error)
            self._error = None
        if text.startswith("Error: "):
            self._error = text
        elif not text.startswith("Info: "):
            super().heard_text(text)

    async def prompt(self, text: str) -> None:
        self._error = None
        await super().prompt(text)
        if self._error is not None:
            self.listener.tell(Failed(self._error.removeprefix("Error: ")))

    def usage_of(self, result: Message) -> Usage:
        """Its counts run on for as long as the process lives."""
        totals = super().usage_of(result)
        usage = totals.since(self._counted)
        self._counted += usage
        return usage


class Gemini(AcpAgent):
    def live(self, launch: Launch) -> Acp:
        argv = [launch.program, *launch.args, *launch.model_flags("-m")]
        argv += [f"--include-directories={folder}" for folder in launch.extra_folders]
        # In an untrusted folder it silently drops Enso's tools.
        env = launch.env_defaults({"GEMINI_CLI_TRUST_WORKSPACE": "true"})
        return GeminiAcp(self, launch, Command(argv, env=env))


class GeminiAcp(InstructedAcp):
    def unread_folders(self) -> list[Path]:
        """It reads AGENTS.md only if its user's settings say so."""
        return [*([] if self.launch.instructions else [self.launch.home]), self.launch.cwd]

    def read_call(self, fields: Message) -> ToolCall:
        """It sends no arguments but puts them in the title, which for a shell is the command."""
        call = super().read_call(fields)
        match fields.get("_meta"):
            case {"gemini-cli": {"mcp": {"server_name": server, "tool_name": tool}}}:
                return evolve(call, tool=f"mcp_{server}_{tool}")
        if call.kind == "shell" and not call.command:
            return evolve(call, command=str(fields.get("title") or ""))
        if call.kind == "other":  # Or a grant for the tool would hold for these arguments only.
            return evolve(call, tool=call.tool.partition("(")[0])
        return call


WELL_KNOWN = (
    Copilot("copilot", "Copilot CLI", "copilot --acp", "run `copilot login`"),
    Gemini("gemini", "Gemini CLI", "gemini --acp", "run `gemini` or set GEMINI_API_KEY"),
    AcpAgent("cursor", "Cursor", "cursor-agent acp", "run `cursor-agent login`"),
    AcpAgent("qwen", "Qwen Code", "qwen --acp", "run `qwen`"),
    AcpAgent("goose", "Goose", "goose acp", "run `goose configure`"),
    AcpAgent("kimi", "Kimi", "kimi acp", "run `kimi`"),
    AcpAgent("kiro", "Kiro", "kiro-cli acp", "run `kiro-cli login`", "version 1.25 or later"),
    AcpAgent("kilo", "Kilo", "kilo acp"),
    AcpAgent("auggie", "Auggie", "auggie --acp"),
    AcpAgent("qoder", "Qoder", "qodercli --acp"),
    AcpAgent("devin", "Devin", "devin acp"),
    AcpAgent("droid", "Factory Droid", "droid exec --output-format acp"),
    AcpAgent("junie", "Junie", "junie --acp=true"),
    AcpAgent("vibe", "Mistral Vibe", "vibe-acp"),
)
_ANTIGRAVITY = AcpAgent("agy", "Antigravity", "agy acp", "run `agy`")


def acp_agent(name: str, path: str) -> AcpAgent:
    """The agent that config.json calls `name`. A well-known one is recognised by its program."""
    for known in (*WELL_KNOWN, _ANTIGRAVITY):
        if known.program == Path(path or name).name:
            return type(known)(name, known.title, known.command_line, known.sign_in, known.needs)
    return AcpAgent(name)
