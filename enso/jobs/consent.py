"""What an agent needs consent for when it creates, changes or feeds a job."""

from collections.abc import Iterator, Mapping

from attrs import evolve

from enso.authority.model import Grant
from enso.jobs.model import BrokenJob, Header, Job
from enso.operations import Change, Env
from enso.runs.rights import wider_rights


def job_changes(
    before: Job | BrokenJob | None,
    after: Job,
    scripts: Mapping[str, str],
    granted: list[Grant],
    env: Env,
) -> list[Change]:
    """A job that is only a prompt, with no more rights than its maker, needs none."""
    if isinstance(before, Job) and not scripts and _only_timing_differs(before, after):
        return []
    reasons = list(_beyond_a_prompt(after, scripts, granted, env))
    if isinstance(before, Job):
        for hook in ("prerun", "postrun"):
            if getattr(before.header, hook) and not getattr(after.header, hook):
                reasons.append(f"Its {hook} is taken away.")
    if not reasons:
        return []
    verb = "Create" if before is None else "Change"
    head = f"{verb} the job {after.name} ({_when(after.header)})."
    return [Change("\n".join([head, *reasons, f"Its prompt:\n{after.prompt}"]))]


def input_changes(job: Job, input: str, granted: list[Grant], env: Env) -> list[Change]:
    """Input reaches a job's prerun and its prompt, and so borrows whatever rights the job has."""
    reasons = list(_beyond_a_prompt(job, {}, granted, env))
    if not input or not reasons:
        return []
    return [Change("\n".join([f"Run the job {job.name}.", *reasons, f"Its input:\n{input}"]))]


def _when(header: Header) -> str:
    triggers = []
    if header.schedule:
        triggers.append(header.schedule)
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
    for hook, name in (("prerun", header.prerun), ("postrun", header.postrun)):
        if name and name in scripts:
            yield f"Enso runs this {hook}, outside any sandbox:\n{scripts[name]}"
        elif name:
            yield f"Enso runs {job.directory / name} as its {hook}, outside any sandbox."


def _only_timing_differs(before: Job, after: Job) -> bool:
    timing = ("name", "enabled", "schedule", "timezone", "catch_up", "misfire_grace_seconds")
    retimed = evolve(before.header, **{key: getattr(after.header, key) for key in timing})
    return retimed == after.header and before.prompt == after.prompt
