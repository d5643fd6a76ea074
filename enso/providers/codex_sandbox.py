"""The sandbox's policy, as Codex's permission profiles."""

from collections.abc import Iterator

from enso.core.errors import EnsoError
from enso.providers.launch import Launch
from enso.sandbox import machine
from enso.sandbox.box import Sandbox
from enso.sandbox.policy import ANY_HOST, Policy

WORK = "enso"
PLAN = "enso-plan"
MODE_FLAGS = ("-s", "--sandbox")
_ACCESS = {"read": "read", "write": "write", "hidden": "deny"}
_OVERRIDDEN = ("--full-auto", "--approve-for-me")
_OWN_KEYS = ("permissions", "default_permissions", "features.network_proxy", "approvals_reviewer")


def settings_for(launch: Launch, sandbox: Sandbox) -> dict[str, object]:
    is_read_only = _mode(launch.args) == "read-only"
    return {
        "default_permissions": PLAN if is_read_only else WORK,
        f"permissions.{WORK}": _profile(sandbox, sandbox.policy),
        f"permissions.{PLAN}": _profile(sandbox, _read_only(sandbox)),
        "features.network_proxy": True,  # Without it, `enabled` opens the whole network.
        "approvals_reviewer": "user",  # Or a model could let a command out of the sandbox.
        # The snapshot would bring back the variables, from a file that is out of reach anyway.
        "features.shell_snapshot": False,
        "shell_environment_policy.exclude": sorted(sandbox.private_names),
        "shell_environment_policy.ignore_default_excludes": True,
    }


def _profile(sandbox: Sandbox, policy: Policy) -> dict[str, object]:
    files = {":minimal": "read"}
    for path, access in policy.paths.items():
        is_news = access != "hidden" or policy.access_around(path) != "hidden"
        if is_news and not path.is_symlink():  # What a link leads to is listed too.
            files[str(path)] = _ACCESS[access]
    # Unless something is denied, a command that the owner's own rules allow runs outside, unasked.
    files[str(sandbox.marker)] = "deny"
    network = {
        "enabled": True,
        "domains": dict.fromkeys(policy.hosts, "allow"),
        # This lets a host that was granted by name be a local one. On macOS it would open them all.
        "allow_local_binding": not machine.IS_MAC and ANY_HOST not in policy.hosts,
        "unix_sockets": {str(sandbox.scratch): "allow"},
        # Linux cannot tell sockets apart, but only those among the open files can be reached.
        "dangerously_allow_all_unix_sockets": not machine.IS_MAC,
    }
    return {"filesystem": files, "network": network}


def _read_only(sandbox: Sandbox) -> Policy:
    writable = (path for path in sandbox.policy.with_access("write") if path != sandbox.temporary)
    return sandbox.policy.adding(dict.fromkeys(writable, "read"))


def compatible_args(args: list[str]) -> list[str]:
    """The flags without those that would make it ignore the profile. Raises if they mean to."""
    if _mode(args) == "danger-full-access":
        raise EnsoError(
            "Codex's args have danger-full-access, which would undo the agent's sandbox.",
            hint="Remove it, or run: enso config set agent.sandbox false",
        )
    kept: list[str] = []
    for flag, value in _with_values(args):
        key = value.partition("=")[0].strip() if flag in ("-c", "--config") else ""
        turns_off_proxy = (flag, value) == ("--disable", "network_proxy")
        is_ours = key.startswith(("sandbox_", *_OWN_KEYS)) or turns_off_proxy
        if not is_ours and flag not in (*MODE_FLAGS, *_OVERRIDDEN):
            kept += filter(None, (flag, value))
    return kept


def _mode(args: list[str]) -> str:
    """The sandbox mode that these flags ask for last, if any."""
    mode = ""
    for flag, value in _with_values(args):
        key, _, setting = value.partition("=")
        if flag in MODE_FLAGS:
            mode = value
        elif flag in ("-c", "--config") and key.strip() == "sandbox_mode":
            mode = setting.strip(" \"'")
    return mode


def _with_values(args: list[str]) -> Iterator[tuple[str, str]]:
    """Each word, with its value if it is one of the flags that matter here."""
    has_value = (*MODE_FLAGS, "-c", "--config", "--disable")
    words = iter(args)
    for word in words:
        flag, equals, value = word.partition("=")
        if flag not in has_value:
            yield word, ""
        else:
            yield flag, value if equals else next(words, "")
