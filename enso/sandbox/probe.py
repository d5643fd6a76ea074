"""Finding out whether a sandbox works on this machine, by trying to read a file from inside one."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from attrs import frozen

from enso.core import processes
from enso.core.errors import EnsoError
from enso.core.folders import resolved
from enso.core.text import one_line
from enso.sandbox import machine
from enso.sandbox.policy import Access, Policy
from enso.sandbox.wrapper import wrap

TURN_OFF = "enso config set agent.sandbox false"
_INSTALLERS = {
    "apt-get": "sudo apt-get install bubblewrap socat",
    "dnf": "sudo dnf install bubblewrap socat",
    "pacman": "sudo pacman -S bubblewrap socat",
    "zypper": "sudo zypper install bubblewrap socat",
    "apk": "sudo apk add bubblewrap socat",
}
_APPARMOR_SWITCH = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns")
_APPARMOR_RULE = (
    "echo 'abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }' | "
    "sudo tee /etc/apparmor.d/bwrap && sudo apparmor_parser -r /etc/apparmor.d/bwrap"
)
_TRY = 'cat "$1" "$2"; echo changed > "$1"; cat "$1"'
_proven: set[str] = set()  # The values of PATH with which it has worked. A failure is not kept.


@frozen
class Obstacle:
    cause: str
    fix: str  # One command.

    def refusal(self, what: str) -> EnsoError:
        return EnsoError(
            f"{what} needs the sandbox, which cannot work here: {self.cause}.",
            hint=f"To mend that, run: {self.fix}",
        )


async def obstacle(helpers: Iterable[str] = ()) -> Obstacle | None:
    """What keeps the sandbox from working, if anything. On Linux it also needs `helpers`."""
    if not machine.IS_MAC:
        for program in ("bwrap", *helpers):
            if not shutil.which(program):
                return Obstacle(f"{program} is not installed", _install_command())
    path = os.environ.get("PATH", "")
    if path not in _proven:
        complaint = await _try_out()
        if complaint:
            return _explained(complaint)
        _proven.add(path)
    return None


async def _try_out() -> str:
    """Returns what went wrong, or nothing if a marker was hidden and another could only be read."""
    with TemporaryDirectory(prefix="enso-probe-") as name:
        folder = resolved(name)
        shown, hidden = folder / "shown", folder / "private" / "marker"
        hidden.parent.mkdir()
        shown.write_text("shown ")
        hidden.write_text("hidden ")
        system = (path for path in machine.SYSTEM if path.exists())
        paths: dict[Path, Access] = dict.fromkeys([*system, folder], "read")
        policy = Policy(paths | {hidden.parent: "hidden"})
        argv = ["/bin/sh", "-c", _TRY, "sh", str(shown), str(hidden)]
        try:
            wrapped = wrap(argv, policy, folder, has_network=False)
            done = await processes.run(wrapped, cwd=folder, env=os.environ, timeout=30)
        except processes.CannotStart as error:
            return error.reason
    if done.stdout == "shown shown ":
        return ""
    if done.stdout:
        return "a file that should have been closed to it was not"
    return one_line(done.stderr).rstrip(".") or "it did not start"


def _explained(complaint: str) -> Obstacle:
    if _APPARMOR_SWITCH.exists() and _APPARMOR_SWITCH.read_text().strip() == "1":
        return Obstacle(f"AppArmor forbids it ({complaint})", _APPARMOR_RULE)
    return Obstacle(f"{complaint}, so agents can only run here with the whole machine", TURN_OFF)


def _install_command() -> str:
    known = (command for tool, command in _INSTALLERS.items() if shutil.which(tool))
    return next(known, _INSTALLERS["apt-get"])
