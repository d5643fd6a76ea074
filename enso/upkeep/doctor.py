"""`enso doctor`: everything that is wrong with a home, each with its fix. It changes nothing."""

import errno
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import cached_property
from pathlib import Path

import apsw
import trio
from attrs import frozen

from enso.agenda.audit import audit as audit_calendars
from enso.beats.audit import audit as audit_beats
from enso.config.agents import OFFLINE
from enso.config.model import Config
from enso.core import disk
from enso.core.errors import EnsoError
from enso.core.findings import Finding, Report
from enso.core.text import count, one_line
from enso.home.version import version
from enso.install.managers import manager_for
from enso.install.runtime import Runtime
from enso.install.units import SERVICE, own_unit
from enso.jobs.overview import audit as audit_jobs
from enso.mail.audit import audit as audit_mail
from enso.operations import ROUTINE, Env, operation
from enso.outbox import store as outbox
from enso.providers.catalog import provider_for
from enso.providers.containment import audit as audit_sandbox
from enso.providers.operations import survey_providers
from enso.settings.check import check_config
from enso.settings.format import config_source
from enso.store import theirs
from enso.store.failures import DAMAGE, FAILURES, RESTORE, StorageError
from enso.store.schema import blank, migrations, open_reader
from enso.tasks.audit import audit as audit_tasks
from enso.tasks.set_aside import set_aside_folders
from enso.transports.base import Health
from enso.upkeep import space, store
from enso.workspaces.audit import audit as audit_layout

LOW_DISK = 200 * 1024 * 1024
SHOWN_PARKED = 10

Findings = Iterator[Finding]


@frozen
class Examine:
    quick: bool = False


@operation("upkeep.doctor.run", effect=ROUTINE, needs_db=False, watches=True)
async def run(request: Examine, env: Env) -> Report:
    return Report.of(await examine(env, quick=request.quick))


async def examine(env: Env, *, quick: bool = False) -> list[Finding]:
    """Check the home. This works with the service down, or with a broken config or database."""
    if not env.home.exists:
        return [Finding("error", "home", f"There is no home at {env.home.root}", "Run: enso init")]
    health = env.parts.transports.health() if env.parts.tree else {}
    examination = Examination(env, health, quick)
    found = await trio.to_thread.run_sync(examination.findings)
    if examination.config is None:
        return found
    found += await audit_sandbox(examination.config)
    if quick:
        return found
    found += await audit_calendars(env.home, examination.config.zone)
    found += await audit_mail(env.home)
    set_aside = await set_aside_folders(env)
    return found + await trio.to_thread.run_sync(examination.space, examination.config, set_aside)


class Examination:
    """One run of the doctor, with a method for each area that it checks."""

    def __init__(self, env: Env, health: dict[str, Health], quick: bool) -> None:
        self.home = env.home
        self.runtime = Runtime(env.home)
        self.gate = env.admission
        self.is_service = env.mode == "serve"
        self.trouble = env.db.trouble
        self.health = health
        self.quick = quick

    def findings(self) -> list[Finding]:
        found = _area("config", self.configuration) + _area("home", self.layout)
        found += _area("service", self.service, self.protected_folders)
        found += _area("updates", self.updates)
        found += _area("database", self.database)
        if self.config:
            found += _area("providers", self.providers) + _area("transports", self.transports)
        return found + self.records(self.config)

    @cached_property
    def config(self) -> Config | None:
        try:
            return config_source(self.home).current()
        except EnsoError:
            return None

    def configuration(self) -> Findings:
        if not self.home.config.exists():
            problem = "There is no config.json, so only the offline agent answers"
            yield Finding("error", "config", problem, "Run: enso setup")
            return
        # Programs are looked for below, on the service's PATH and not on this one.
        yield from (found for found in check_config(self.home) if found.area != "providers")
        if self.config and not self.config.agent.guard:
            problem = (
                "agent.guard is off, so an agent can use enso to change config.json, schedule "
                "scripts and send any file anywhere, without asking"
            )
            yield Finding("warning", "config", problem, "Run: enso config set agent.guard true")

    def layout(self) -> Findings:
        yield from audit_layout(self.home)
        for path, mode in ((self.home.config, 0o600), (self.home.secrets, 0o700)):
            if path.exists() and path.stat().st_mode & 0o077:
                problem = f"{path} holds secrets, and its mode lets other users read it"
                yield Finding("warning", "home", problem, f"Run: chmod {mode:o} '{path}'")
        obstacle = disk.obstacle_to_writing(self.home.root)
        if obstacle:
            problem = f"Nothing can be saved in the home, because {obstacle.cause}"
            yield Finding("error", "home", problem, obstacle.fix)
        elif shutil.disk_usage(self.home.root).free < LOW_DISK:
            problem = f"Under {LOW_DISK >> 20} MB are free on the home's disk"
            yield Finding("error", "home", problem, "Free some space.")

    def service(self) -> Findings:
        manager = manager_for(SERVICE)
        daemon = self.runtime.daemon()
        unit = own_unit(manager, self.home)
        if unit and not (unit.argv and os.access(unit.argv[0], os.X_OK)):
            problem = f"{manager.path} starts a program that is gone"
            yield Finding("error", "service", problem, "Run: enso service install")
        elif unit and self.runtime.installed() and unit.argv[0] != self.runtime.command()[0]:
            problem = f"{manager.path} does not start the managed install"
            yield Finding("warning", "service", problem, "Run: enso service install")
        if not daemon or daemon.mode != "serve":
            fix = f"Run: enso service {'start' if unit else 'install'}"
            problem = "The service is not running, so no job, beat or chat platform is served"
            yield Finding("warning", "service", problem, fix)
        elif daemon.version != version():
            problem = f"The service is Enso {daemon.version}, and this command is {version()}"
            yield Finding("warning", "service", problem, "Run: enso service restart")
        else:
            yield Finding("ok", "service", f"Enso {daemon.version} is running (pid {daemon.pid})")

    def protected_folders(self) -> Findings:
        """Check the folders that macOS may close. Only the service knows if it is let in."""
        folders = [self.home.root, self.home.knowledge, self.home.config.resolve().parent]
        folders += (self.home.workspaces / name for name in self.home.workspace_names())
        for project in self.config.projects.values() if self.config else ():
            if project.repo_path:
                folders.append(project.repo_path)
        reported = set()
        for folder in folders:
            obstacle = disk.macos_protection(folder)
            if obstacle is None or obstacle in reported:
                continue
            if _is_refused(folder):
                problem = f"Enso cannot open {folder}, because {obstacle.cause}"
                yield Finding("error", "service", problem, obstacle.fix)
                reported.add(obstacle)
            elif not self.is_service:
                problem = f"The service may be unable to open {folder}, because {obstacle.cause}"
                yield Finding("warning", "service", problem, obstacle.fix)
                reported.add(obstacle)

    def updates(self) -> Findings:
        install = self.runtime.installed()
        update = self.runtime.last_update()
        if self.runtime.abandoned() or not (self.gate.is_open or self.runtime.unfinished()):
            problem = "An update was interrupted, and new work may be paused"
            yield Finding("error", "updates", problem, "Run: enso update recover")
        elif update and update.state != "succeeded":
            yield Finding("warning", "updates", update.summary, "See: enso update status")
        if install and not install.launcher.exists():
            problem = f"The launcher {install.launcher} is missing"
            yield Finding("error", "updates", problem, "Run: enso update install FEED")

    def database(self) -> Findings:
        if self.trouble:
            fix = "Enso carries on by itself once that is put right."
            yield Finding("error", "database", self.trouble, fix)
        if not self.home.db.exists():
            return
        is_disk_sound = disk.obstacle_to_writing(self.home.root) is None
        if is_disk_sound and not os.access(self.home.db, os.W_OK):
            yield Finding("error", "database", "enso.db is read-only", "Give it mode 600.")
        try:
            with closing(open_reader(self.home.db)) as db:
                damage = [] if self.quick else store.damage(db)
                if not damage:
                    store.check_usable(db)
                    yield from _set_aside(db)
        except FAILURES as error:
            raise StorageError(error, self.home.db) from None
        if damage:
            problem = f"enso.db is damaged: {one_line('; '.join(damage))}"
            yield Finding("error", "database", problem, RESTORE)
        elif not self.quick:
            yield Finding("ok", "database", "enso.db passes SQLite's integrity check")

    def providers(self) -> Findings:
        assert self.config
        unit = own_unit(manager_for(SERVICE), self.home)
        if unit:
            path = unit.environment.get("PATH", os.defpath)
        else:
            path = os.environ.get("PATH", os.defpath)
        whose = "the service's" if unit else "the"
        agents = map(self.config.agent_for, ["default", *self.config.workspaces])
        in_use = {agent.provider for agent in (self.config.defaults, *agents)} - {OFFLINE.provider}
        for name in sorted(in_use | set(self.config.providers) - {OFFLINE.provider}):
            program = self.config.program(name)
            found = shutil.which(program, path=path)
            if found:
                missing = _interpreter(Path(found), path)
            else:
                missing = program
            if not missing:
                yield Finding("ok", "providers", f"{name} is {found}")
                continue
            fix = f"Install it, or run: enso config set providers.{name}.path PATH"
            if unit and shutil.which(missing):
                fix = "It is on this shell's. Run: enso service install"
            problem = f"{name} cannot start: {missing} is not on {whose} PATH"
            yield Finding("error" if name in in_use else "warning", "providers", problem, fix)
        for name in self.config.providers:
            provider = provider_for(self.config, name)
            for problem, fix in provider.warnings(self.config.provider(name).args):
                yield Finding("warning", "providers", problem, fix)
        for offer in survey_providers(self.config, path):
            if offer.path and not offer.configured:
                found = f"{offer.title} is installed and could be used. It needs {offer.needs}"
                fix = f"enso config set providers.{offer.name} '{json.dumps(offer.settings)}'"
                yield Finding("ok", "providers", found, f"To add it: {fix}")

    def transports(self) -> Findings:
        assert self.config
        for name in self.config.transports.enabled():
            daemon = self.runtime.daemon()
            health = self.health.get(name)
            if not daemon or daemon.mode != "serve":
                problem = f"{name} is configured, but nothing receives from it"
                yield Finding("warning", "transports", problem, "Run: enso service start")
            elif health and not health.receiving:
                fix = f"Check the network and transports.{name} in config.json; see: enso logs"
                yield Finding(
                    "error", "transports", f"{name} is not receiving: {health.detail}", fix
                )
            for binding, problem in health.warnings.items() if health else ():
                fix = f"Correct that and restart, or run: enso config unset bindings.{binding}"
                yield Finding("warning", "transports", problem, fix)
            if not any(key.startswith(f"{name}:") for key in self.config.bindings):
                problem = f"No {name} chat is bound to a workspace"
                yield Finding("warning", "transports", problem, "Run: enso connect start")

    def records(self, config: Config | None) -> list[Finding]:
        """Check messages, jobs, beats and tasks. If the rows cannot be read, files are still
        checked.
        """
        with closing(self._reader()) as db:
            found = _area("messages", lambda: _parked(db))
            if config:
                found += _area("jobs", lambda: audit_jobs(db, self.home, config))
                found += _area("beats", lambda: audit_beats(db, self.home, config))
                found += _area("tasks", lambda: audit_tasks(db, self.home, config))
        return found

    def space(self, config: Config, set_aside: list[Path]) -> list[Finding]:
        with closing(self._reader()) as db:
            return _area(
                "space",
                lambda: space.of_files(self.home, set_aside),
                lambda: space.of_database(db) if db.filename else (),  # The blank one has none.
                lambda: space.retention(config),
            )

    def _reader(self) -> apsw.Connection:
        try:
            db = open_reader(self.home.db)
            if store.schema_version(db) == max(migrations()):
                return db
            db.close()
        except (apsw.Error, EnsoError):
            pass  # `database` has said why, unless there simply is none yet.
        return blank()


def _area(area: str, *checks: Callable[[], Iterable[Finding]]) -> list[Finding]:
    """Run an area's checks. If one itself fails, that is a finding, and other areas still run."""
    found: list[Finding] = []
    try:
        for check in checks:
            found.extend(check())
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
    return found or [Finding("ok", area, "No problems")]


def _is_refused(folder: Path) -> bool:
    try:
        os.listdir(folder)
    except OSError as error:
        return error.errno == errno.EPERM
    return False


def _set_aside(db: apsw.Connection) -> Findings:
    table = theirs.SET_ASIDE
    if db.table_exists("main", table):
        problem = "Some of your own definitions in enso.db no longer fitted after an upgrade"
        fix = f'See them: enso table query "SELECT * FROM {table}". Then drop that table.'
        yield Finding("warning", "database", problem, fix)


def _parked(db: apsw.Connection) -> Findings:
    total = outbox.undelivered(db)["parked"]
    for row in outbox.recent(db, SHOWN_PARKED, "parked", None)[:SHOWN_PARKED] if total else []:
        problem = f"Message {row.id} to {row.place} is parked: {one_line(row.error or '')}"
        fix = f"Run: enso message retry {row.id}, or: enso message drop {row.id}"
        yield Finding("warning", "messages", problem, fix)
    if total > SHOWN_PARKED:
        problem = f"{count(total, 'message')} are parked in all"
        yield Finding("warning", "messages", problem, "See: enso message list --state parked")


def _interpreter(program: Path, path: str | None) -> str | None:
    """The interpreter that a script such as an npm-installed CLI needs, if it cannot be found."""
    with program.open("rb") as file:
        line = file.readline(200).decode(errors="replace")
    words = [word for word in line[2:].split() if not word.startswith("-") and "=" not in word]
    if words and words[0].endswith("/env"):
        needed = words[1:2]
    else:
        needed = words[:1]
    absent = (name for name in needed if not shutil.which(name, path=path))
    if line.startswith("#!"):
        return next(absent, None)
    return None
