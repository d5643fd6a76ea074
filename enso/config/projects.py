"""The `projects` section: stages and their checks."""

from collections.abc import Iterator
from typing import Any

from attrs import Factory, frozen

from enso.core.documents import converter


@frozen
class Check:
    name: str
    command: str
    timeout: int = 600
    protect: list[str] = Factory(list)


@frozen
class Stage:
    """Written as an object, or as just `name` or `name:human`."""

    name: str
    human: bool = False
    command: str | None = None
    integrate: bool = False
    worktree: bool | None = None
    checks: list[Check] = Factory(list)
    max_repairs: int = 2
    return_to: str | None = None
    max_returns: int = 2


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


def project_problems(key: str, project: Project) -> Iterator[str]:
    """What is wrong with a project, each problem starting with its path in config.json."""
    names = [stage.name for stage in project.stages]
    if not names or len(set(names)) != len(names):
        yield f"projects.{key}.stages: needs at least one stage, each with its own name"


def _stage(value: Any, kind: type[Stage]) -> Stage:
    if isinstance(value, str):
        value = {"name": value.removesuffix(":human"), "human": value.endswith(":human")}
    stage: Stage = _stage_object(value, kind)
    return stage


_stage_object = converter.get_structure_hook(Stage)
converter.register_structure_hook(Stage, _stage)
