"""Grok, whose output follows Claude Code's shapes."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from attrs import evolve, frozen

from enso.providers.base import Command, Launch
from enso.providers.claude import Claude, block_event
from enso.providers.model import Event, Spent, Usage

# By default it retries an outage in silence for over seven minutes, and then starts over.
_DEFAULT_ENV = {"GROK_MAX_RETRIES": "3", "GROK_TURN_TRANSIENT_RETRY": "0"}
# One command and its arguments: nothing that a shell would expand, redirect or chain.
_SIMPLE = re.compile(r"""(?:[\w @%+=:,./-]|'[^']*'|"[^"$`\\]*")*""")


class Grok(Claude):
    name = "grok"
    title = "Grok"
    sign_in = "grok login"
    session_travels = False
    suggested_model = "grok-4.6"
    safe_args = (
        "--permission-mode",
        "acceptEdits",
        "--allow",
        "Bash(enso*)",
        "--allow",
        "MCPTool(enso__*)",
    )
    safe_means = (
        "it may edit files, also outside the workspace, and run enso commands; "
        "other commands need approval"
    )

    def command(self, launch: Launch) -> Command:
        argv = [launch.program]
        if launch.structured:
            # Without partial messages a tool call shows only once it has ended.
            argv += ["--output-format", "streaming-messages-json", "--include-partial-messages"]
            argv += launch.session_flags
        argv += ["-m", launch.agent.model, "--effort", launch.agent.effort]
        # Untrusted, it silently loads no instructions; not verbatim, it abridges a long prompt.
        argv += [flag for flag in ("--trust", "--verbatim") if flag not in launch.args]
        argv += [*launch.args, "--prompt-file", "/dev/stdin"]
        return Command(argv, launch.prompt, launch.env_defaults(_DEFAULT_ENV))

    def priced(self, step: Usage, cost: float | None) -> Spent:
        """Unlike Claude Code's, its cost is this run's alone, and 0 when it is not known."""
        return Spent(evolve(step, cost_usd=cost or None))

    def events(self, line: dict[str, Any]) -> Iterator[Event]:
        match line:
            case {"type": "stream_event", "event": {"content_block": block}}:
                yield block_event(block)
            case _:
                yield from super().events(line)

    def can_resume(self, launch: Launch) -> bool:
        # Asked for a session it lacks, it starts a remote restore and a sign-in. With no folder
        # for this directory we cannot tell, and its refusal is recognised instead.
        root = launch.env.get("GROK_HOME") or Path(launch.env.get("HOME", "/"), ".grok")
        folders = [d for d in Path(root).glob("sessions/*") if unquote(d.name) == str(launch.cwd)]
        return not folders or any((folder / str(launch.resume)).exists() for folder in folders)


@frozen
class AllowRules:
    """The user's `--allow` rules, which `grok agent` does not apply itself.

    This allows no more than Grok would. Whatever is in doubt is left for a person.
    """

    rules: list[str]

    def allow(self, kind: str, arguments: dict[str, Any]) -> bool:
        return any(_matches(rule, kind, arguments) for rule in self.rules)


def _matches(rule: str, kind: str, arguments: dict[str, Any]) -> bool:
    tool, _, pattern = rule.removesuffix(")").partition("(")
    match tool, kind, arguments:
        case ("*", _, _) | ("Edit" | "Write", "edit", _) | ("Bash", "execute", _) if not pattern:
            return True
        case "Bash", "execute", {"command": str(command)} if _SIMPLE.fullmatch(command):
            prefix = pattern.removesuffix(":*")
            return command.startswith(prefix) or fnmatchcase(command, prefix)
        case "MCPTool", _, {"variant": "UseTool", "tool_name": str(name)}:
            return fnmatchcase(name, pattern or "*")
    return False
