"""The commands `model` and `think`, which choose a conversation's agent, and their buttons."""

import shutil

import apsw
from attrs import evolve, frozen

from enso.chat import store
from enso.chat.commands import agents
from enso.chat.commands.base import Command, prefix_of, words_of
from enso.chat.model import ChatTurn
from enso.config.agents import LADDER, OFFLINE, Agent
from enso.config.model import Config
from enso.core.documents import to_json
from enso.core.errors import EnsoError
from enso.core.text import as_code, one_line
from enso.operations import Env, needs_consent, operation, perform
from enso.outbox.model import Action, Offer
from enso.providers.catalog import OFFERED, agent_problems, effective, provider_for
from enso.transports.base import Incoming

MAX_BUTTONS = 10
MAX_LABEL = 60
MAX_WORDS = 300  # Characters.
_EVERYDAY_EFFORTS = ("low", "medium", "high")
_THINKING = {"off": "low", "less": "low", "on": "high", "hard": "high", "harder": "xhigh"}
_NO_CLI = "No agent CLI is set up yet. Install one, and run `enso setup` on Enso's machine."


@frozen
class Choose:
    asked_in: int  # The turn of the command that offered it.
    words: str  # What is to follow `model`.


@frozen
class AddProvider:
    asked_in: int
    words: str
    provider: str


@Command(
    "model",
    "choose this conversation's provider, model or effort",
    takes_words=True,
    for_guests=True,
    aliases=("models",),
)
def model(db: apsw.Connection, turn: ChatTurn, config: Config) -> str | Offer:
    if config.defaults is OFFLINE:
        return _NO_CLI
    before = agents.current(db, turn, config)
    words = words_of(turn)[:MAX_WORDS].split()
    if not words:
        return _choices(turn, config, before)
    if " ".join(words).lower() in ("default", "reset"):
        return _change(db, turn, config, None)
    typed = agents.meant_by(words, config, turn.workspace, before)
    corrected = agents.corrected(words, config)
    if corrected != words:
        return _ask_which(turn, config, words, corrected, typed)
    if typed is None:
        return f"Not changed: an agent is a provider, a model and an effort. {_how(turn)}"
    if typed.provider not in config.provider_names:
        return _offer_to_add(turn, config, typed.provider)
    return _change(db, turn, config, typed)


@Command(
    "think", "choose how hard the agent thinks", takes_words=True, max_words=1, for_guests=True
)
def think(db: apsw.Connection, turn: ChatTurn, config: Config) -> str | Offer:
    if config.defaults is OFFLINE:
        return _NO_CLI
    before = agents.current(db, turn, config)
    word = words_of(turn)[:MAX_WORDS].lower()
    if word:
        return _change(db, turn, config, evolve(before, effort=_THINKING.get(word, word)))
    reachable = [effective(config, evolve(before, effort=each)).effort for each in LADDER]
    buttons = {each.title(): each for each in reachable if each in LADDER}
    text = f"The agent is {effective(config, before).label}. How hard should it think?"
    return _offer(turn, text, buttons)


def _change(db: apsw.Connection, turn: ChatTurn, config: Config, agent: Agent | None) -> str:
    """None goes back to the workspace's agent."""
    problems = list(agent_problems(config, agent)) if agent else []
    if problems:
        return f"Not changed: {one_line('; '.join(problems), 600)}."
    before = agents.current(db, turn, config)
    store.choose(db, turn.conversation, agent)
    chosen = agents.current(db, turn, config)
    said = f"From the next turn, this conversation uses {effective(config, chosen).label}."
    if chosen.model != before.model and not agents.is_known(config, chosen):
        title = provider_for(config, chosen.provider).title
        back = f"`{prefix_of(turn)}model default`"
        said += f" I do not know that model. If {title} refuses it, send {back}."
    return said


def _choices(turn: ChatTurn, config: Config, now: Agent) -> Offer:
    lines = []
    for name in config.provider_names:
        models = ", ".join(map(as_code, config.provider(name).models))
        lines.append(f"- `{name}`: {models or 'any of its models'}")
    shown = effective(config, now)
    efforts = f"Efforts: {', '.join(LADDER)}"
    text = "\n\n".join([f"Agent: {as_code(str(shown))}", "\n".join(lines), efforts, _how(turn)])

    own_models = [each for each in agents.models_of(config, now.provider) if each != now.model]
    buttons = {each: f'{now.provider} "{each}"' for each in own_models[:4]}
    for name in config.provider_names:
        if name != now.provider:
            buttons[provider_for(config, name).title] = name
    buttons |= {f"{each.title()} effort": each for each in _EVERYDAY_EFFORTS if each != now.effort}
    if now != config.agent_for(turn.workspace):
        buttons = {"Default": "default"} | buttons
    return _offer(turn, text, buttons)


def _how(turn: ChatTurn) -> str:
    name = f"{prefix_of(turn)}model"
    return f"Send `{name}` with a provider, a model, an effort or all three, or `{name} default`."


def _ask_which(
    turn: ChatTurn, config: Config, words: list[str], corrected: list[str], typed: Agent | None
) -> Offer:
    meant = " ".join(corrected)
    buttons = {f"Use {meant}": meant}
    if typed and not any(agent_problems(config, typed)):
        buttons[f"Keep {' '.join(words)}"] = f'{typed.provider} "{typed.model}" "{typed.effort}"'
    return _offer(turn, f"Not changed yet. Did you mean {as_code(meant)}?", buttons)


def _offer_to_add(turn: ChatTurn, config: Config, name: str) -> str | Offer:
    provider = OFFERED[name]
    if config.is_guest(turn.message.origin):
        return f"Not changed: {provider.title} is not set up, and only the owner can add it."
    if not shutil.which(provider.first_settings().get("path", name)):
        return (
            f"Not changed: {provider.title} is not installed on Enso's machine, or is not on its "
            "PATH. Install it and sign in, and then ask again."
        )
    args = {"asked_in": turn.id, "words": words_of(turn), "provider": name}
    text = f"{provider.title} is installed, but not set up in Enso. Add it, and use it here?"
    add = Action(f"Add {provider.title}", "chat.add_provider", args)
    return Offer(text, [add], f"model:{turn.conversation}", turn.message.origin.user_id)


def _offer(turn: ChatTurn, text: str, buttons: dict[str, str]) -> Offer:
    """`buttons` has, for each label, the words that its press gives to `model`."""
    actions = [
        Action(
            one_line(label, MAX_LABEL), "chat.choose_agent", {"asked_in": turn.id, "words": words}
        )
        for label, words in list(buttons.items())[:MAX_BUTTONS]
    ]
    return Offer(text, actions, f"model:{turn.conversation}", turn.message.origin.user_id)


@operation(
    "chat.choose_agent", effect=needs_consent("Change a conversation's agent"), for_guests=True
)
async def choose_agent(request: Choose, env: Env) -> None:
    """The button is the `model` command, stored and answered like any other."""
    turn = await env.db.read(store.get_turn, request.asked_in)
    if turn is None:
        raise EnsoError("That question is too old.", hint="Ask again.")
    text = f"{prefix_of(turn)}model {request.words}"
    asked = turn.message
    await env.parts.chat.accept(Incoming(asked.origin, asked.bot, f"model-{turn.id}", text))


@operation("chat.add_provider", effect=needs_consent("Add a provider, and use it in a chat"))
async def add_provider(request: AddProvider, env: Env) -> str:
    provider = OFFERED[request.provider]
    if provider.name not in env.config.provider_names:
        value = to_json(provider.first_settings(), env.config.zone)
        await perform("settings.set", {"path": f"providers.{provider.name}", "value": value}, env)
    await choose_agent(Choose(request.asked_in, request.words), env)
    return f"{provider.title} has been added."
