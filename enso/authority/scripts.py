"""Running a project's commands, and Git, on files that an agent wrote."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import trio
from attrs import Factory, evolve, frozen

from enso.authority import store
from enso.authority.model import grant_command
from enso.authority.rules import Rule, Surroundings, openings
from enso.core import git, processes
from enso.engine import Env
from enso.providers.confining import litter, project_settings
from enso.sandbox import checkouts, probe
from enso.sandbox.box import Sandbox
from enso.sandbox.reach import Reach

_RUNS_HOOKS = ("commit", "rebase", "merge", "checkout")
_READS_THE_TREE = (*_RUNS_HOOKS, "status", "add", "clean", "reset", "checkout-index", "ls-files")


@frozen
class Site:
    """Where a command works. The first of its `folders` is its working directory."""

    workspace: str
    folders: Sequence[Path]
    repository: Path | None = None  # The one whose grants apply, and which it may read.
    variables: Mapping[str, str] = Factory(dict)
    has_network: bool = False

    @property
    def scopes(self) -> list[str]:
        repository = [f"repository:{self.repository}"] if self.repository else []
        return [*repository, f"workspace:{self.workspace}"]


async def run_command(
    env: Env, site: Site, command: str, *, timeout: float, max_output: int
) -> tuple[processes.Finished, bool]:
    """Run a shell command, with its two outputs as one. Also says whether it was in a sandbox.

    An `outside:` rule frees it. Raises if it needs a sandbox and none can work.
    """
    argv = ["bash", "-c", f"exec 2>&1\n{command}"]
    environ = env.child_env(site.workspace, site.variables)
    cwd = site.folders[0]
    rules = await env.db.read(store.rules_for, site.scopes)
    if not env.config.has_sandbox(site.workspace) or _is_freed(command, rules):
        done = await processes.run(
            argv, cwd=cwd, env=environ, timeout=timeout, max_output=max_output
        )
        return done, False
    obstacle = await probe.obstacle()
    if obstacle:
        raise obstacle.refusal("A project's command")
    sandbox = await _sandbox(env, site, environ, project_settings(env.config))
    done = await sandbox.run(
        argv, environ, has_network=site.has_network, timeout=timeout, max_output=max_output
    )
    return done, True


async def run_git_on_files(
    env: Env, site: Site, args: Sequence[str | Path], stdin: str
) -> processes.Finished:
    """Run Git where it may meet an agent's files, whose hooks and filters it would execute."""
    environ = git.git_environment(env.child_env(site.workspace, {}))
    cwd = site.folders[0]
    if not env.config.has_sandbox(site.workspace):
        return await git.run_git(args, cwd, environ, stdin)
    if args[0] not in _READS_THE_TREE or await probe.obstacle():
        await trio.to_thread.run_sync(checkouts.remove_redirection, cwd)
        return await git.run_git([*git.NO_HOOKS, *args], cwd, environ, stdin)
    protected = []
    if args[0] in _RUNS_HOOKS:
        settings = await trio.to_thread.run_sync(checkouts.settings_of, cwd, environ)
        # Otherwise Git must be free to bring the owner's own changes to these files.
        if checkouts.has_hooks_in_tree(cwd, settings):
            protected = project_settings(env.config)
    sandbox = await _sandbox(env, site, environ, protected)
    argv = ["git", *map(str, args)]
    return await sandbox.run(
        argv, environ, has_network=site.has_network, stdin=stdin, **git.OPTIONS
    )


async def _sandbox(
    env: Env, site: Site, environ: Mapping[str, str], protected: Sequence[str]
) -> Sandbox:
    rules = await env.db.read(store.rules_for, site.scopes)
    opened = openings(rules, Surroundings(site.folders, site.variables, env.home.root))
    if site.repository:
        opened = evolve(opened, reads=(site.repository, *opened.reads))
    reach = Reach(site.workspace, site.folders, opened, protected, litter(env.config))
    return await Sandbox.prepare(env, reach, environ)


def _is_freed(command: str, rules: Sequence[Rule]) -> bool:
    """Whether an `outside:` rule has the command's opening words, or with `exact` all of them.

    The owner wrote the command, so it is taken as a whole, whatever it chains to those words.
    """
    words = command.split()
    for rule in rules:
        wanted = rule.value.split()
        if rule.kind == "outside" and wanted == (words if rule.exact else words[: len(wanted)]):
            return True
    return False


def way_out(site: Site, command: str) -> str:
    """The command by which the owner lets this one run outside the sandbox."""
    opening = re.split(r"[\n;&|<>()$`\"']", command.strip())[0].strip()
    return grant_command(site.scopes[0], f"outside:{opening}", exact=False)
