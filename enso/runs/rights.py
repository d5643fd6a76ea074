"""Whether background work that an agent arranges would have more rights than the agent itself."""

from collections.abc import Iterator, Mapping

from enso.config.agents import Agent
from enso.config.model import Config
from enso.core.place import Place
from enso.engine import Env
from enso.outbox.places import is_bound


def background_agent(config: Config, workspace: str) -> Agent:
    """The agent for a new job or beat. A workspace's own comes first, as the narrower choice."""
    own = config.workspace(workspace).agent
    if own and own.triple:
        return own.triple
    return config.agent.background or config.defaults


def setting_changes(before: Mapping[str, object], after: Mapping[str, object]) -> list[str]:
    """A line for each setting that differs, like `model: opus → sonnet`."""
    changed = (key for key in after if before.get(key) != after[key])
    return [f"{key}: {_in_words(before.get(key))} → {_in_words(after[key])}" for key in changed]


def _in_words(value: object) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        value = ", ".join(value)
    return "none" if value in (None, "") else str(value)


def wider_rights(
    workspace: str, agent: Agent | None, notify: Place | None, allow: list[str], env: Env
) -> Iterator[str]:
    """Each way in which such work could do what its maker cannot, in words for a person."""
    maker = env.caller.agent
    if allow:
        yield f"It may do this without asking: {', '.join(allow)}"
    if workspace != env.caller.workspace:
        yield f"It runs in the workspace {workspace}, with that one's memory and grants."
    chosen = (env.config.agent_for(workspace), background_agent(env.config, workspace))
    usual = (maker and maker.provider, *(each.provider for each in chosen))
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
