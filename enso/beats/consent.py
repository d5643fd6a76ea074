"""What an agent needs consent for when it creates or changes a beat."""

from collections.abc import Iterator

from attrs import asdict

from enso.authority.model import Grant
from enso.beats.details import overview
from enso.beats.model import Beat
from enso.operations import Change, Env
from enso.outbox.places import destination_changes
from enso.runs.rights import setting_changes, wider_rights

_WHAT_IT_DOES = (
    "title",
    "instructions",
    "completion",
    "allowed_actions",
    "workspace",
    "agent",
    "notify",
    "allow",
    "gate",
    "watch",
    "on_mail",
)


def beat_changes(
    before: Beat | None, after: Beat, gate_script: str | None, granted: list[Grant], env: Env
) -> list[Change]:
    """A beat that is only a prompt, with no more rights than its maker, needs none."""
    is_same = before and all(getattr(before, key) == getattr(after, key) for key in _WHAT_IT_DOES)
    if is_same and not gate_script:
        return []
    if after.reminder:
        changes = destination_changes(after.notify, env)
        return [Change(f"{each.text}, as a reminder:\n{after.instructions}") for each in changes]
    rights = _rights(after, granted, env)
    checks = list(_check_changes(before, after, gate_script))
    if not rights and not checks:
        return []
    if before:
        had = _rights(before, granted, env)
        settings = setting_changes(_settings(before, env), _settings(after, env))
        gained = (each for each in rights if each not in had)
        lines = [f"Change {before.ref}: {after.title}", *settings, *gained, *checks]
    else:
        lines = [f"Follow this up: {after.title}", *rights, *checks]
        if after.schedule:
            lines.append(f"It checks {overview(after, env.config.zone).schedule_words}.")
        if after.on_mail:
            lines.append(f"It wakes for new mail that matches: {after.on_mail}")
    if before is None or before.instructions != after.instructions:
        lines.append(f"Its instructions:\n{after.instructions}")
    return [Change("\n".join(lines))]


def _rights(beat: Beat, granted: list[Grant], env: Env) -> list[str]:
    allow = [*beat.allow, *(grant.label for grant in granted)]
    return list(wider_rights(beat.workspace, beat.agent, beat.notify, allow, env))


def _check_changes(before: Beat | None, after: Beat, gate_script: str | None) -> Iterator[str]:
    if gate_script:
        yield f"Enso runs this check, outside any sandbox:\n{gate_script}"
    elif after.watch and after.watch != (before and before.watch):
        yield f"Enso runs this now and at each check, outside any sandbox:\n{after.watch}"
    elif before and (before.gate, before.watch) != (after.gate, after.watch):
        yield "Its check is switched on." if after.gate else "Its check is taken away."


def _settings(beat: Beat, env: Env) -> dict[str, object]:
    """What a question may show as changed, besides the texts that get lines of their own."""
    apart = ("instructions", "agent", "gate", "watch")
    settings = {key: getattr(beat, key) for key in _WHAT_IT_DOES if key not in apart}
    schedule = overview(beat, env.config.zone).schedule_words
    return settings | asdict(beat.agent) | {"schedule": schedule}
