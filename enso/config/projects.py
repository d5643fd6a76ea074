"""The `projects` section: stages and their checks."""

import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, Literal

from attrs import Factory, frozen

from enso.core.documents import converter
from enso.core.text import KEBAB

KEY = re.compile(r"[A-Z][A-Z0-9]{0,9}")
# Where a task can be in any project, besides the project's own stages.
BACKLOG, BLOCKED, DONE, CANCELLED = BUILT_IN = ("backlog", "blocked", "done", "cancelled")
_BRANCH = re.compile(r"(?!-)(?!.*\.\.)[^\x00-\x20~^:?*\[\\]+")


@frozen
class Check:
    name: str
    command: str
    timeout: int = 600
    protect: list[str] = Factory(list)


@frozen
class Stage:
    """A stage of a project, written as an object, or as just `name` or `name:human`."""

    name: str
    human: bool = False
    command: str | None = None
    integrate: bool = False
    worktree: bool | None = None
    checks: list[Check] = Factory(list)
    max_repairs: int = 2
    repair_timeout: int = 1800
    return_to: str | None = None
    max_returns: int = 2

    @property
    def kind(self) -> Literal["agent", "human", "command", "integration"]:
        if self.human:
            return "human"
        if self.integrate:
            return "integration"
        if self.command is None:
            return "agent"
        return "command"


@frozen
class Project:
    name: str
    workspace: str
    stages: list[Stage]
    repo: str | None = None
    base: str | None = None
    max_concurrency: int = 1
    worktree_root: str = ".worktrees"
    setup: str = ""
    copy: list[str] = Factory(list)
    hooks: dict[str, str] = Factory(dict)
    network: bool = False  # Whether its checks and command stages have the network.

    @property
    def repo_path(self) -> Path | None:
        """Unlike `Path.expanduser`, this does not raise if a tilde names no user."""
        if not self.repo:
            return None
        return Path(os.path.expanduser(self.repo))

    @property
    def stage_names(self) -> list[str]:
        return [stage.name for stage in self.stages]

    def stage(self, name: str) -> Stage | None:
        return next((stage for stage in self.stages if stage.name == name), None)

    def after(self, stage: Stage) -> str:
        return [*self.stage_names, DONE][self.stages.index(stage) + 1]

    def before(self, stage: Stage) -> list[Stage]:
        return self.stages[: self.stages.index(stage)]

    def return_target(self, stage: Stage) -> str | None:
        earlier = self.before(stage)
        return stage.return_to or (earlier[-1].name if earlier else None)

    def uses_worktree(self, stage: Stage) -> bool:
        """Whether a stage works in the task's worktree. By default all do but a bare `plan`."""
        if stage.worktree is not None:
            return stage.worktree
        return bool(self.repo) and stage != Stage("plan")

    def checks_for(self, stage: Stage) -> list[Check]:
        """A stage's checks. Integration first repeats all that judged the worktree before it."""
        earlier = filter(self.uses_worktree, self.before(stage)) if stage.integrate else ()
        checks = [check for each in (*earlier, stage) for check in each.checks]
        return [check for index, check in enumerate(checks) if check not in checks[:index]]


def project_problems(key: str, project: Project) -> Iterator[str]:
    """What is wrong with a project, each problem starting with its path in config.json."""
    if not KEY.fullmatch(key):
        yield f"projects.{key}: a key is up to 10 capital letters and digits, like EN"
    yield from (f"projects.{key}.{problem}" for problem in _settings(project))
    for index, stage in enumerate(project.stages):
        yield from (f"projects.{key}.stages[{index}]{p}" for p in _stage_problems(project, stage))


def _settings(project: Project) -> Iterator[str]:
    names = project.stage_names
    if not project.name.strip():
        yield "name: cannot be empty"
    if not names or len(set(names)) != len(names):
        yield "stages: needs at least one stage, each with its own name"
    if project.max_concurrency < 1:
        yield "max_concurrency: must be at least 1"
    if project.repo and not (Path(project.repo).is_absolute() or project.repo.startswith("~")):
        yield "repo: write the whole path, starting with / or ~"
    if project.base is not None and not _BRANCH.fullmatch(project.base):
        yield f"base: {project.base!r} is not a branch name"
    if not project.worktree_root.strip("./ "):
        yield "worktree_root: name a directory of its own, like .worktrees"
    for path in map(PurePosixPath, project.copy):
        if path.is_absolute() or not path.parts or {"..", ".git"} & set(path.parts):
            yield f"copy: {str(path)!r} is not a path inside the repository"
    known = ["after_transition", "teardown", *(f"after:{name}" for name in (*names, *BUILT_IN))]
    for name in project.hooks:
        if name not in known:
            yield f"hooks.{name}: unknown hook; expected one of {', '.join(known)}"


def _stage_problems(project: Project, stage: Stage) -> Iterator[str]:
    if not KEBAB.fullmatch(stage.name) or len(stage.name) > 40:
        yield f": {stage.name!r} is not a stage name (up to 40 lowercase letters, digits, hyphens)"
    if stage.name in BUILT_IN:
        yield f": every project has {stage.name} already, so leave it out or choose another name"
    if stage.human + stage.integrate + (stage.command is not None) > 1:
        yield ": choose one of human, command and integrate"
    if stage.command is not None and not stage.command.strip():
        yield ".command: cannot be empty"
    if (stage.worktree or stage.integrate) and not project.repo:
        yield ": needs the project to have a repo"
    if stage.integrate and stage.worktree is False:
        yield ".worktree: integration always uses the worktree"
    if stage.return_to and project.stage(stage.return_to) not in project.before(stage):
        yield f".return_to: {stage.return_to!r} is not an earlier stage"
    for name, least in (("max_repairs", 0), ("max_returns", 0), ("repair_timeout", 1)):
        if getattr(stage, name) < least:
            yield f".{name}: must be at least {least}"
    if len({check.name for check in stage.checks}) != len(stage.checks):
        yield ".checks: each needs its own name"
    for index, check in enumerate(stage.checks):
        if not check.name.strip() or not check.command.strip() or check.timeout < 1:
            yield f".checks[{index}]: needs a name, a command and a timeout of at least 1"
        if check.protect and not project.uses_worktree(stage):
            yield f".checks[{index}].protect: only a stage with a worktree can protect paths"


def _stage(value: Any, kind: type[Stage]) -> Stage:
    if isinstance(value, str):
        value = {"name": value.removesuffix(":human"), "human": value.endswith(":human")}
    stage: Stage = _stage_object(value, kind)
    return stage


_stage_object = converter.get_structure_hook(Stage)
converter.register_structure_hook(Stage, _stage)
