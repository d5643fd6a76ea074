"""What could keep the board's work from moving, for `enso doctor`."""

from collections.abc import Iterator

import apsw

from enso.config.model import Config
from enso.config.projects import BUILT_IN
from enso.core.findings import Finding
from enso.core.folders import is_repository
from enso.core.text import count
from enso.home.paths import Home
from enso.jobs.files import load_jobs
from enso.jobs.model import Job
from enso.tasks import store


def jobs_by_stage(home: Home, config: Config) -> dict[tuple[str, str], list[Job]]:
    served: dict[tuple[str, str], list[Job]] = {}
    for job in load_jobs(home, config):
        if isinstance(job, Job) and job.header.project and job.header.stage:
            served.setdefault((job.header.project, job.header.stage), []).append(job)
    return served


def audit(db: apsw.Connection, home: Home, config: Config) -> list[Finding]:
    return [*_projects(home, config), *_tasks(db, config)]


def _projects(home: Home, config: Config) -> Iterator[Finding]:
    served = jobs_by_stage(home, config) if config.projects else {}
    for key, project in config.projects.items():
        if project.repo_path and not is_repository(project.repo_path):
            message = f"{project.repo}, the repo of {key}, is not a Git repository"
            yield Finding("error", "tasks", message, f"enso config set projects.{key}.repo PATH")
        for stage in project.stages:
            if not stage.human and (key, stage.name) not in served:
                message = f"No job serves the stage {stage.name} of {key}"
                yield Finding("warning", "tasks", message, f"enso project sync {key}")


def _tasks(db: apsw.Connection, config: Config) -> Iterator[Finding]:
    for key, stages in store.counts(db).items():
        names = config.projects[key].stage_names if key in config.projects else []
        for stage in sorted(stages.keys() - {*names, *BUILT_IN}):
            message = f"{key} has no stage {stage}, but {count(stages[stage], 'task')} in it"
            yield Finding("warning", "tasks", message, "Restore it, or: enso task resume REF")
    for task in store.with_worktrees(db):
        if task.worktree and task.worktree.kept:
            message = f"The worktree of {task.ref} is kept, because {task.worktree.kept}"
            yield Finding("warning", "tasks", message, "Settle that, then: enso task sweep")
