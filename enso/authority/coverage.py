"""Whether rules cover a call, and the narrowest that would."""

import ipaddress
import socket
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Literal

from enso.authority.commands import missing_for_shell
from enso.authority.outside import missing_for_outside
from enso.authority.rules import HOST, Rule, Surroundings
from enso.core.folders import is_inside
from enso.providers.model import ToolCall
from enso.sandbox.policy import ANY_HOST


def missing_rules(call: ToolCall, rules: Sequence[Rule], where: Surroundings) -> list[Rule] | None:
    """The narrowest rules to add for the call to be covered: none if it is covered already.

    None means that no rule can cover it, so that it is asked about each time. This may look up a
    host or run Git, and blocks.
    """
    match call.kind:
        case "shell":
            return missing_for_shell(call, rules, where)
        case "outside":
            return missing_for_outside(call, rules, where)
        case "read" | "write" if call.paths:
            return _missing_for_paths(call.kind, call.paths, rules, where)
        case "host" | "web" if call.host:
            return _missing_for_host(call, rules)
        case "web":
            return _unless_held(Rule("web"), rules)
        case "other":
            server, dot, _ = call.tool.partition(".")
            if dot and Rule("tool", f"{server}.*") in rules:
                return []
            return _unless_held(Rule("tool", call.tool), rules)
    return None


def _unless_held(rule: Rule, rules: Sequence[Rule]) -> list[Rule]:
    return [] if rule in rules else [rule]


def _missing_for_host(call: ToolCall, rules: Sequence[Rule]) -> list[Rule] | None:
    host = call.host.rstrip(".")
    names = [rule.value for rule in rules if rule.kind == "host" and rule.value != ANY_HOST]
    if any(fnmatchcase(host, name) for name in names):
        return []
    has_all = Rule("host", ANY_HOST) in rules or (call.kind == "web" and Rule("web") in rules)
    if has_all and _is_public(host):
        return []
    if "*" in host or not HOST.fullmatch(host):
        return None
    return [Rule("host", host)]


def _is_public(host: str) -> bool:
    """Whether it leads neither to this machine nor to the local network."""
    try:
        found = socket.getaddrinfo(host, None)
    except (OSError, UnicodeError):  # Behind a proxy only that can look names up.
        return "." in host and not host.endswith((".local", ".localhost", ".internal", ".lan"))
    return all(ipaddress.ip_address(str(each[4][0]).partition("%")[0]).is_global for each in found)


def _missing_for_paths(
    kind: Literal["read", "write"], paths: Iterable[str], rules: Sequence[Rule], where: Surroundings
) -> list[Rule] | None:
    roots = [where.granted(rule) for rule in rules if rule.kind in (kind, "write")]
    missing = []
    for path in map(where.path, paths):
        # Only a rule that names a part of Enso's home opens that, and no rule for what holds it.
        is_ensos = is_inside(path, [where.home]) or is_inside(where.home, [path])
        if is_inside(
            path, [x for x in roots if x and (not is_ensos or is_inside(x, [where.home]))]
        ):
            continue
        # One tap must not hand over Enso's own settings and secrets for good.
        if is_ensos and not is_inside(path, [where.home / "workspaces"]):
            return None
        missing.append(Rule(kind, str(path)))
    return missing
