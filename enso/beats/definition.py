"""What a person or an agent says a beat should be, and what makes that valid."""

from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from typing import Any

from attrs import evolve, fields_dict, frozen

from enso.authority.rules import ALLOW_DESCRIPTION
from enso.beats.details import BeatDetail
from enso.beats.model import GATE, OVERDUE, Beat
from enso.config.agents import OFFLINE, Agent
from enso.config.model import Config
from enso.config.rules import zone_problem
from enso.core.documents import converter, structure
from enso.core.errors import EnsoError, Invalid, check_size
from enso.core.fields import optional, required
from enso.core.place import Place
from enso.core.text import one_line
from enso.core.times import spoken
from enso.home.paths import Home
from enso.providers.catalog import agent_problems
from enso.runs.rights import background_agent
from enso.runs.rules import MAX_SECONDS, mail_problems, setting_problems
from enso.schedules.moments import is_time_alone, parse_moment
from enso.schedules.rule import is_rule
from enso.schedules.schedule import new_schedule
from enso.schedules.starts import moved

WHAT = "The beat"
_TEXTS = ("title", "instructions", "completion")
REMINDER_TITLE = 80  # Characters.
_FOR_AN_AGENT = ("gate", "gate_script", "watch", "llm_checks", "allow", "on_mail")
_INSTANTS = ("at", "expires_at", "followup_at")
_WATCHED_BY_DEFAULT = "0 * * * *"
_MAX_COMMAND = 16 * 1024
AT = "A time, like 'tomorrow 9am' or ISO 8601. With repeat, the first."
REPEAT = "An iCalendar rule counted from at, like FREQ=WEEKLY;INTERVAL=2."
SCHEDULE = "Five cron fields, instead of at."


@frozen
class Definition:
    title: str = required("A few words that name the situation.")
    instructions: str = required(
        "What to do on waking, complete in itself: that agent will not see this."
    )
    completion: str = required("What must be true for the beat to be finished.")
    allowed_actions: str | list[str] = required(
        "What the user has allowed, such as 'message me'. Nothing else is."
    )
    workspace: str | None = optional("By default the current one.")
    at: str | None = optional(AT)
    repeat: str | None = optional(REPEAT)
    schedule: str | None = optional(SCHEDULE)
    watch: str | None = optional(
        "A command run now and at each check (by default hourly). A change in its output wakes "
        "the agent, with the difference."
    )
    on_mail: str | None = optional(
        "Wake for each new mail that matches this search, like from:shop. It needs no schedule.",
    )
    timezone: str | None = optional("An IANA zone; by default the user's.")
    gate: str | None = optional("gate.sh, if that file will be written by hand.")
    gate_script: str | None = optional(
        "Instead of watch: bash that exits 0 to wake the agent, or 1. It starts paused."
    )
    llm_checks: bool = optional("Must be true for a schedule without watch or a gate.", False)
    agent: Agent | None = optional("By default the one for background work.")
    notify: Place | None = optional("Where its messages go; by default this chat.")
    expires_at: str | None = optional("When to give up and tell the user.")
    followup_at: str | None = optional("When to wake the agent even if the gate is quiet.")
    timeout: int = optional("Seconds for one run of the agent.", 900)
    gate_timeout: int = optional("Seconds for the gate.", 120)
    allow: list[str] | None = optional(ALLOW_DESCRIPTION)


converter.register_structure_hook(
    str | list[str],
    lambda value, _: converter.structure(value, list[str] if isinstance(value, list) else str),
)


def drafted(
    given: Definition,
    home: Home,
    config: Config,
    now: datetime,
    *,
    reminder: bool = False,
    stored: Beat | None = None,
) -> Beat:
    """Check a definition and return its beat, which is not stored yet.

    The definition's workspace and destination must be filled in. A time or schedule that it
    shares with the `stored` beat is not judged again.
    """
    assert given.workspace and given.notify
    check_size("The beat's text", sum(len(str(getattr(given, key)).encode()) for key in _TEXTS))
    agent = given.agent or background_agent(config, given.workspace)
    found = [*_problems(given, home, config), *saved_agent_problems(agent, config)]
    found += _reminder_problems(given) if reminder else _cost_problems(given)
    if found:
        raise Invalid(WHAT, found)
    zone = config.zone_for(given.timezone)
    schedule = _schedule(given, stored, zone)
    instants = _instants(evolve(given, at=None) if schedule else given, zone)
    if "at" in instants:
        instants["at"] = _new_or_kept(instants["at"], stored.at if stored else None, now, zone)
    allowed = given.allowed_actions
    gated = bool(given.gate or given.gate_script)
    beat = Beat(
        id=0,
        ref="",
        state="paused" if gated else "active",
        revision=1,
        title=one_line(given.title),
        instructions=given.instructions.strip(),
        completion=given.completion.strip(),
        allowed_actions=allowed.strip() if isinstance(allowed, str) else "\n".join(allowed),
        workspace=given.workspace,
        agent=agent,
        notify=given.notify,
        created_at=now,
        schedule=schedule,
        timezone=given.timezone or None,
        home_zone=str(config.zone),
        watch=(given.watch or "").replace("\r\n", "\n").strip() or None,
        gate=GATE if gated else None,
        llm_checks=given.llm_checks,
        timeout=given.timeout,
        gate_timeout=given.gate_timeout,
        allow=given.allow or [],
        reminder=reminder,
        on_mail=given.on_mail or None,
        **instants,
    )
    return evolve(beat, next_at=beat.at or beat.slot_after(now))


def patched(beat: Beat, changes: dict[str, Any], config: Config) -> Definition:
    """A beat's definition with some keys replaced, or cleared by null."""
    known = fields_dict(Definition)
    present = {key: _plain(getattr(beat, key)) for key in known if key in fields_dict(Beat)}
    # What `show` prints may be edited and sent back, so what only Enso sets is passed over.
    ours = fields_dict(BeatDetail).keys() - known.keys()
    changes = {key: value for key, value in changes.items() if key not in ours}
    for alias, key in (("text", "instructions"), ("repeat", "schedule")):
        if alias in changes:
            changes[key] = changes.pop(alias)
    if beat.reminder and isinstance(changes.get("instructions"), str):
        changes = {"title": one_line(changes["instructions"], REMINDER_TITLE)} | changes
    if changes.get("schedule") or changes.get("on_mail"):
        present["at"] = None
    if changes.get("watch"):
        present["gate"] = None
    if changes.get("gate") or changes.get("gate_script"):
        present["watch"] = None
    if changes.get("at") and "schedule" not in changes:
        present["schedule"] = None
    merged = {key: value for key, value in (present | changes).items() if value is not None}
    saved = {"workspace": beat.workspace, "notify": str(beat.notify)}
    given = structure(saved | merged, Definition, WHAT)
    if beat.schedule and given.at and "schedule" not in changes:
        return _moved_to(given, given.at, beat, config)
    if beat.at and not changes.get("at") and _lacks_start(given):
        return evolve(given, at=beat.at.isoformat())
    return given


def _moved_to(given: Definition, at: str, beat: Beat, config: Config) -> Definition:
    """A new `at` moves what repeats. Only an agent's checks by cron give way to a single date."""
    assert beat.schedule
    if not (beat.reminder or is_rule(beat.schedule) or is_time_alone(at)):
        return given
    is_known = given.timezone and not zone_problem(given.timezone)
    zone = config.zone_for(given.timezone if is_known else None)
    return evolve(given, at=None, schedule=moved(beat.schedule, at, zone))


def _lacks_start(given: Definition) -> bool:
    """Whether it is a rule with no time of its own, and so repeats the beat's one moment."""
    rule = (given.schedule or "").strip().upper()
    return is_rule(rule) and "DTSTART" not in rule and "BYHOUR" not in rule


def _plain(value: object) -> object:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, Place):
        return str(value)
    return converter.unstructure(value)


def saved_agent_problems(agent: Agent, config: Config) -> Iterator[str]:
    # A reminder set before there was a config.json stays with the offline agent.
    problems = () if agent == OFFLINE else agent_problems(config, agent)
    return (f"agent: {problem}" for problem in problems)


def _problems(given: Definition, home: Home, config: Config) -> Iterator[str]:
    yield from (f"{key}: must not be empty" for key in _TEXTS if not getattr(given, key).strip())
    yield from setting_problems(home, given.workspace or "", given.notify, given.allow or ())
    yield from mail_problems(given.on_mail, given.workspace or "", config)
    schedule = given.repeat or given.schedule or ""
    is_gated = given.gate or given.gate_script
    if given.repeat and given.schedule:
        yield "repeat: give either repeat or schedule"
    if given.at and schedule and not is_rule(schedule.strip()):
        yield "at: give either at or a cron line; to repeat from at, use a rule like FREQ=DAILY"
    if given.on_mail:
        if given.at and not schedule:
            yield "at: a beat that waits for mail takes followup_at for a set time"
        if is_gated and not schedule:
            yield "gate: it needs a schedule, and waiting for mail needs no gate"
    elif not (given.at or schedule or given.watch):
        yield "at: give either at, for one moment, or repeat, schedule or watch"
    if given.watch and is_gated:
        yield "watch: give either watch or a gate"
    if given.watch and not (
        0 < len(given.watch.strip()) <= _MAX_COMMAND and "\0" not in given.watch
    ):
        yield f"watch: must be a command of up to {_MAX_COMMAND:,} characters"
    if given.timezone and (problem := zone_problem(given.timezone)):
        yield f"timezone: {problem}"
    if given.gate and given.gate != GATE:
        yield f'gate: write "{GATE}", or give the text of the script as gate_script'
    for key in ("timeout", "gate_timeout"):
        if not 1 <= getattr(given, key) <= MAX_SECONDS:
            yield f"{key}: must be from 1 to {MAX_SECONDS:,}"


def _schedule(given: Definition, stored: Beat | None, zone: tzinfo) -> str | None:
    text = given.repeat or given.schedule
    if not text:
        return _WATCHED_BY_DEFAULT if given.watch and not given.at else None
    if stored and text == stored.schedule and not given.at:
        return text
    try:
        return new_schedule(text, given.at, zone)
    except EnsoError as error:
        raise Invalid(WHAT, [f"{'repeat' if given.repeat else 'schedule'}: {error}"]) from None


def _cost_problems(given: Definition) -> Iterator[str]:
    is_allowed = given.gate or given.gate_script or given.watch or given.llm_checks
    if (given.repeat or given.schedule) and not is_allowed:
        yield (
            "llm_checks: without a gate every check runs the agent; add a command to watch, or "
            "set this true (--llm-checks)"
        )


def _reminder_problems(given: Definition) -> Iterator[str]:
    for key in _FOR_AN_AGENT:
        if getattr(given, key):
            yield f"{key}: a reminder only sends its text; create a beat instead"
    if given.agent != OFFLINE:
        yield "agent: a reminder starts no agent; create a beat instead"


def _new_or_kept(at: datetime, stored: datetime | None, now: datetime, zone: tzinfo) -> datetime:
    """A time that has passed is most likely a wrong date or zone, so it is refused if it is new."""
    # What `show` prints has no fractions of a second, and may be sent back.
    if stored and abs(at - stored) < timedelta(seconds=1):
        return stored
    if now - at > OVERDUE:
        problem = f"at: {spoken(at, zone)} has passed; it is now {spoken(now, zone)}"
        raise Invalid(WHAT, [problem])
    return at


def _instants(given: Definition, zone: tzinfo) -> dict[str, Any]:
    instants = {}
    found = []
    for key in _INSTANTS:
        try:
            text = getattr(given, key)
            if text:
                instants[key] = moment(text, zone)
        except EnsoError as error:
            found.append(f"{key}: {error}")
    if {"at", "expires_at"} <= instants.keys() and instants["expires_at"] <= instants["at"]:
        found.append("expires_at: must be later than at")
    if found:
        raise Invalid(WHAT, found)
    return instants


def moment(text: str, zone: tzinfo) -> datetime:
    """A beat's time. In ISO 8601, a date alone is that day's start."""
    return parse_moment(text, zone, needs_time=not text.strip()[:4].isdecimal())
