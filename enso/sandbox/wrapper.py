"""Enso's own sandbox: bubblewrap on Linux, and Seatbelt on macOS. Both get the same policy."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from enso.core import lineage
from enso.core.folders import resolved
from enso.sandbox.machine import IS_MAC
from enso.sandbox.placeholders import is_placeholder
from enso.sandbox.policy import Policy

# A root that stays root keeps its capabilities in the sandbox, and could undo the mounts.
_NOBODY_SPECIAL = ("--uid", "1000", "--gid", "1000")
_SEATBELT_START = """\
(version 1)
(allow default)
(deny file-read-data file-read-xattr file-write*)
(allow file-read-data (literal "/"))
(allow file-read* file-write* (subpath "/dev"))
(deny appleevent-send lsopen job-creation)
(deny signal process-info*)
(allow signal process-info* (target same-sandbox))
(deny mach-lookup (global-name "com.apple.pasteboard.1")
                  (global-name "com.apple.coreservices.launchservicesd"))
(deny network-outbound (remote unix-socket))"""
_SEATBELT_ONLINE = '(allow network-outbound (literal "/private/var/run/mDNSResponder"))'
_SEATBELT_OFFLINE = """\
(deny network-outbound (remote ip))
(deny mach-lookup (global-name "com.apple.SecurityServer"))"""
_SEATBELT_RULES = {
    "hidden": "(deny file-read-data file-read-xattr file-write* {where})",
    "read": "(allow file-read-data file-read-xattr {where})\n(deny file-write* {where})",
    "write": "(allow file-read-data file-read-xattr file-write* {where})",
}


def wrap(argv: Sequence[str], policy: Policy, cwd: Path, *, has_network: bool) -> list[str]:
    """The command that runs `argv` with only what the policy opens."""
    if IS_MAC:
        return ["/usr/bin/sandbox-exec", "-p", seatbelt_profile(policy, has_network), *argv]
    return ["bwrap", *_bubblewrap_options(policy, has_network), "--chdir", str(cwd), "--", *argv]


def is_sandbox_below(pid: int) -> bool:
    """Whether this process, or one that descends from it, is bubblewrap. This blocks."""
    try:
        process = psutil.Process(pid)
        family = [process, *process.children(recursive=True)]
    except lineage.UNSEEN:
        return False
    for each in family:
        with suppress(*lineage.UNSEEN):
            if "--unshare-pid" in each.cmdline() or each.name() == "bwrap":
                return True
    return False


def _bubblewrap_options(policy: Policy, has_network: bool) -> list[str]:
    options = ["--unshare-all", "--unshare-user", "--cap-drop", "ALL"]
    if os.geteuid() == 0:
        options += _NOBODY_SPECIAL
    if has_network:
        options.append("--share-net")
    options += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    protected = policy.protected
    for path, access in policy.outermost_first():
        is_missing = path in protected and is_placeholder(path)
        if access == "write":
            options += ["--bind-try", str(path), str(path)]
        elif access == "read" and is_missing and path.is_dir():
            # Some CLIs put up with a folder that they may not write, but not with a read-only one.
            options += ["--perms", "0555", "--tmpfs", str(path)]
        elif access == "read":
            options += ["--ro-bind-try", str(path), str(path)]
        elif policy.access_around(path) == "hidden":
            options += ["--dir", str(path)] if path.is_dir() else []
        elif path.is_dir():
            options += ["--tmpfs", str(path)]
        elif path.exists():
            options += ["--ro-bind", os.devnull, str(path)]
    # Or a write elsewhere would seem to work, and be lost.
    return [*options, "--remount-ro", "/"]


def seatbelt_profile(policy: Policy, has_network: bool) -> str:
    """In a profile the last rule that matches counts. Seatbelt sees paths with links followed."""
    rules = [_SEATBELT_START, _SEATBELT_ONLINE if has_network else _SEATBELT_OFFLINE]
    for path, access in policy.outermost_first():
        where = f"(subpath {json.dumps(str(resolved(path)), ensure_ascii=False)})"
        rules.append(_SEATBELT_RULES[access].format(where=where))
        if access != "hidden":  # As on Linux, a socket can be reached if its file can.
            rules.append(f"(allow network-outbound (remote unix-socket {where}))")
    return "\n".join(rules)
