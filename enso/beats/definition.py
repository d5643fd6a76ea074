"""What a person or an agent says a beat should be, and what makes that valid."""

from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from typing import Any

from attrs import evolve, fields_dict, frozen

from enso.authority.rules import ALLOW_DESCRIPTION
from enso.beats.model import GATE, OVERDUE, Beat
from enso.config.agents import OFFLINE, Agent
from enso.config.model import Config
from enso.config.rules import zone_problem
from enso.core.documents import converter, structure
from enso.core.errors import EnsoError, Invalid, check_size
from enso.core.fields import optional, required
from enso.core.place import Place
from enso.core.text import one_line
from enso.core.times import parse_instant, spoken
from enso.home.paths import Home
from enso.providers.catalog import agent_problems
from enso.runs.rules import MAX_SECONDS, mail_problems, setting_problems
from enso.schedules.schedule import Schedule

WHAT = "The beat"
_TEXTS = ("title", "instructions", "completion")
REMINDER_TITLE = 80  # Characters.
_FOR_AN_AGENT = ("gate", "gate_script", "llm_checks", "allow", "on_mail")
_INSTANTS = ("at", "expires_at", "followup_at")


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
    at: str | None = optional("For one moment: an ISO 8601 time. Give this or schedule.")
    schedule: str | None = optional("For repeated checks: five cron fields.")
    on_mail: str | None = optional(
        "Wake for each new mail that matches this search, like from:shop. It needs no schedule.",
    )
    timezone: str | None = optional("An IANA zone; by default the user's.")
    gate: str | None = optional("gate.sh, if that file will be written by hand.")
    gate_script: str | None = optional(
        "Bash text run at each check. Exit 0 wakes the agent with stdout as evidence; exit 1 is "
        "quiet. A beat with a gate starts paused, until `enso heartbeat resume`."
    )
    llm_checks: bool = optional("Must be true for a schedule without a gate.", False)
    agent: Agent | None = optional("By default the workspace's.")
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
    stored_at: datetime | None = None,
) -> Beat:
    """Check a definition and return its beat, which is not stored yet.

    The definition's workspace and destination must be filled in. Its `at` must not have passed,
    unless that is `stored_at`, which the beat has had all along.
    """
    assert given.workspace and given.notify
    check_size("The beat's text", sum(len(str(getattr(given, key)).encode()) for key in _TEXTS))
    agent = given.agent or config.agent_for(given.workspace)
    found = [*_problems(given, home, config), *saved_agent_problems(agent, config)]
    found += _reminder_problems(given) if reminder else _cost_problems(given)
    if found:
        raise Invalid(WHAT, found)
    zone = config.zone_for(given.timezone)
    instants = _instants(given, zone)
    if "at" in instants:
        instants["at"] = _new_or_kept(instants["at"], stored_at, now, zone)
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
        schedule=given.schedule or None,
        timezone=given.timezone or getattr(zone, "key", None),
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


def patched(beat: Beat, changes: dict[str, Any]) -> Definition:
    """A beat's definition with some keys replaced, or cleared by null."""
    known = fields_dict(Definition)
    present = {key: _plain(getattr(beat, key)) for key in known if key != "gate_script"}
    # What `show` prints may be edited and sent back, so what only Enso sets is passed over.
    ours = {*fields_dict(Beat), "directory", "warnings", "pending", "actions", "runs"} - {*known}
    changes = {key: value for key, value in changes.items() if key not in ours}
    if beat.reminder and isinstance(changes.get("instructions"), str):
        changes = {"title": one_line(changes["instructions"], REMINDER_TITLE)} | changes
    for key, rival in (("at", "schedule"), ("schedule", "at"), ("on_mail", "at")):
        if changes.get(key):
            present[rival] = None
    merged = {key: value for key, value in (present | changes).items() if value is not None}
    saved = {"workspace": beat.workspace, "notify": str(beat.notify)}
    return structure(saved | merged, Definition, WHAT)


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
    if given.on_mail:
        if given.at:
            yield "at: a beat that waits for mail takes followup_at for a set time"
        if (given.gate or given.gate_script) and not given.schedule:
            yield "gate: it needs a schedule, and waiting for mail needs no gate"
    elif bool(given.at) == bool(given.schedule):
        yield "at: give either at, for one moment, or schedule, for repeated checks"
    if given.timezone and (problem := zone_problem(given.timezone)):
        yield f"timezone: {problem}"
    if given.gate and given.gate != GATE:
        yield f'gate: write "{GATE}", or give the text of the script as gate_script'
    for key in ("timeout", "gate_timeout"):
        if not 1 <= getattr(given, key) <= MAX_SECONDS:
            yield f"{key}: must be from 1 to {MAX_SECONDS:,}"
    if given.schedule:
        try:
            Schedule.parse(given.schedule, config.zone)
        except EnsoError as error:
            yield f"schedule: {error}"


def _cost_problems(given: Definition) -> Iterator[str]:
    if given.schedule and not (given.gate or given.gate_script or given.llm_checks):
        yield "llm_checks: without a gate every check runs the agent; add one, or set this true"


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
    instant = parse_instant(text, zone)
    if not 1970 < instant.year < 9999:
        raise EnsoError(f"{text!r} is too far from today.")
    return instant
