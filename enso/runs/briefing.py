"""What each new session of a job, a beat or a stage is told: the profile, and its rights."""

import logging

from attrs import evolve

from enso.authority import store as grants
from enso.authority.approver import Asker
from enso.authority.rules import Rule, narrowed
from enso.core.text import one_line
from enso.engine import Env
from enso.providers.model import Turn

RIGHTS_HEADER = "[Rights — what this run may do beyond its sandbox and `enso`, without asking]"
log = logging.getLogger(__name__)


async def briefed(env: Env, turn: Turn, asker: Asker) -> Turn:
    """The turn with both after its opening paragraph, which says what kind of run it is.

    A session that is resumed has had them, so they are only kept ready in case it is lost.
    """
    blocks = (await _profile(env, turn, asker), await _rights(env, turn, asker))
    briefing = "\n\n".join(filter(None, blocks))
    if turn.session:
        preface = "\n\n".join(filter(None, (turn.new_session_preface, briefing)))
        return evolve(turn, new_session_preface=preface)
    opening, _, rest = turn.prompt.partition("\n\n")
    return evolve(turn, prompt=f"{opening}\n\n{briefing}\n\n{rest}")


async def _profile(env: Env, turn: Turn, asker: Asker) -> str:
    """A fault in memory must not cost the run."""
    try:
        whose = (turn.workspace, asker.source, asker.to.place)
        return await env.db.read(env.parts.profile_block, *whose)
    except Exception:
        log.exception("The profile could not be read for %s", asker.source)
        return ""


async def _rights(env: Env, turn: Turn, asker: Asker) -> str:
    rules = [*map(Rule.parse, asker.allow), *await env.db.read(grants.rules_for, asker.scopes)]
    lines = [RIGHTS_HEADER]
    lines += dict.fromkeys(f"- {one_line(rule.label, 500)}" for rule in rules)
    if env.config.is_for_guests(turn.workspace):
        lines.append("- search the web")
    elif not rules:
        lines.append("Nothing.")
    if narrowed(rules) != rules:
        lines.append("Work that has read mail may still search, but reaches only named hosts.")
    if env.config.asks_about_tools(turn.workspace):
        lines.append("For more the owner is asked, who may not be there to answer.")
    return "\n".join(lines)
