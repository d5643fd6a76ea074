"""Which environment variables a sandbox gets."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from enso.home.paths import Home
from enso.home.secrets import exported_secrets, is_sensitive
from enso.network.proxies import PROXY_VARIABLES
from enso.sandbox.machine import CERTIFICATES

OWNERS_SOCKETS = (
    *("SSH_AUTH_SOCK", "DBUS_SESSION_BUS_ADDRESS", "DOCKER_HOST", "TMUX", "GPG_AGENT_INFO"),
    *("DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY"),
)
# Where package managers keep what they download, as folders of the sandbox's own cache.
_CACHES = {
    "XDG_CACHE_HOME": ".",
    "PIP_CACHE_DIR": "pip",
    "UV_CACHE_DIR": "uv",
    "npm_config_cache": "npm",
    "PNPM_HOME": "pnpm",
    "YARN_CACHE_FOLDER": "yarn",
    "BUN_INSTALL_CACHE_DIR": "bun",
    "CARGO_HOME": "cargo",
    "GOCACHE": "go-build",
    "GOMODCACHE": "go-mod",
    "GRADLE_USER_HOME": "gradle",
}


def secret_names(home: Home) -> set[str]:
    """The variables of secrets/, less the proxies and certificates, which everything needs."""
    names = exported_secrets(home) - set(CERTIFICATES)
    return {name for name in names if name.lower() not in PROXY_VARIABLES}


def private_names(home: Home, environ: Mapping[str, str], granted: Iterable[str]) -> set[str]:
    """The variables that no command may see: secrets, and whatever else is named like one."""
    names = {name for name, value in environ.items() if is_sensitive(name, value)}
    names = {name for name in names if not name.startswith(("GIT_CONFIG_KEY_", "ENSO_"))}
    names |= secret_names(home) | set(OWNERS_SOCKETS)
    return (names & environ.keys()) - set(granted)


def without(environ: Mapping[str, str], names: Iterable[str]) -> dict[str, str]:
    left_out = set(names)
    return {name: value for name, value in environ.items() if name not in left_out}


def for_caches(cache: Path) -> dict[str, str]:
    return {name: str(cache / folder) for name, folder in _CACHES.items()}


def for_git(environ: Mapping[str, str], settings: Mapping[str, str]) -> dict[str, str]:
    """The variables that give Git these settings, after any that it gets in that way already."""
    given = environ.get("GIT_CONFIG_COUNT", "")
    start = int(given) if given.isdecimal() else 0
    variables = {"GIT_CONFIG_COUNT": str(start + len(settings))}
    for number, (name, value) in enumerate(settings.items(), start):
        variables[f"GIT_CONFIG_KEY_{number}"] = name
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables


def owners_excludes(environ: Mapping[str, str], settings: Mapping[str, str]) -> Path:
    """The file in which the owner lists what Git ignores everywhere."""
    usual = Path(environ.get("XDG_CONFIG_HOME") or "~/.config", "git/ignore")
    return Path(os.path.expanduser(settings.get("core.excludesfile") or usual))
