"""Installing and controlling the user units of the service and of the viewer."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Literal

import psutil
import trio
from attrs import evolve, frozen

from enso.config.file import config_text
from enso.core.errors import EnsoError
from enso.core.polling import poll_until
from enso.home.paths import Home
from enso.home.secrets import read_secrets
from enso.install.detached import is_inside_service, send_helper
from enso.install.managers import Manager, Standing, linger_advice, manager_for
from enso.install.runtime import Runtime
from enso.install.unitfiles import Unit
from enso.network.proxies import PROXY_VARIABLES
from enso.operations import ROUTINE, Env, needs_consent, operation
from enso.providers.catalog import PROVIDERS

SERVICE, VIEWER = "enso", "enso-web"
READY_SECONDS = 120
Name = Literal["enso", "enso-web"]

_ARGUMENTS = {SERVICE: ["serve"], VIEWER: ["web", "start", "--foreground"]}
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
# Where things are, never a credential: a unit file is not private.
_CARRIED = (
    "LANG",
    "LC_ALL",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    *(variable for provider in PROVIDERS for variable in provider.home_variables),
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_CACHE_HOME",
)
# How the variables end by which agent CLIs are signed in, or pointed at their model.
_SIGN_IN_ENDINGS = ("_API_KEY", "_AUTH_TOKEN", "_OAUTH_TOKEN", "_BASE_URL")


@frozen
class UnitName:
    unit: Name = "enso"


@frozen
class InstallUnit:
    unit: Name = "enso"
    arguments: list[str] | None = None
    start: bool = True
    force: bool = False  # Take the unit over from another home.
    linger: bool = False  # Also keep it running after logout.


@frozen
class UnitStatus:
    ok: bool
    unit: str
    manager: str
    path: Path
    installed: bool
    active: bool
    pid: int | None
    search_path: str | None
    notes: list[str]
    problem: str | None  # That it keeps failing, or that its manager cannot be asked.
    stops_at_logout: bool


@operation("upkeep.units.install", effect=needs_consent("Install the service"), needs_db=False)
async def install(request: InstallUnit, env: Env) -> UnitStatus:
    manager = manager_for(request.unit)
    require_config(env)
    if not request.force:
        own_unit(manager, env.home, strict=True)
    argv = [*Runtime(env.home).command(), *(request.arguments or _ARGUMENTS[request.unit])]
    carried = {name: os.environ[name] for name in _CARRIED if os.environ.get(name)}
    environment = {"ENSO_HOME": str(env.home.root), "PATH": _search_path(env.home), **carried}
    manager.write(Unit(request.unit, argv, environment))
    if request.linger:
        with suppress(EnsoError):  # The notes then name the command that needs sudo.
            await manager.outlast_logout()
    try:
        await manager.enable()
    except EnsoError as error:
        hint = linger_advice() if await manager.stops_at_logout() else error.hint
        raise EnsoError(f"Wrote {manager.path}, but {error.message}", hint=hint) from None
    notes = []
    if request.unit == SERVICE:
        notes += _left_in_the_shell(env.home)
    if request.start and (rival := await _rival(manager, env.home)):
        notes.append(f"{rival} Stop that one, then run: enso service start")
    elif request.start:
        notes += await _carry_out("restart", manager, env)
    return await _describe(manager, env.home, notes)


def _left_in_the_shell(home: Home) -> list[str]:
    """Warn of the variables that let an agent work in this shell, and that a unit does not get."""
    saved = {name.lower() for name in read_secrets(home)[0]}
    names = []
    for name, value in sorted(os.environ.items()):
        is_needed = name.endswith(_SIGN_IN_ENDINGS) or name.lower() in PROXY_VARIABLES
        if value and is_needed and name.lower() not in saved:
            names.append(name)
    if not names:
        return []
    return [
        f"The service does not get this shell's {', '.join(names)}. Put any that your agent needs "
        f"in {home.secrets / 'agent.env'} as NAME=value, then run: enso service restart"
    ]


@operation("upkeep.units.uninstall", effect=needs_consent("Uninstall the service"), needs_db=False)
async def uninstall(request: UnitName, env: Env) -> UnitStatus:
    manager = manager_for(request.unit)
    notes = await remove(manager, env) if own_unit(manager, env.home, strict=True) else []
    return await _describe(manager, env.home, notes)


async def remove(manager: Manager, env: Env) -> list[str]:
    """Stop and delete a unit. Without a manager to stop it, it is deleted only if nothing runs."""
    try:
        return await _carry_out("remove", manager, env)
    except EnsoError as error:
        pid = _stated_pid(manager, env.home)
        if pid:
            raise EnsoError(
                f"{manager.name} is still running (pid {pid}), so its unit was kept. "
                f"{error.message}",
                hint="Stop it, or log in as this user, and try again.",
            ) from None
        manager.delete()
        return [f"Deleted {manager.path}, but {error.message}"]


@operation("upkeep.units.start", effect=needs_consent("Start the service"), needs_db=False)
async def start(request: UnitName, env: Env) -> UnitStatus:
    return await _control("start", request, env)


@operation("upkeep.units.stop", effect=needs_consent("Stop the service"), needs_db=False)
async def stop(request: UnitName, env: Env) -> UnitStatus:
    return await _control("stop", request, env)


@operation("upkeep.units.restart", effect=needs_consent("Restart the service"), needs_db=False)
async def restart(request: UnitName, env: Env) -> UnitStatus:
    return await _control("restart", request, env)


@operation("upkeep.units.status", effect=ROUTINE, needs_db=False, watches=True)
async def status(request: UnitName, env: Env) -> UnitStatus:
    return await status_of(request.unit, env.home)


async def status_of(name: str, home: Home) -> UnitStatus:
    manager = manager_for(name)
    rival = await _rival(manager, home)
    return await _describe(manager, home, [rival] if rival else [])


async def move_to_launcher(home: Home) -> list[str]:
    """Have the home's units start the managed install. Returns a note for each that may not."""
    command = Runtime(home).command()
    notes = []
    for name in (SERVICE, VIEWER):
        manager = manager_for(name)
        unit = own_unit(manager, home)
        if unit is None or unit.argv[:1] == command:
            continue
        python_words = 4 if unit.argv[1:4] == ["-I", "-m", "enso"] else 1
        manager.write(evolve(unit, argv=[*command, *unit.argv[python_words:]]))
        try:
            await manager.reload()
        except EnsoError as error:
            notes.append(f"{manager.path} now starts this install, but {error.message}")
    return notes


def own_unit(manager: Manager, home: Home, *, strict: bool = False) -> Unit | None:
    """Return the installed unit if it serves this home. With `strict`, another's is an error."""
    unit = manager.read()
    served = unit and unit.environment.get("ENSO_HOME")
    if unit is None or served == str(home.root):
        return unit
    if strict:
        raise EnsoError(
            f"{manager.path} serves another home ({served or 'unnamed'}).",
            hint="Set ENSO_HOME to that one, or take the unit over: enso service install --force",
        )
    return None


async def _control(verb: str, request: UnitName, env: Env) -> UnitStatus:
    manager = manager_for(request.unit)
    if not own_unit(manager, env.home, strict=True):
        raise EnsoError(f"There is no {manager.path}.", hint="Install it: enso service install")
    rival = await _rival(manager, env.home)
    if verb != "stop":
        require_config(env)
        if rival:
            raise EnsoError(rival, hint="Stop it where it was started.")
    notes = await _carry_out(verb, manager, env)
    return await _describe(manager, env.home, [*notes, rival] if rival else notes)


def require_config(env: Env) -> None:
    """Raise if config.json is invalid, since a service started on it would restart for ever."""
    config_text(env.home)
    env.source.current()
    if env.source.problem:
        raise env.source.problem


async def _carry_out(verb: str, manager: Manager, env: Env) -> list[str]:
    """Have the manager act, now or, if that would end the caller, once Enso is idle."""
    if (
        manager.name == SERVICE
        and verb != "start"
        and is_inside_service(env)
        and await _pid(manager)
    ):
        await send_helper(env.home, "unit", verb)
        return ["This takes effect as soon as the work now running, yours included, has ended."]
    await getattr(manager, verb)()
    if verb in ("start", "restart"):
        await _until_ready(manager, env.home)
    return []


async def _until_ready(manager: Manager, home: Home) -> None:
    """Return once the unit's process serves, or raise with the reason why it ended."""
    with trio.move_on_after(READY_SECONDS):
        while True:
            await poll_until(lambda: _stated_pid(manager, home), 2)
            pid = await _pid(manager)
            if pid is None:
                break
            if pid == _stated_pid(manager, home):
                return
            await trio.sleep(0.2)
    problem = f"{manager.name} was started, but did not become ready."
    raise EnsoError(problem, hint=await _cause(manager))


async def _cause(manager: Manager) -> str:
    """Return what the unit's process said as it failed, or else how to find that out."""
    command = " ".join(_ARGUMENTS[manager.name])
    return await manager.last_error() or f"To see why, run: enso {command}"


def _stated_pid(manager: Manager, home: Home) -> int | None:
    """Return the pid that the service or the viewer has written, which each does once it serves."""
    if manager.name == SERVICE:
        daemon = Runtime(home).daemon()
        return daemon.pid if daemon else None
    with suppress(OSError, ValueError):
        pid = int((home.root / "web.pid").read_text())
        if psutil.pid_exists(pid):
            return pid
    return None


async def _pid(manager: Manager) -> int | None:
    try:
        if manager.path.exists():
            return await manager.pid()
        return None
    except EnsoError:
        return None  # Without a manager to ask, none is running it.


async def _rival(manager: Manager, home: Home) -> str | None:
    daemon = Runtime(home).daemon() if manager.name == SERVICE else None
    with suppress(EnsoError):  # If the manager cannot be asked, whatever is tried next says so.
        if daemon and daemon.pid != await manager.pid():
            return f"Enso is running outside {manager.title} (pid {daemon.pid})."
    return None


async def _describe(manager: Manager, home: Home, notes: list[str]) -> UnitStatus:
    unit = own_unit(manager, home)
    pid = None
    problem = None
    if unit:
        try:
            standing = await manager.standing()
            pid = standing.pid
            problem = await _failure(manager, standing, home)
        except EnsoError as error:
            problem = f"{manager.title} cannot be asked about it: {error.message}"
            if stated := _stated_pid(manager, home):
                problem += f" {manager.name} itself is running (pid {stated})."
    stops_at_logout = await manager.stops_at_logout()
    if unit and stops_at_logout:
        notes = [*notes, f"It stops when you log out. {linger_advice()}"]
    return UnitStatus(
        ok=problem is None,
        unit=manager.name,
        manager=manager.title,
        path=manager.path,
        installed=unit is not None,
        active=pid is not None,
        pid=pid,
        search_path=unit.environment.get("PATH") if unit else None,
        notes=notes,
        problem=problem,
        stops_at_logout=stops_at_logout,
    )


async def _failure(manager: Manager, standing: Standing, home: Home) -> str | None:
    """Describe a restart loop, whether the unit is caught between two tries or during one."""
    is_starting = standing.pid is not None and standing.pid != _stated_pid(manager, home)
    is_standing_by = Runtime(home).unfinished() is not None
    is_trying_again = is_starting and standing.restarts > 1 and not is_standing_by
    if not (standing.is_between_tries or is_trying_again):
        return None
    said = await _cause(manager)
    return f"{manager.name} has failed, and {manager.title} keeps restarting it. {said}"


def _search_path(home: Home) -> str:
    """Return the shell's PATH for the unit, since a manager's own lacks the agent CLIs."""
    folders = os.environ.get("PATH", "").split(os.pathsep)
    # Version managers such as fnm put a link on the PATH that goes away with the shell.
    node = shutil.which("node")
    if node and (real := Path(node).resolve()).name == "node":
        folders.append(str(real.parent))
    lasting = (f for f in (*folders, *_SYSTEM_PATH) if os.path.isabs(f) and f != str(home.bin))
    return os.pathsep.join(dict.fromkeys(lasting))
