"""Running the doctor's checks, area by area, so that one fault hides no other."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

import apsw
import trio
from attrs import frozen

from enso.agenda.audit import audit as audit_calendars
from enso.beats.audit import audit as audit_beats
from enso.config.model import Config
from enso.core import disk
from enso.core.errors import EnsoError
from enso.core.findings import Finding, Report
from enso.home.paths import Home
from enso.install.runtime import Runtime
from enso.jobs.overview import audit as audit_jobs
from enso.mail.audit import audit as audit_mail
from enso.operations import ROUTINE, Env, operation
from enso.providers.containment import audit as audit_sandbox
from enso.settings.format import config_source
from enso.store.failures import DAMAGE, RESTORE
from enso.tasks.audit import audit as audit_tasks
from enso.tasks.set_aside import set_aside_folders
from enso.transports.base import Health
from enso.upkeep import space
from enso.upkeep.doctor import database, files, programs, service, sign_ins


@frozen
class Examine:
    quick: bool = False


@operation("upkeep.doctor.run", effect=ROUTINE, needs_db=False, watches=True)
async def run(request: Examine, env: Env) -> Report:
    return Report.of(await examine(env, quick=request.quick))


async def examine(env: Env, *, quick: bool = False) -> list[Finding]:
    """Check the home. This works with the service down, or with a broken config or database."""
    home = env.home
    if not home.exists:
        return [Finding("error", "home", f"There is no home at {home.root}", "Run: enso init")]
    config = _valid_config(home)
    health = env.parts.transports.health() if env.parts.tree else {}
    found = await trio.to_thread.run_sync(_files, env, config)
    with _area("service", found):
        found += await service.running(Runtime(home))
        # macOS may hold up a look into a folder while it asks the user.
        folders = files.protected_folders(home, config, is_service=env.mode == "serve")
        found += await trio.to_thread.run_sync(lambda: list(folders))
    found += await trio.to_thread.run_sync(_workings, env, config, health, quick)
    if config is None:
        return found
    found += await audit_sandbox(config)
    if quick:
        return found
    found += await sign_ins.signed_out(env, config)
    found += await audit_calendars(home, config.zone)
    found += await audit_mail(home)
    set_aside = await set_aside_folders(env)
    return found + await trio.to_thread.run_sync(_space, home, config, set_aside)


def _valid_config(home: Home) -> Config | None:
    try:
        return config_source(home).current()
    except EnsoError:
        return None


def _files(env: Env, config: Config | None) -> list[Finding]:
    found: list[Finding] = []
    with _area("config", found):
        found += files.configuration(env.home, config)
    with _area("home", found):
        found += files.layout(env.home)
    return found


def _workings(
    env: Env, config: Config | None, health: dict[str, Health], quick: bool
) -> list[Finding]:
    home = env.home
    found: list[Finding] = []
    with _area("updates", found):
        found += service.updates(Runtime(home), env.admission)
    with _area("database", found):
        found += database.soundness(home, env.db.trouble, quick)
    if config:
        with _area("providers", found):
            found += programs.providers(home, config)
        with _area("transports", found):
            found += service.transports(Runtime(home), config, health)
    return found + _records(home, config)


def _records(home: Home, config: Config | None) -> list[Finding]:
    found: list[Finding] = []
    with closing(database.reader(home)) as db:
        with _area("messages", found):
            found += database.parked(db)
        if config:
            for area, audit in (
                ("jobs", audit_jobs),
                ("beats", audit_beats),
                ("tasks", audit_tasks),
            ):
                with _area(area, found):
                    found += audit(db, home, config)
    return found


def _space(home: Home, config: Config, set_aside: list[Path]) -> list[Finding]:
    found: list[Finding] = []
    with closing(database.reader(home)) as db, _area("space", found):
        found += space.of_files(home, set_aside)
        if db.filename:  # The blank one has none.
            found += space.of_database(db)
        found += space.retention(config)
    return found


@contextmanager
def _area(area: str, found: list[Finding]) -> Iterator[None]:
    """Hold the checks of an area, which add to `found`. If one itself fails, that is a finding."""
    earlier = len(found)
    try:
        yield
    except EnsoError as error:
        found.append(Finding("error", area, error.message, error.hint or "Mend or remove it."))
    except apsw.Error as error:
        # A table that is missing is damage too. A lock, or the disk, says nothing of the file.
        if isinstance(error, (*DAMAGE, apsw.SQLError)):
            fix = RESTORE
        else:
            fix = "Check the disk, close any other program that has it open, and try again."
        found.append(Finding("error", area, f"enso.db cannot be read ({error})", fix))
    except OSError as error:
        failure = disk.explain(error)
        fix = failure.hint or "Check its owner and mode."
        found.append(Finding("error", area, failure.message, fix))
    if len(found) == earlier:
        found.append(Finding("ok", area, "No problems"))
