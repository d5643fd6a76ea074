"""Putting a managed install in a home, over whatever Enso it has used, and taking it out again."""

import os
import shlex
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import trio
from attrs import Factory, evolve, frozen

from enso.core.errors import EnsoError
from enso.core.files import read_text, write_atomic
from enso.core.locks import locked
from enso.home.version import version
from enso.install import units
from enso.install.detached import is_inside_service
from enso.install.durable import sync_tree
from enso.install.managers import manager_for
from enso.install.model import Install, precedence
from enso.install.runtime import Runtime
from enso.operations import Env, needs_consent, operation
from enso.update import feed, release
from enso.update.operations import PATIENCE, refuse_overlap, run_update
from enso.update.staging import own_uv, stage, stated_version

# The release that stands for an Enso which was installed in another way.
EARLIER = "earlier"


@frozen
class InstallRelease:
    feed: str  # Or a clone, from which a release is built.
    bin_dir: str
    extras: list[str] = Factory(list)


@frozen
class Installed:
    ok: bool
    version: str
    launcher: Path
    notes: list[str]
    state: str | None  # That of the update, if the home's data had to be moved to the release.
    summary: str


@frozen
class Uninstall:
    bin_dir: str


@frozen
class Uninstalled:
    ok: bool
    home: Path | None
    removed: list[Path]
    notes: list[str]


@operation(
    "upkeep.updates.install",
    effect=needs_consent("Install a release of Enso"),
    needs_db=False,
    watches=True,
)
async def install(request: InstallRelease, env: Env) -> Installed:
    """Make the home run this release. One that has data gets there by an update."""
    runtime = Runtime(env.home)
    launcher = Path(request.bin_dir, "enso")
    _check_launcher(runtime, launcher)
    env.home.root.mkdir(mode=0o700, parents=True, exist_ok=True)
    runtime.root.mkdir(mode=0o700, exist_ok=True)
    with locked(runtime.update_lock) as ours:
        refuse_overlap(runtime, ours)
        source = await _feed_of(runtime, request.feed)
        manifest = await feed.read_manifest(source)
        name = manifest.directory(request.extras)
        wanted = Install(manifest.version, name, source, request.extras, launcher)
        before = await _in_use(runtime, wanted) if env.home.db.exists() else wanted
        if precedence(wanted.version) < precedence(before.version):
            raise EnsoError(
                f"Release {wanted.version} is older than the {before.version} this home has used."
            )
        if before.release == wanted.release:
            await stage(runtime, manifest, wanted, runtime.root / "cache" / "downloads")
            before = wanted
        runtime.select(before)
        runtime.write_launcher(launcher)
    notes = await units.move_to_launcher(env.home)
    if request.bin_dir not in os.environ.get("PATH", "").split(os.pathsep):
        notes.append(f"Add {request.bin_dir} to your PATH to run it by name.")
    if before == wanted:
        summary = f"Installed Enso {wanted.version} as {launcher}."
        return Installed(True, wanted.version, launcher, notes, None, summary)
    ended = await run_update(env, manifest, before, wanted, PATIENCE)
    return Installed(ended.ok, ended.version, launcher, notes, ended.state, ended.summary)


def _check_launcher(runtime: Runtime, launcher: Path) -> None:
    """Refuse to replace another program, or the launcher on which another home depends."""
    if launcher.exists() and b"enso" not in launcher.read_bytes()[:4096].lower():
        raise EnsoError(f"{launcher} is some other program.", hint="Choose another folder for it.")
    other = runtime.home_of_launcher(launcher)
    if other and other != runtime.home.root and (other / "runtime" / "current").exists():
        raise EnsoError(
            f"{launcher} starts the Enso that is installed in {other}.",
            hint=f"To upgrade or uninstall that one, set ENSO_HOME={shlex.quote(str(other))}. "
            "To install a second, choose another PREFIX.",
        )


async def _feed_of(runtime: Runtime, source: str) -> str:
    """Return the manifest's place. A clone's release is built in the home, as a clone may move."""
    clone = Path(source)
    if "://" in source or not (clone / "pyproject.toml").is_file():
        return feed.locate(source)
    uv = await own_uv(runtime)
    shutil.rmtree(runtime.own_feed, ignore_errors=True)
    await trio.to_thread.run_sync(release.build, clone, runtime.own_feed, str(uv))
    return feed.locate(str(runtime.own_feed))


async def _in_use(runtime: Runtime, wanted: Install) -> Install:
    """Return the install that an update would leave, and go back to if it failed.

    An Enso that is not managed becomes a release which only leads to it, and so stays untouched.
    """
    installed = runtime.installed()
    if installed:
        return evolve(installed, launcher=wanted.launcher)
    python, its_version = await _last_used(runtime)
    script = f'#!/bin/sh\nexec {shlex.quote(python)} "$@"\n'
    write_atomic(runtime.python(EARLIER), script, 0o755)
    sync_tree(runtime.releases / EARLIER)
    return evolve(wanted, version=its_version, release=EARLIER)


async def _last_used(runtime: Runtime) -> tuple[str, str]:
    """Return the Python and version of the Enso that last used the home or, if it is gone, ours."""
    with suppress(EnsoError, ValueError, IndexError):
        python = shlex.split(read_text(runtime.home.bin / "enso"), comments=True)[1]
        return python, await stated_version(runtime, Path(python))
    return sys.executable, version()


@operation("upkeep.updates.uninstall", effect=needs_consent("Uninstall Enso"), needs_db=False)
async def uninstall(request: Uninstall, env: Env) -> Uninstalled:
    """Remove the units, the launcher and the releases. Nothing of the owner's is touched."""
    if is_inside_service(env):
        raise EnsoError("Enso cannot uninstall itself from a chat.", hint="Run it in a shell.")
    runtime = Runtime(env.home)
    installed = runtime.installed()
    launcher = installed.launcher if installed else Path(request.bin_dir, "enso")
    if runtime.home_of_launcher(launcher):
        _check_launcher(runtime, launcher)
    refuse_overlap(runtime, True)
    removed, notes = await _remove_units(env, Path(request.bin_dir).parent)
    daemon = runtime.daemon()
    if daemon:
        raise EnsoError(
            f"Enso is still running (pid {daemon.pid}), so its program was kept.",
            hint=f"End that `enso {'serve' if daemon.mode == 'serve' else 'chat'}`, and try again.",
        )
    if runtime.home_of_launcher(launcher):
        launcher.unlink()
        removed.append(launcher)
    removed += runtime.remove_releases()
    return Uninstalled(True, env.home.root if env.home.exists else None, removed, notes)


async def _remove_units(env: Env, prefix: Path) -> tuple[list[Path], list[str]]:
    """Remove the home's units, unless one that serves another home needs the same program."""
    managers = [manager_for(name) for name in (units.VIEWER, units.SERVICE)]
    going = (prefix / "bin" / "enso", prefix / "share" / "enso", env.home.runtime)
    for manager in managers:
        unit = manager.read()
        if unit and unit.argv and any(map(Path(unit.argv[0]).is_relative_to, going)):
            units.own_unit(manager, env.home, strict=True)
    own = [manager for manager in managers if units.own_unit(manager, env.home)]
    notes = []
    for manager in own:
        notes += await units.remove(manager, env)
    return [manager.path for manager in own], notes
