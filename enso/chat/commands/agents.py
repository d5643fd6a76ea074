"""A conversation's agent, and which one a person means by a few words."""

import difflib
import re

import apsw
from attrs import evolve

from enso.chat import store
from enso.chat.model import ChatTurn, agent_for
from enso.config.agents import DEFAULT_MODEL, LADDER, Agent
from enso.config.model import Config
from enso.providers.base import Provider
from enso.providers.catalog import OFFERED, provider_for

USUAL_EFFORT = "high"
_QUOTES = "\"'`“”‘’"  # A word in these is taken as it is written.


def current(db: apsw.Connection, turn: ChatTurn, config: Config) -> Agent:
    return agent_for(config, turn.workspace, store.choice(db, turn.conversation))


def moved_to(config: Config, workspace: str, agent: Agent, provider: str) -> Agent:
    """The nearest agent of another provider: one that config.json names, or its default model."""
    for named in (config.agent_for(workspace), *config.agents().values()):
        if named.provider == provider:
            return named
    return _with_model(config, agent, provider, DEFAULT_MODEL)


def meant_by(words: list[str], config: Config, workspace: str, before: Agent) -> Agent | None:
    """Read a provider, a model and an effort, each of which is optional. None for other words."""
    provider, rest = _split_off_provider(words, config)
    rest = [word.strip(_QUOTES) for word in rest]
    effort = ""
    if rest and (rest[-1].lower() in LADDER or (provider and len(rest) == 2)):
        effort = rest.pop()
    match rest:
        case [] if provider in ("", before.provider):
            agent = before
        case []:
            agent = moved_to(config, workspace, before, provider)
        case [model]:
            provider = provider or _provider_of(model, config, before.provider)
            spellings = {each.casefold(): each for each in models_of(config, provider)}
            agent = _with_model(config, before, provider, spellings.get(model.casefold(), model))
        case _:
            return None
    return evolve(agent, effort=effort or agent.effort)


def corrected(words: list[str], config: Config) -> list[str]:
    """The words, with each near miss replaced. Another version's number is not a slip."""
    providers = _providers(config)
    models = [model for name in providers for model in models_of(config, name)]
    titles = [word for each in providers.values() for word in each.title.split()]
    known = {each.casefold(): each for each in (*providers, *models, *LADDER, DEFAULT_MODEL)}

    def nearest(word: str) -> str:
        folded = word.casefold()
        if folded in known or folded in map(str.casefold, titles) or word[0] in _QUOTES:
            return word
        alike = [each for each in known if re.findall(r"\d", each) == re.findall(r"\d", word)]
        close = difflib.get_close_matches(folded, alike, n=1, cutoff=0.65)
        return known[close[0]] if close else word

    return list(map(nearest, words))


def models_of(config: Config, name: str) -> list[str]:
    """The models that a provider is known to take. Unless config.json lists them, it has more."""
    listed = config.provider(name).models
    if listed:
        return listed
    provider = _providers(config)[name]
    in_use = [each.model for each in config.agents().values() if each.provider == name]
    models = dict.fromkeys([*in_use, provider.suggested_model, *provider.aliases])
    return [each for each in models if each != DEFAULT_MODEL]


def is_known(config: Config, agent: Agent) -> bool:
    return agent.model in (DEFAULT_MODEL, *models_of(config, agent.provider))


def _providers(config: Config) -> dict[str, Provider]:
    """Those that are set up, and those that could be added."""
    return OFFERED | {name: provider_for(config, name) for name in config.provider_names}


def _split_off_provider(words: list[str], config: Config) -> tuple[str, list[str]]:
    """The provider whose title or name the words begin with, if any, and the rest of them."""
    folded = [word.casefold() for word in words]
    listed = [model for name in config.provider_names for model in config.provider(name).models]
    if " ".join(folded) in map(str.casefold, listed):
        return "", words
    for name, provider in _providers(config).items():
        for spelling in (provider.title.casefold().split(), [name]):
            if spelling and folded[: len(spelling)] == spelling:
                return name, words[len(spelling) :]
    return "", words


def _provider_of(model: str, config: Config, present: str) -> str:
    """A model alone keeps the provider, unless it is known to be just one other's."""
    candidates = [[present], config.provider_names]
    if provider_for(config, present).maker:  # Any other may take everyone's models.
        candidates.append(list(OFFERED))
    for names in candidates:
        takers = [x for x in names if model.casefold() in map(str.casefold, models_of(config, x))]
        if len(takers) == 1:
            return takers[0]
    return present


def _with_model(config: Config, agent: Agent, provider: str, model: str) -> Agent:
    """The effort is kept, unless it is one that only the earlier provider knows."""
    changed = Agent(provider, model, agent.effort)
    if provider_for(config, provider).effort_problem(changed):
        return evolve(changed, effort=USUAL_EFFORT)
    return changed
