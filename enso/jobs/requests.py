"""Requests to create or change a job, and what they put into its files."""

import re
from datetime import tzinfo

from attrs import Factory, asdict, evolve, fields_dict, frozen

from enso.authority.rules import ALLOW_DESCRIPTION
from enso.config.rules import zone_problem
from enso.core.errors import EnsoError
from enso.core.fields import optional, required
from enso.core.place import Place
from enso.engine import Env
from enso.jobs import rules
from enso.jobs.model import Header
from enso.runs.rights import background_agent
from enso.schedules.schedule import new_schedule
from enso.schedules.starts import moved


@frozen
class JobRequest:
    name: str = required("A short name, like morning-inbox.")
    prompt: str | None = optional(
        "What the agent does on each run, complete in itself: it will not see this conversation. "
        "Its final answer is sent to this chat."
    )
    schedule: str | None = optional("Five cron fields, like '0 9 * * 1-5', or @daily.")
    repeat: str | None = optional("Or an iCalendar rule, like FREQ=WEEKLY;INTERVAL=2.")
    at: str | None = optional("The rule's first time, like 'Friday 7am'.")
    events: bool | None = optional(
        "Run once for each event posted to its webhook, with the body in place of {{input}} in the "
        "prompt. It then needs no schedule. The owner gets the address from `enso job hook NAME`."
    )
    on_mail: str | None = optional(
        "Run once for each new mail that matches this search, or * for all. It needs no schedule."
    )
    title: str | None = optional("A name for people; by default the short one.")
    timezone: str | None = optional("An IANA zone; by default the user's.")
    workspace: str | None = optional("By default the current one.")
    enabled: bool | None = optional("By default true.")
    provider: str | None = optional("With model and effort; by default the usual agent.")
    model: str | None = None
    effort: str | None = None
    notify: str | None = optional("Where messages and alerts go; by default this chat.")
    deliver: bool | None = optional("False only records its final answer.")
    prerun_script: str | None = optional(
        "Bash text run first. Exit 0 starts the agent, with stdout in place of {{prerun_output}} "
        "in the prompt; exit 1 means nothing to do; anything else is a failure."
    )
    postrun_script: str | None = optional(
        "Bash text run last, with the agent's output on stdin. Exit 0 accepts; exit 10 sends its "
        "stdout to the agent as a follow-up; anything else fails the run."
    )
    allow: list[str] | None = optional(ALLOW_DESCRIPTION)
    timeout: int | None = optional("Seconds for all the agent's turns; by default 900.")
    prerun_timeout: int | None = None
    postrun_timeout: int | None = None
    max_followups: int | None = None
    concurrency_group: str | None = optional("Jobs of one group never run at the same time.")
    catch_up: bool | None = optional("Run once after downtime that hid a slot.")
    misfire_grace_seconds: int | None = None
    project: str | None = optional("With stage, makes it a stage job of the task board.")
    stage: str | None = None
    text: str | None = optional("A whole JOB.md, to which the other fields are applied.")


@frozen
class UpdateJob(JobRequest):
    unset: list[str] = Factory(list)


@frozen
class UpdateJobs(UpdateJob):
    others: list[str] = Factory(list)  # The jobs that get the same change as `name`.

    def each(self) -> list[UpdateJob]:
        return [evolve(self, name=name) for name in dict.fromkeys([self.name, *self.others])]


def new_name(request: JobRequest) -> str:
    name = re.sub(r"\s+", "-", request.name.strip().lower())
    if name.startswith("enso-"):
        raise EnsoError("Names that start with enso- are kept for Enso's own jobs.")
    return name


def check_trigger(request: JobRequest) -> None:
    """Refuse a new job that nothing would start, in terms of flags rather than of its file."""
    timing = (request.schedule, request.repeat, request.at, request.text)
    others = (request.events, request.on_mail is not None, request.project, request.stage)
    if not any((*timing, *others)):
        raise EnsoError(
            "A job needs a schedule, or something else that starts it.",
            hint="Add --repeat daily --at 9am, --schedule CRON, --events or --on-mail.",
        )


def defaults(request: JobRequest, env: Env) -> dict[str, object]:
    """The header's keys that a new job has unless the request gives them."""
    if request.text:  # A whole JOB.md says all that it means to.
        return {}
    config = env.config
    origin = env.caller.origin
    project = config.projects.get(request.project or "")
    workspace = request.workspace or (project.workspace if project else env.caller.workspace)
    stated: dict[str, object] = {"name": request.name, "workspace": workspace, "enabled": True}
    header = Header(request.name, workspace, True, project=request.project, stage=request.stage)
    agent = config.agent_for(workspace) if project else background_agent(config, workspace)
    is_usual_provider = (request.provider or agent.provider).lower() == agent.provider
    if rules.needs_agent(header, config) and is_usual_provider:
        stated |= asdict(agent)
    if origin:  # With its topic, but not its thread: what recurs would soon be buried there.
        stated["notify"] = Place(origin.transport, origin.channel, origin.topic or "")
    if origin and not project:
        stated["deliver"] = True
    return stated


def header_changes(request: JobRequest, before: Header | None, env: Env) -> dict[str, object]:
    """The header's keys to set, or to remove where None."""
    given = asdict(request) | {"name": request.title, "schedule": _schedule(request, before, env)}
    changes = {key: given[key] for key in fields_dict(Header) if given.get(key) is not None}
    if request.on_mail == "":
        changes["on_mail"] = "*"
    if isinstance(request, UpdateJob):
        changes = dict.fromkeys(key.replace("-", "_") for key in request.unset) | changes
    return changes | {file.removesuffix(".sh"): file for file in scripts(request)}


def scripts(request: JobRequest) -> dict[str, str]:
    """The scripts to write, by the names of their files."""
    given = {"prerun.sh": request.prerun_script, "postrun.sh": request.postrun_script}
    return {file: script for file, script in given.items() if script}


def _schedule(request: JobRequest, before: Header | None, env: Env) -> str | None:
    """The text of the schedule that the request gives, if any. `at` alone moves the present one."""
    if request.schedule and request.repeat:
        raise EnsoError("Give either --schedule or --repeat.")
    given = request.repeat or request.schedule
    if given:
        return new_schedule(given, request.at, _zone(request, before, env))
    if not request.at:
        return request.schedule
    if before is None or before.schedule is None:
        raise EnsoError(
            "A job recurs, so --at needs --repeat, such as --repeat daily.",
            hint="For something that happens once, see: enso heartbeat --help",
        )
    zone = _zone(request, before, env)
    try:
        return moved(before.schedule, request.at, zone)
    except EnsoError as error:
        raise EnsoError(error.message, hint="Give both --repeat and --at.") from None


def _zone(request: JobRequest, before: Header | None, env: Env) -> tzinfo:
    timezone = request.timezone or (before.timezone if before else None)
    if timezone and (problem := zone_problem(timezone)):
        raise EnsoError(f"timezone: {problem}")
    return env.config.zone_for(timezone)
