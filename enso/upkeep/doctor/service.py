"""The doctor's checks of the unit, the running service, its platforms and its updates."""

import os
from collections.abc import Iterator

from enso.config.model import Config
from enso.core.findings import Finding
from enso.engine.admission import Admission
from enso.install.managers import linger_advice, manager_for
from enso.install.model import Daemon
from enso.install.runtime import Runtime
from enso.install.units import SERVICE, own_unit, status_of
from enso.transports.base import Health


async def running(runtime: Runtime) -> list[Finding]:
    """Check that the service runs the installed code, and will go on running."""
    found = list(_unit(runtime))
    status = None
    if own_unit(manager_for(SERVICE), runtime.home):
        status = await status_of(SERVICE, runtime.home)
    if status and status.stops_at_logout:
        problem = "Enso stops when you log out, and does not start until you log in"
        found.append(Finding("error", "service", problem, linger_advice()))
    daemon = runtime.daemon()
    if daemon and daemon.mode == "serve":
        found.append(_code(runtime, daemon, has_unit=status is not None and status.active))
    elif status and status.problem:
        fix = "Put that right, then run: enso service restart"
        found.append(Finding("error", "service", status.problem.rstrip("."), fix))
    else:
        problem = "The service is not running, so no job, beat or chat platform is served"
        fix = f"Run: enso service {'start' if status else 'install'}"
        found.append(Finding("warning", "service", problem, fix))
    return found


def _unit(runtime: Runtime) -> Iterator[Finding]:
    manager = manager_for(SERVICE)
    unit = own_unit(manager, runtime.home)
    if unit and not (unit.argv and os.access(unit.argv[0], os.X_OK)):
        problem = f"{manager.path} starts a program that is gone"
        yield Finding("error", "service", problem, "Run: enso service install")
    elif unit and runtime.installed() and unit.argv[0] != runtime.command()[0]:
        problem = f"{manager.path} does not start the managed install"
        yield Finding("warning", "service", problem, "Run: enso service install")


def _code(runtime: Runtime, daemon: Daemon, *, has_unit: bool) -> Finding:
    if not runtime.outdated_service():
        return Finding("ok", "service", f"Enso {daemon.version} is running (pid {daemon.pid})")
    running = daemon.build or daemon.version
    problem = f"The service still runs Enso {running}, and {runtime.build()} is installed"
    fix = "Run: enso service restart" if has_unit else "Stop `enso serve`, and start it again."
    return Finding("error", "service", problem, fix)


def updates(runtime: Runtime, gate: Admission) -> Iterator[Finding]:
    install = runtime.installed()
    update = runtime.last_update()
    if runtime.abandoned() or not (gate.is_open or runtime.unfinished()):
        problem = "An update was interrupted, and new work may be paused"
        yield Finding("error", "updates", problem, "Run: enso update recover")
    elif update and update.state != "succeeded":
        yield Finding("warning", "updates", update.summary, "See: enso update status")
    if install and not install.launcher.exists():
        problem = f"The launcher {install.launcher} is missing"
        yield Finding("error", "updates", problem, "In Enso's clone, run: make install")


def transports(runtime: Runtime, config: Config, healths: dict[str, Health]) -> Iterator[Finding]:
    for name in config.transports.enabled():
        daemon = runtime.daemon()
        health = healths.get(name)
        if not daemon or daemon.mode != "serve":
            problem = f"{name} is configured, but nothing receives from it"
            yield Finding("warning", "transports", problem, "Run: enso service start")
        elif health and not health.receiving:
            fix = f"Check the network and transports.{name} in config.json; see: enso logs"
            yield Finding("error", "transports", f"{name} is not receiving: {health.detail}", fix)
        for binding, problem in health.warnings.items() if health else ():
            fix = f"Correct that and restart, or run: enso config unset bindings.{binding}"
            yield Finding("warning", "transports", problem, fix)
        if not any(key.startswith(f"{name}:") for key in config.bindings):
            problem = f"No {name} chat is bound to a workspace"
            yield Finding("warning", "transports", problem, "Run: enso connect start")
