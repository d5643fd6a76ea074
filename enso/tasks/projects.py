"""Declaring projects, and writing the jobs that serve their stages."""

import os
from typing import Any

import trio
from attrs import Factory, asdict, frozen

from enso.config.model import Config
from enso.config.projects import Stage
from enso.core.errors import EnsoError
from enso.jobs.files import FILE, load_jobs, write_job
from enso.jobs.model import Header, Job, JobsChanged
from enso.operations import ROUTINE, Env, Nothing, needs_consent, operation
from enso.tasks import presets, store, worktrees
from enso.tasks.audit import jobs_by_stage
from enso.tasks.model import parse_key
from enso.tasks.operations import View
from enso.tasks.rules import Who, project_of, require_person

STAGE_TIMEOUT = 3600


@frozen
class AddProject:
    key: str
    name: str
    workspace: str | None = None
    stages: list[str] = Factory(lambda: ["work"])
    repo: str | None = None
    base: str | None = None
    max_concurrency: int | None = None
    worktree_root: str | None = None
    setup: str | None = None
    copy: list[str] = Factory(list)


@frozen
class Sync:
    key: str


@operation("tasks.projects.add", effect=needs_consent("Add a project to config.json"))
async def add(request: AddProject, env: Env) -> View:
    require_person(Who.of(env.caller), "add a project")
    key = parse_key(request.key)
    settings = {name: value for name, value in asdict(request).items() if value not in (None, [])}
    del settings["key"]
    settings["stages"] = [name.strip().lower() for name in request.stages if name.strip()]
    env.home.workspace(settings.setdefault("workspace", env.caller.workspace))
    if request.repo:
        git = await worktrees.repository(env, request.repo)
        # Pinned now, so that later tasks do not follow whichever branch is checked out.
        settings |= {"repo": str(git.cwd), "base": await worktrees.base_of(git, request.base)}

    def declare(document: dict[str, Any]) -> None:
        if key in document.setdefault("projects", {}):
            raise EnsoError(
                f"The project {key} already exists.",
                hint=f"Change it: enso config set projects.{key}.SETTING VALUE",
            )
        document["projects"][key] = settings

    return await serve(env, await env.source.edit(declare), key)


@operation("tasks.projects.sync", effect=ROUTINE)
async def sync(request: Sync, env: Env) -> View:
    require_person(Who.of(env.caller), "rewrite a project's jobs")
    return await serve(env, env.config, parse_key(request.key))


@operation("tasks.projects.list", effect=ROUTINE, watches=True)
async def list_projects(request: Nothing, env: Env) -> list[View]:
    config = env.config
    return await _describe(env, config, list(config.projects))


async def serve(env: Env, config: Config, key: str) -> View:
    """Write a job for each executable stage that has none. One that works is left as it is."""
    project = project_of(config, key)
    served = jobs_by_stage(env.home, config)
    for stage in project.stages:
        if not stage.human and (key, stage.name) not in served:
            await trio.to_thread.run_sync(_write, env, config, key, stage)
    env.wakeups.send(JobsChanged())
    return (await _describe(env, config, [key]))[0]


def _write(env: Env, config: Config, key: str, stage: Stage) -> None:
    project = config.projects[key]
    is_agent = stage.kind == "agent"
    header = Header(
        f"{key} {stage.name}",
        project.workspace,
        True,
        project=key,
        stage=stage.name,
        timeout=STAGE_TIMEOUT,
        **asdict(config.agent_for(project.workspace)) if is_agent else {},
    )
    name = f"{key.lower()}-{stage.name}"
    if (env.home.jobs / name / FILE).exists():  # Broken, or someone else's: never overwritten.
        name += f"-{os.urandom(2).hex()}"
    if is_agent:
        prompt = presets.PROMPTS.get(stage.name, presets.ANY_STAGE)
    else:
        prompt = ""
    write_job(env.home, config, name, header, prompt)


def retire_jobs(env: Env, before: Config, after: Config, key: str) -> None:
    """Move the jobs that a new workflow has no use for out of the scheduler's sight."""
    working = {job.name for job in load_jobs(env.home, after) if isinstance(job, Job)}
    for job in load_jobs(env.home, before):
        if isinstance(job, Job) and job.header.project == key and job.name not in working:
            (retired := env.home.jobs / ".retired").mkdir(exist_ok=True)
            job.directory.rename(retired / f"{job.name}-{os.urandom(2).hex()}")


async def _describe(env: Env, config: Config, keys: list[str]) -> list[View]:
    counts = await env.db.read(store.counts)
    served = jobs_by_stage(env.home, config)
    return [
        {"key": key, **asdict(config.projects[key], recurse=False)}
        | {
            "tasks": counts.get(key, {}),
            "jobs": [
                job.name
                for stage in config.projects[key].stage_names
                for job in served.get((key, stage), [])
            ],
        }
        for key in keys
    ]
