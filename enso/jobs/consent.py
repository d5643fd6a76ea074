"""What an agent needs consent for when it creates, changes or feeds a job."""

from collections.abc import Iterator, Mapping

from attrs import asdict

from enso.authority.model import Grant
from enso.jobs.model import BrokenJob, Job
from enso.operations import Change, Env
from enso.runs.rights import setting_changes, wider_rights

_HOOKS = {"prerun": "check", "postrun": "closing script"}
# These say when a job runs and whether its answer is sent, which gives it nothing new to do.
_HARMLESS = {
    "name",
    "enabled",
    "schedule",
    "timezone",
    "catch_up",
    "misfire_grace_seconds",
    "deliver",
}


def job_changes(
    before: Job | BrokenJob | None,
    after: Job,
    scripts: Mapping[str, str],
    granted: list[Grant],
    env: Env,
) -> list[Change]:
    """A job that is only a prompt, with no more rights than its maker, needs none."""
    reasons = list(_beyond_a_prompt(after, scripts, granted, env))
    if isinstance(before, Job):
        return _differences(before, after, scripts, has_rights=bool(reasons))
    if not reasons:
        return []
    verb = "Create" if before is None else "Change"
    head = f"{verb} the job {after.name} ({_when(after)})."
    return [Change("\n".join([head, *reasons, f"Its prompt:\n{after.prompt}"]))]


def _differences(
    before: Job, after: Job, scripts: Mapping[str, str], *, has_rights: bool
) -> list[Change]:
    """A question that shows what changes, and only that."""
    old = _settings(before)
    new = _settings(after)
    changed = {key for key in new if old[key] != new[key]}
    loses_a_script = any(old[hook] and not new[hook] for hook in _HOOKS)
    is_harmless = changed <= _HARMLESS and not scripts and before.prompt == after.prompt
    if is_harmless or not (has_rights or loses_a_script):
        return []
    lines = [f"Change the job {after.name}."]
    lines += setting_changes(old, {key: new[key] for key in new if key not in _HOOKS})
    for hook, words in _HOOKS.items():
        if hook in changed and not new[hook]:
            lines.append(f"Its {words} is taken away.")
        elif hook in changed or new[hook] in scripts:
            lines.append(_script(after, hook, scripts))
    if before.prompt != after.prompt:
        lines.append(f"Its new prompt:\n{after.prompt}")
    return [Change("\n".join(lines))]


def _settings(job: Job) -> dict[str, object]:
    return asdict(job.header, recurse=False) | {"schedule": job.schedule and job.schedule.words}


def input_changes(job: Job, input: str, granted: list[Grant], env: Env) -> list[Change]:
    """Input reaches a job's prerun and its prompt, and so borrows whatever rights the job has."""
    reasons = list(_beyond_a_prompt(job, {}, granted, env))
    if not input or not reasons:
        return []
    return [Change("\n".join([f"Run the job {job.name}.", *reasons, f"Its input:\n{input}"]))]


def _when(job: Job) -> str:
    header = job.header
    triggers = []
    if job.schedule:
        triggers.append(job.schedule.words)
    if header.stage:
        triggers.append(f"stage {header.stage} of {header.project}")
    if header.events:
        triggers.append("on events from outside")
    if header.on_mail == "*":
        triggers.append("on all new mail")
    elif header.on_mail:
        triggers.append(f"on new mail that matches {header.on_mail}")
    return ", ".join(triggers)


def _beyond_a_prompt(
    job: Job, scripts: Mapping[str, str], granted: list[Grant], env: Env
) -> Iterator[str]:
    header = job.header
    allow = [*header.allow, *(grant.label for grant in granted)]
    yield from wider_rights(header.workspace, header.agent, header.notify, allow, env)
    if header.stage:
        yield f"It works on the tasks of {header.project}, with their repository's grants."
    yield from (_script(job, hook, scripts) for hook in _HOOKS if getattr(header, hook))


def _script(job: Job, hook: str, scripts: Mapping[str, str]) -> str:
    name = getattr(job.header, hook)
    if name in scripts:
        return f"Enso runs this {_HOOKS[hook]}, outside any sandbox:\n{scripts[name]}"
    return f"Enso runs {job.directory / name} as its {_HOOKS[hook]}, outside any sandbox."
