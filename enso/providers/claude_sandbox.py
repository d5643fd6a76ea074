"""The sandbox's policy, as Claude Code's settings."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from enso.core.errors import EnsoError
from enso.core.folders import is_inside
from enso.core.loose_json import as_list, as_record
from enso.providers.launch import Launch
from enso.providers.session_files import read_json
from enso.sandbox import machine
from enso.sandbox.box import Sandbox
from enso.sandbox.policy import Policy

Settings = dict[str, Any]

# Its sandbox holds only commands. So every call of its other tools is brought to Enso, which lets
# through what the policy opens. A rule to ask wins over any rule, skill or mode that would allow.
_ASKED = ("Bash", "Monitor", "Read", "Glob", "Grep", "Edit", "Write", "WebFetch", "WebSearch")
_NOT_FILES = ("/proc", "/dev")
_IN_ITS_FOLDER = (
    *(".cc-writes", "agents", "commands", "hooks", "launch.json", "loop.md", "output-styles"),
    *("routines", "scheduled_tasks.json", "settings.json", "settings.local.json", "skills"),
    "workflows",
)
# What it mounts over in a working directory while a command runs, and so has to make.
LITTER = (
    *(".bashrc", ".bash_profile", ".zshrc", ".zprofile", ".profile", ".gitconfig", ".gitmodules"),
    *(".ripgreprc", ".mcp.json", ".vscode", ".idea"),
    *(f".claude/{name}" for name in _IN_ITS_FOLDER),
)


def settings_for(launch: Launch, owners: Settings) -> Settings:
    """The value for `--settings`. `owners` is what their own such flag says, which ours follows."""
    ours: Settings = {
        # Each of these would run a program outside the sandbox, and an agent can write a skill.
        "disableAllHooks": True,
        "disableSkillShellExecution": True,
        "permissions": {"ask": list(_ASKED)},
        "sandbox": {"enabled": False},
    }
    if launch.sandbox is not None:
        _refuse_holes(launch, owners)
        ours["sandbox"] = _sandbox(launch.sandbox)
    return _merged(owners, ours)


def _sandbox(sandbox: Sandbox) -> Settings:
    policy = sandbox.policy
    hidden = [*_all_but(Path("/"), policy), *policy.with_access("hidden")]
    # It recites these lists to the model, so they leave out what can be read anyway.
    by_default = Policy({Path("/"): "read", **policy.paths, **dict.fromkeys(hidden, "hidden")})
    opened = (path for path, access in policy.paths.items() if access != "hidden")
    readable = [path for path in opened if by_default.access_around(path) == "hidden"]
    return {
        "enabled": True,
        "failIfUnavailable": True,
        "autoAllowBashIfSandboxed": True,
        "allowUnsandboxedCommands": True,  # Each such call is asked about.
        "enableWeakerNestedSandbox": False,
        "filesystem": {
            "disabled": False,
            "denyRead": list(map(str, hidden)),
            "allowRead": list(map(str, readable)),
            "allowWrite": list(map(str, policy.with_access("write"))),
            "denyWrite": list(map(str, policy.protected)),
        },
        "network": {
            # Linux cannot tell sockets apart, but only those among the open files can be reached.
            "allowAllUnixSockets": not machine.IS_MAC,
            "allowUnixSockets": [str(sandbox.scratch)],
            "allowLocalBinding": False,
        },
        "credentials": {
            "envVars": [{"name": name, "mode": "deny"} for name in sorted(sandbox.private_names)]
        },
    }


def _all_but(folder: Path, policy: Policy) -> Iterator[Path]:
    """The folders that are no part of the system. It reads whatever is not denied to it."""
    for path in sorted(folder.iterdir()):
        if str(path) in _NOT_FILES or path.is_symlink() or not os.path.isdir(path):
            continue
        if path not in policy.paths:
            yield path


def _merged(base: Settings, over: Settings) -> Settings:
    merged = base | over
    for key in base.keys() & over.keys():
        if isinstance(base[key], dict) and isinstance(over[key], dict):
            merged[key] = _merged(base[key], over[key])
        elif isinstance(base[key], list) and isinstance(over[key], list):
            merged[key] = base[key] + over[key]
    return merged


def take_owners_flag(args: list[str], cwd: Path) -> tuple[list[str], Settings]:
    """The flags without `--settings`, and what that said. Of two, Claude Code heeds only one."""
    rest = []
    settings: object = {}
    words = iter(args)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag != "--settings":
            rest.append(word)
            continue
        value = value if equals else next(words, "")
        try:
            text = value if value.lstrip().startswith("{") else (cwd / value).read_text("utf-8")
            settings = json.loads(text)
        except (OSError, ValueError) as error:
            raise EnsoError(f"The --settings of Claude Code cannot be read ({error}).") from None
    return rest, as_record(settings)


def _stated(launch: Launch, owners: Settings) -> Iterator[tuple[str, Settings]]:
    """What each source of its settings says. Their lists are added to ours, for good."""
    yield "its --settings flag", owners
    files = [launch.cli_folder("CLAUDE_CONFIG_DIR", ".claude") / "settings.json"]
    files += (launch.cwd / ".claude" / name for name in ("settings.json", "settings.local.json"))
    for path in files:
        yield str(path), as_record(read_json(path))


def _refuse_holes(launch: Launch, owners: Settings) -> None:
    private = [machine.user_home(launch.env) / ".ssh", launch.home / "secrets"]
    for source, settings in _stated(launch, owners):
        for key, entry in _widenings(settings):
            path = launch.cwd / os.path.expanduser(entry.rstrip("*"))
            if key == "sandbox.excludedCommands" or any(is_inside(x, [path]) for x in private):
                raise EnsoError(
                    f"{key} in {source} has {entry!r}, which would undo the agent's sandbox.",
                    hint="Remove it, and give the agent what it needs with: enso grant add",
                )


def _widenings(settings: Settings) -> Iterator[tuple[str, str]]:
    for key in (
        "sandbox.excludedCommands",
        "sandbox.filesystem.allowRead",
        "sandbox.filesystem.allowWrite",
        "permissions.additionalDirectories",
    ):
        value: Any = settings
        for name in key.split("."):
            value = as_record(value).get(name)
        yield from ((key, str(entry)) for entry in as_list(value))
