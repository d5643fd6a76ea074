"""Agent triples, and what each provider makes of an effort."""

import re

from attrs import evolve, field, frozen

PROVIDERS = ("claude", "codex", "grok", "agy", "opencode")
LADDER = ("low", "medium", "high", "xhigh", "max", "ultra")

# The top rung by provider and model; the first pattern that matches the model id counts.
_CEILINGS = {
    "claude": [("", "max")],
    "codex": [("luna", "max"), ("astra|sol|terra|daybreak", "ultra"), ("", "xhigh")],
    "grok": [("", "xhigh")],
    "agy": [("", "high")],
}


def _trimmed(text: str) -> str:
    return text.strip()


def _folded(text: str) -> str:
    return text.strip().lower()


@frozen
class Agent:
    provider: str = field(converter=_folded)
    model: str = field(converter=_trimmed)
    effort: str = field(converter=_trimmed)

    def __str__(self) -> str:
        return f"{self.provider} {self.model} {self.effort}"

    @property
    def label(self) -> str:
        """The agent as chat shows it, with a model id short enough for a phone."""
        name = self.model.rpartition("/")[2]
        short = name if len(name) <= 24 else f"{name[:15]}…{name[-8:]}"
        return f"{self.provider} · {short} · {self.effort}"


OFFLINE = Agent("offline", "none", "none")


def embedded_effort(agent: Agent) -> str | None:
    """The effort that an Antigravity model id carries, if it does."""
    suffix = agent.model.rpartition("-")[2]
    return suffix if agent.provider == "agy" and suffix in LADDER[:3] else None


def effort_problem(agent: Agent) -> str | None:
    if agent.provider in _CEILINGS and agent.effort.lower() not in LADDER:
        return f"effort {agent.effort!r} is not one of {', '.join(LADDER)}"
    return None


def normalized(agent: Agent, ceiling: str | None = None) -> Agent:
    """The agent with the effort its provider will really use. OpenCode's is an exact variant."""
    if effort := embedded_effort(agent):
        return evolve(agent, effort=effort)
    if agent.provider not in _CEILINGS or effort_problem(agent):
        return agent
    known = (top for pattern, top in _CEILINGS[agent.provider] if re.search(pattern, agent.model))
    return evolve(agent, effort=min(agent.effort.lower(), ceiling or next(known), key=LADDER.index))
