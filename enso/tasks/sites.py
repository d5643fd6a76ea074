"""Where a project's commands run, as their sandbox needs to know it."""

from collections.abc import Mapping
from pathlib import Path

from enso.authority.scripts import Site
from enso.config.projects import Project
from enso.core.folders import resolved
from enso.engine import Env
from enso.sandbox.checkouts import git_folders


def site_of(env: Env, project: Project | None, cwd: Path, variables: Mapping[str, str]) -> Site:
    if project is None:
        return Site("default", [cwd], variables=variables)
    repository = resolved(project.repo_path) if project.repo_path else None
    folders = list(dict.fromkeys([cwd, env.home.workspaces / project.workspace]))
    return Site(project.workspace, folders, repository, variables, project.network)


def project_at(env: Env, checkout: Path) -> Project | None:
    """The project whose repository this is, or is a worktree of."""
    folders = git_folders(checkout)
    for project in env.config.projects.values():
        theirs = git_folders(project.repo_path) if project.repo_path else None
        if folders and theirs and folders[1] == theirs[1]:
            return project
    return None
