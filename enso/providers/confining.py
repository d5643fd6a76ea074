"""Giving a launch its sandbox, and only those of the secrets that are meant for it."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path

import trio
from attrs import evolve

from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.folders import resolved
from enso.engine import Env
from enso.home.secrets import is_sensitive
from enso.providers.base import Launch, Provider
from enso.providers.catalog import PROVIDERS, provider_for
from enso.sandbox import machine, probe, variables
from enso.sandbox.box import Sandbox
from enso.sandbox.policy import Access, Openings
from enso.sandbox.reach import Reach, cache_of

# A CLI reads these for the agent from outside its sandbox.
_READ_FOR_THE_AGENT = ("AGENTS*.md", "CLAUDE*.md", "skills", "skills/*", "skills/*/*")


def is_confined(config: Config, workspace: str, provider: Provider) -> bool:
    is_bypassed = provider.is_bypassed(config.args_for(workspace, provider.name))
    return provider.needs_sandbox and config.has_sandbox(workspace) and not is_bypassed


def project_settings(config: Config) -> list[str]:
    """What any CLI that may later run in a folder would load from it."""
    configured = (provider_for(config, name) for name in config.provider_names)
    return sorted({name for each in (*PROVIDERS, *configured) for name in each.project_settings})


def litter(config: Config) -> list[str]:
    """The names of the placeholders that any run's sandbox may have put into a folder."""
    return [*project_settings(config), *(name for each in PROVIDERS for name in each.litter)]


def environment(
    env: Env, workspace: str, provider: Provider, added: Mapping[str, str], openings: Openings
) -> dict[str, str]:
    """The CLI's own environment. Without a sandbox it has every secret but its metered key."""
    config = env.config
    environ = env.child_env(workspace, added)
    named = config.provider(provider.name).secrets
    withheld = []
    for name in variables.secret_names(env.home) - set(named or ()):
        if _is_metered(name, provider):
            withheld.append(name)
        elif name.startswith(provider.variable_prefixes):
            if named is not None and is_sensitive(name, environ.get(name, "")):
                withheld.append(name)
        elif name not in openings.secrets and is_confined(config, workspace, provider):
            withheld.append(name)
    return variables.without(environ, withheld)


def _is_metered(name: str, provider: Provider) -> bool:
    is_its_own = name.startswith(provider.variable_prefixes) or provider.takes_any_maker
    return name == provider.metered_key or (is_its_own and name.endswith("_API_KEY"))


async def confine(
    env: Env, provider: Provider, launch: Launch, openings: Openings, series: str
) -> Launch:
    """The launch with its sandbox. Raises if it needs one and cannot have it."""
    workspace = launch.workspace.name
    config = env.config
    if not is_confined(config, workspace, provider):
        return launch
    is_for_guests = config.is_for_guests(workspace)
    obstacle = await probe.obstacle(provider.sandbox_helpers)
    if obstacle and is_for_guests:
        raise obstacle.refusal("A guest's agent")
    if obstacle and not provider.asks_before_anything:
        raise obstacle.refusal(provider.title)
    if obstacle:
        return evolve(launch, lacks_sandbox=True)
    own = provider.own_files(launch, cache_of(env.home, workspace) if is_for_guests else None)
    needed = [*machine.installation(launch.program, launch.env), launch.instructions]
    needed += machine.installation("node", launch.env)
    if not is_for_guests:
        needed += provider.skill_folders()
    more: dict[Path, Access] = dict.fromkeys(filter(None, needed), "read")
    settings = project_settings(config)
    more |= own.paths
    reach = Reach(workspace, launch.folders, openings, settings, litter(config), more, series)
    sandbox = await Sandbox.prepare(env, reach, launch.env)
    await trio.to_thread.run_sync(_refuse_links_out, launch, sandbox)
    environ = {**launch.env, **sandbox.variables, **own.variables}
    if not provider.has_own_sandbox:
        environ = variables.without(environ, variables.OWNERS_SOCKETS)
    return evolve(launch, env=environ, sandbox=sandbox)


def _refuse_links_out(launch: Launch, sandbox: Sandbox) -> None:
    """An agent could link its instructions to a private file, and be given that as its prompt."""
    for link in _links_in(launch.folders):
        target = resolved(link)
        if sandbox.policy.access_to(target) == "hidden":
            grant = shlex.join(["enso", "grant", "add", f"read:{target}"])
            raise EnsoError(
                f"{link} is a link to {target}, which is outside the agent's sandbox.",
                hint=f"Remove the link or, if you made it, run: {grant} --workspace "
                f"{launch.workspace.name}",
            )


def _links_in(folders: list[Path]) -> Iterator[Path]:
    for folder in folders:
        for pattern in _READ_FOR_THE_AGENT:
            yield from (path for path in folder.glob(pattern) if path.is_symlink())
