"""What an agent needs consent for when it creates or changes a beat."""

from enso.authority.model import Grant
from enso.beats.model import Beat
from enso.operations import Change, Env
from enso.outbox.places import destination_changes
from enso.runs.rights import wider_rights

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
    allow = [*after.allow, *(grant.label for grant in granted)]
    reasons = list(wider_rights(after.workspace, after.agent, after.notify, allow, env))
    if gate_script:
        reasons.append(f"Enso runs this gate, outside any sandbox:\n{gate_script}")
    elif before and before.gate != after.gate:
        reasons.append("Its gate is switched on." if after.gate else "Its gate is taken away.")
    if not reasons:
        return []
    if after.on_mail:
        reasons.append(f"It wakes for new mail that matches: {after.on_mail}")
    if before:
        head = f"Change {before.ref}: {after.title}"
    else:
        head = f"Create a beat: {after.title}"
    return [Change("\n".join([head, *reasons, f"Its instructions:\n{after.instructions}"]))]
