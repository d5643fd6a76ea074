"""Reading and writing the directories under jobs/."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import attrs

from enso.config.model import Config
from enso.core.documents import structure
from enso.core.errors import EnsoError, Invalid, check_size
from enso.core.files import read_text, write_atomic
from enso.core.locks import locked
from enso.home.paths import Home
from enso.jobs import rules
from enso.jobs.model import BrokenJob, Header, Job
from enso.runs.scripts import save_script

if TYPE_CHECKING:
    from enso.core.frontmatter import Document

FILE = "JOB.md"
_FLAGS = ("enabled", "catch_up", "events", "deliver")


@attrs.frozen
class Draft:
    """Changes to a job. They apply to `base`, or else to its present JOB.md."""

    name: str
    changes: Mapping[str, object]  # The header's keys to set, or to remove where None.
    prompt: str | None
    scripts: Mapping[str, str] = attrs.Factory(dict)
    base: str | None = None


def job_names(home: Home) -> list[str]:
    try:
        with os.scandir(home.jobs) as entries:
            return sorted(e.name for e in entries if e.is_dir() and not e.name.startswith("."))
    except FileNotFoundError:
        return []


def existing(home: Home, name: str) -> Path:
    """The directory of a job that must exist."""
    if not re.fullmatch(r"[^./\0][^/\0]{0,200}", name) or not (home.jobs / name).is_dir():
        raise EnsoError(f"There is no job named {name[:80]}.", hint="See them: enso job list")
    return home.jobs / name


def load_jobs(home: Home, config: Config) -> list[Job | BrokenJob]:
    return [read_job(home, config, name) for name in job_names(home)]


def load_job(home: Home, config: Config, name: str) -> Job | BrokenJob:
    """Like `read_job`, for a name that a person gave."""
    return read_job(home, config, existing(home, name).name)


def read_job(home: Home, config: Config, name: str) -> Job | BrokenJob:
    directory = home.jobs / name
    try:
        return parse_job(home, config, name, read_text(directory / FILE))
    except Invalid as error:
        return BrokenJob(name, directory, error.problems)
    except EnsoError as error:
        return BrokenJob(name, directory, [str(error)])


def parse_job(home: Home, config: Config, name: str, text: str, coming: Iterable[str] = ()) -> Job:
    """The job that `text` defines, given that the scripts named in `coming` will be written."""
    from enso.core import frontmatter  # It brings YAML, which is slow to import.

    directory = home.jobs / name
    what = str(directory / FILE)
    document = _document(text, what)
    typed = {
        key: frontmatter.flag(value)
        for key, value in document.fields.items()
        if key in _FLAGS and key not in document.quoted
    }
    if isinstance(document.fields.get("allow"), str):  # One rule needs no brackets.
        typed["allow"] = [document.fields["allow"]]
    if "on_mail" in document.fields and "on_mail" not in document.quoted:
        is_on = frontmatter.flag(document.fields["on_mail"])
        if isinstance(is_on, bool):
            typed["on_mail"] = "*" if is_on else None
    prompt = document.body.strip()
    try:
        header = structure(document.fields | typed, Header, what)
        found = [
            *rules.problems(header, prompt, home, config),
            *_missing_scripts(header, directory, set(coming)),
        ]
    except Invalid as error:
        found = [
            p.replace("true or false", "true or false, without quotes") for p in error.problems
        ]
    if found:
        raise Invalid(what, [*_located(found, document.lines), *document.warnings])
    schedule = rules.schedule_of(header, config)
    surprises = (f"schedule: {each}" for each in (schedule.warnings if schedule else ()))
    warnings = [*document.warnings, *_located(surprises, document.lines)]
    zone = config.zone_for(header.timezone)
    return Job(name, directory, header, prompt, zone, schedule, warnings)


@lru_cache(maxsize=64)
def _document(text: str, what: str) -> "Document":
    """YAML is half the cost of a listing, and the files seldom change."""
    from enso.core import frontmatter

    return frontmatter.parse(text, what)


def _missing_scripts(header: Header, directory: Path, coming: set[str]) -> Iterator[str]:
    for key, script in (("prerun", header.prerun), ("postrun", header.postrun)):
        if script and script not in coming and not os.path.isfile(directory / script):
            yield f"{key}: there is no file {script!r} in {directory}; put the commands in one"


def _located(problems: Iterable[str], lines: Mapping[str, int]) -> Iterator[str]:
    return (f"line {lines.get(each.partition(':')[0], 1)}: {each}" for each in problems)


def write_job(home: Home, config: Config, name: str, header: Header, prompt: str) -> Job:
    """Write a JOB.md that states whatever in `header` is not a default."""
    stated = attrs.asdict(header, recurse=False, filter=_is_stated)
    return save_job(home, config, Draft(name, stated, prompt, base=""), replace=False)


def _is_stated(key: "attrs.Attribute[object]", value: object) -> bool:
    return value not in (key.default, [])


def draft_job(home: Home, config: Config, draft: Draft) -> tuple[Job, str]:
    """The job that a draft would make, and the text of its JOB.md."""
    from enso.core import frontmatter

    base = draft.base
    if base is None:
        base = read_text(home.jobs / draft.name / FILE)
    body = None if draft.prompt is None else f"\n{draft.prompt.strip()}\n"
    text = frontmatter.edited(base, draft.changes, body)
    for file, content in {**draft.scripts, FILE: text}.items():
        check_size(file, len(content.encode()))
    return parse_job(home, config, draft.name, text, draft.scripts), text


def save_job(home: Home, config: Config, draft: Draft, *, replace: bool = True) -> Job:
    """Write a draft. An invalid one writes nothing. This blocks on the disk."""
    path = home.jobs / draft.name / FILE
    with locked(home.runtime / "jobs.lock", wait=True):
        if not replace:
            check_new(draft.name, path)
        job, text = draft_job(home, config, draft)
        for file, content in draft.scripts.items():
            save_script(path.with_name(file), content)
        write_atomic(path, text)
    return job


def check_new(name: str, path: Path) -> None:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,99}", name, re.ASCII):
        raise EnsoError(
            f"{name[:80]!r} is not a job name.",
            hint="Use up to 100 letters, digits and hyphens, like morning-inbox.",
        )
    if path.exists():
        raise EnsoError(f"The job {name} already exists.", hint=f"Use: enso job update {name}")


class Catalog:
    """Every job, parsing again only what has changed since the last look."""

    def __init__(self, home: Home) -> None:
        self._home = home
        self._config: Config | None = None
        self._known: dict[str, tuple[object, Job | BrokenJob]] = {}

    def scan(self, config: Config) -> list[Job | BrokenJob]:
        known = self._known if config is self._config else {}
        self._config = config
        self._known = {}
        for name in job_names(self._home):
            stamp = self._stamp(name)
            before, job = known.get(name, (None, None))
            # What breaks a job may lie outside its file, such as a missing workspace.
            if stamp != before or not isinstance(job, Job):
                job = read_job(self._home, config, name)
            self._known[name] = stamp, job
        return [job for _, job in self._known.values()]

    def _stamp(self, name: str) -> object:
        with suppress(OSError):
            found = os.stat(f"{self._home.jobs}/{name}/{FILE}")
            return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
        return None
