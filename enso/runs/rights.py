"""Whether background work that an agent arranges would have more rights than the agent itself."""

from collections.abc import Iterator

from enso.config.agents import Agent
from enso.core.place import Place
from enso.engine import Env
from enso.outbox.places import is_bound


def wider_rights(
    workspace: str, agent: Agent | None, notify: Place | None, allow: list[str], env: Env
) -> Iterator[str]:
    """Each way in which such work could do what its maker cannot, in words for a person."""
    maker = env.caller.agent
    if allow:
        yield f"It may do this without asking: {', '.join(allow)}"
    if workspace != env.caller.workspace:
        yield f"It runs in the workspace {workspace}, with that one's memory and grants."
    usual = (maker and maker.provider, env.config.agent_for(workspace).provider)
    if agent and agent.provider not in usual:
        yield f"It runs on {agent.provider}, with that CLI's flags."
    if notify and not is_bound(notify, env):
        yield f"It reports to {notify}, which is not one of its own bound chats."


def check_tool_rules(allow: object, env: Env) -> None:
    """Refuse a `tool:` rule that would cover nothing. Other faults are the settings' to name.

    Only a change is checked, so that to remove a server breaks no job or beat.
    """
    for text in allow if isinstance(allow, list) else ():
        if str(text).startswith("tool:"):
            env.parts.check_tool_rule(text.removeprefix("tool:"))
