"""Grok, whose output follows Claude Code's shapes."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from enso.providers.base import Command, Launch
from enso.providers.claude import Claude, block_event
from enso.providers.model import Event


class Grok(Claude):
    name = "grok"
    title = "Grok"
    sign_in = "grok login"
    suggested_model = "grok-4.6"
    safe_args = ("--permission-mode", "acceptEdits", "--allow", "Bash(enso*)")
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
        return Command([*argv, *launch.args, "--prompt-file", "/dev/stdin"], launch.prompt)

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
