"""A conversation's agent, and the command `model`, which chooses it."""

import apsw
from attrs import evolve

from enso.chat import store
from enso.chat.commands.base import Command, prefix_of, words_of
from enso.chat.model import ChatTurn, agent_for
from enso.config.agents import DEFAULT_MODEL, LADDER, Agent
from enso.config.model import Config
from enso.core.text import one_line
from enso.providers.catalog import agent_problems, effective, provider_for

USUAL_EFFORT = "high"


def current(db: apsw.Connection, turn: ChatTurn, config: Config) -> Agent:
    return agent_for(config, turn.workspace, store.choice(db, turn.conversation))


def moved_to(config: Config, workspace: str, agent: Agent, provider: str) -> Agent:
    """The nearest agent of another provider: one that config.json names, or its default model."""
    for named in (config.agent_for(workspace), *config.agents().values()):
        if named.provider == provider:
            return named
    return _with_model(config, agent, provider, DEFAULT_MODEL)


@Command(
    "model",
    "list the agents, or choose one for this conversation",
    takes_words=True,
    for_guests=True,
)
def model(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    """A model's name alone keeps the provider, unless just one other provider lists it."""
    name = f"{prefix_of(turn)}model"
    how = (
        f"Send `{name} MODEL` or `{name} PROVIDER MODEL EFFORT` to change it here, or "
        f"`{name} default` to go back."
    )
    before = current(db, turn, config)
    agent: Agent | None
    match words_of(turn).split():
        case []:
            return "\n\n".join([f"Agent: `{effective(config, before)}`", _choices(config), how])
        case [word] if word.lower() == "default":
            agent = None
        case [word] if _listing(config, word) or word.lower() not in config.provider_names:
            listing = _listing(config, word)
            if len(listing) == 1:
                (provider,) = listing
            else:
                provider = before.provider
            agent = _with_model(config, before, provider, listing.get(provider, word))
        case [provider, model, effort]:
            agent = Agent(provider.lower(), model, effort)
        case _:
            return f"Not changed: an agent is a provider, a model and an effort. {how}"
    if agent is not None:
        problems = list(agent_problems(config, agent))
        if problems:
            return f"Not changed: {one_line('; '.join(problems), 600)}."
    store.choose(db, turn.conversation, agent)
    chosen = effective(config, current(db, turn, config))
    return f"From the next turn, this conversation uses {chosen.label}."


def _listing(config: Config, word: str) -> dict[str, str]:
    """The providers that list this model, each with its own spelling of it."""
    listing = {}
    for name in config.provider_names:
        for model in config.provider(name).models:
            if model.casefold() == word.casefold():
                listing[name] = model
    return listing


def _with_model(config: Config, agent: Agent, provider: str, model: str) -> Agent:
    """The effort is kept, unless it is one that only the earlier provider knows."""
    changed = Agent(provider, model, agent.effort)
    if provider_for(config, provider).effort_problem(changed):
        return evolve(changed, effort=USUAL_EFFORT)
    return changed


def _choices(config: Config) -> str:
    lines = []
    for name in config.provider_names:
        models = ", ".join(f"`{each}`" for each in config.provider(name).models)
        lines.append(f"- `{name}`: {models or 'any of its models'}")
    if not lines:
        return "No provider is set up yet."
    return "\n".join([*lines, "", f"Efforts: {', '.join(LADDER)}"])
