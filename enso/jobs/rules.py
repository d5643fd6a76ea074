"""What makes a JOB.md valid. Each problem starts with the key it is about."""

import re
from collections.abc import Iterator

import attrs

from enso.config.model import Config
from enso.config.rules import zone_problem
from enso.core.errors import EnsoError
from enso.home.paths import Home
from enso.jobs.model import Header
from enso.providers.catalog import agent_problems
from enso.runs.rules import MAX_SECONDS, mail_problems, setting_problems
from enso.schedules.schedule import Schedule

_RANGES = {
    "timeout": (1, MAX_SECONDS),
    "prerun_timeout": (1, MAX_SECONDS),
    "postrun_timeout": (1, MAX_SECONDS),
    "misfire_grace_seconds": (0, 366 * 86_400),
    "max_followups": (0, 100),
}
_GROUP = re.compile(r"\w[\w.-]{0,63}", re.ASCII)  # It names a lock file.
_TRIPLE = ("provider", "model", "effort")


def schedule_of(header: Header, config: Config) -> Schedule | None:
    zone = config.zone_for(header.timezone)
    if header.schedule:
        return Schedule.parse(header.schedule, zone)
    return None


def problems(header: Header, prompt: str, home: Home, config: Config) -> Iterator[str]:
    yield from setting_problems(home, header.workspace, header.notify, header.allow)
    yield from _timing(header, config)
    yield from _stage(header, config)
    if needs_agent(header, config):
        yield from _agent(header, config)
        if not prompt:
            yield "prompt: write what the agent should do below the closing --- line"
    else:
        stated = (key for key in _TRIPLE if getattr(header, key))
        yield from (f"{key}: this stage runs no model, so remove the line" for key in stated)
    for key, (least, most) in _RANGES.items():
        if not least <= getattr(header, key) <= most:
            yield f"{key}: must be from {least} to {most:,}"
    group = header.concurrency_group
    if group and not _GROUP.fullmatch(group):
        yield "concurrency_group: use up to 64 letters, digits, dots, hyphens and underscores"


def needs_agent(header: Header, config: Config) -> bool:
    project = config.projects.get(header.project or "")
    stage = project.stage(header.stage or "") if project else None
    return stage is None or stage.kind not in ("command", "integration")


def _timing(header: Header, config: Config) -> Iterator[str]:
    if header.timezone and (problem := zone_problem(header.timezone)):
        yield f"timezone: {problem}"
    if not (header.schedule or header.project or header.stage or header.events or header.on_mail):
        yield 'schedule: is required; add a line like schedule: "0 9 * * 1-5", or events: true'
    if header.events and header.stage:
        yield "events: a stage job takes its work from the board, so remove the line"
    if header.on_mail and header.stage:
        yield "on_mail: a stage job takes its work from the board, so remove the line"
    yield from mail_problems(header.on_mail, header.workspace, config)
    try:
        schedule_of(attrs.evolve(header, timezone=None), config)
    except EnsoError as error:
        yield f"schedule: {error}"


def _stage(header: Header, config: Config) -> Iterator[str]:
    if not (header.project or header.stage):
        return
    project = config.projects.get(header.project or "")
    if not project:
        yield f"project: name one from config.json ({', '.join(config.projects) or 'it has none'})"
    elif header.stage not in (served := [s.name for s in project.stages if not s.human]):
        yield f"stage: name one of {header.project}'s that is not human ({', '.join(served)})"


def _agent(header: Header, config: Config) -> Iterator[str]:
    if header.agent is None:
        for key in _TRIPLE:
            if not getattr(header, key):
                yield f"{key}: is required; add a line like {key}: {getattr(config.defaults, key)}"
        return
    for problem in agent_problems(config, header.agent):
        key, _, rest = problem.partition(" ")
        yield f"{key}: {rest}" if key in _TRIPLE else f"model: {problem}"
