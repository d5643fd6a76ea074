"""The pairing lifecycle: start, status, cancel, finish."""

import re
import sys
from functools import partial
from typing import Any

import trio
from attrs import field, frozen

from enso.config.model import Config
from enso.connect import store
from enso.connect.model import (
    CODE_LENGTH,
    LIFETIME,
    Milestones,
    Pairing,
    Progress,
    Receipt,
    settings_for,
)
from enso.core import processes
from enso.core.codes import new_code
from enso.core.errors import EnsoError
from enso.core.locks import waiting_for
from enso.core.place import Origin, Place
from enso.core.polling import poll_until
from enso.core.redact import keep_secret
from enso.core.times import now
from enso.engine.wakeups import ConfigChanged
from enso.home.layout import prepare_home
from enso.operations import ROUTINE, Env, Nothing, needs_consent, operation
from enso.outbox import operations as outbox
from enso.providers.model import Turn
from enso.providers.runner import run_turn
from enso.settings.check import check_config
from enso.transports.catalog import DEFAULT_PLATFORM, PLATFORMS
from enso.transports.hub import unpaired
from enso.usage.store import record_usage

RECEIVER_SECONDS = 15  # How long the receiver gets to begin listening, or to exit.
GREETING = (
    "Your owner has just connected you to this chat. Without using any tool, greet them and say "
    "in two sentences what you can do."
)


@frozen
class Start:
    """A request to begin pairing. What it does not give is taken from config.json."""

    transport: str | None = None
    bot_token: str | None = field(default=None, repr=False)
    app_token: str | None = field(default=None, repr=False)
    api_url: str | None = None


@frozen
class Finish:
    workspace: str = "default"


@operation(
    "connect.start", effect=needs_consent("Begin to pair a chat account with Enso"), needs_db=False
)
async def start(request: Start, env: Env) -> Progress:
    home = env.home
    platform = _platform(request, env)
    keys = _keys(platform, request, env)
    if env.parts.transports.is_heard(platform):
        raise EnsoError(
            f"The running service receives {platform} messages and would take the code.",
            hint="Stop it while you pair: enso service stop",
        )
    prepare_home(home)
    async with unpaired(platform, settings_for(platform, keys), home) as transport:
        bot = await transport.verify()
    store.discard(home, Receipt)
    store.discard(home, Pairing)
    await _receiver_gone(env)
    store.listening_mark(home).unlink(missing_ok=True)
    pairing = Pairing(
        platform,
        keys,
        bot.name,
        new_code(CODE_LENGTH),
        now() + LIFETIME,
        invite_url=bot.invite_url,
        first_steps=bot.first_steps,
    )
    store.save(home, pairing)
    waiting = _progress(env)
    receiver = [sys.executable, "-I", "-m", "enso.connect.receiver"]
    processes.detach(receiver, env.child_env("default", {}), store.folder(home) / "receiver.log")
    await _receiver_listening(env)
    return waiting


@operation("connect.status", effect=ROUTINE, needs_db=False, watches=True)
async def status(request: Nothing, env: Env) -> Progress:
    return _progress(env)


@operation("connect.cancel", effect=needs_consent("Cancel the pairing"), needs_db=False)
async def cancel(request: Nothing, env: Env) -> Progress:
    store.discard(env.home, Pairing)
    await _receiver_gone(env)
    return _progress(env)


@operation("connect.finish", effect=needs_consent("Let the paired account use Enso"))
async def finish(request: Finish, env: Env) -> Progress:
    """Write the pairing into config.json, and have the agent say hello. Safe to repeat."""
    pairing = store.load(env.home, Pairing)
    if pairing is None or (owner := pairing.owner) is None:
        raise EnsoError("No chat has been paired yet.", hint=_progress(env).next)
    env.home.workspace(request.workspace)
    await _receiver_gone(env)
    allowed = _allowed_so_far(env.config, pairing.transport)
    bind = partial(_bind, pairing, owner, allowed, request.workspace)
    config = await env.source.edit(bind)
    env.wakeups.send(ConfigChanged())

    agent = config.agent_for(request.workspace)
    to = Place(owner.transport, owner.channel)
    turn = Turn(agent, request.workspace, GREETING, 300, owner.variables())
    outcome = await run_turn(env, turn)
    await env.db.write(record_usage, "chat", owner.conversation, request.workspace, outcome)
    again = "The chat is paired and bound. Once that is fixed, run: enso connect finish"
    if not outcome.text or outcome.status != "ok":
        raise EnsoError(outcome.error or "The agent gave no answer.", hint=again)
    sent = await outbox.send(outbox.Send(outcome.text, str(to)), env)
    if sent.state != "delivered":
        raise EnsoError("The agent answered, but the chat could not be reached.", hint=again)
    store.save(env.home, Receipt(str(to), str(outcome.agent), now()))
    store.discard(env.home, Pairing)
    return _progress(env)


def _platform(request: Start, env: Env) -> str:
    """Choose the platform: the one named, else the token's, else one that is configured."""
    if request.transport:
        if request.transport.lower() not in PLATFORMS:
            raise EnsoError(f"The platforms are {', '.join(PLATFORMS)}.")
        return request.transport.lower()
    token = (request.bot_token or "").strip()
    likely = list(env.config.transports.enabled())
    if token:
        likely = [name for name, each in PLATFORMS.items() if re.fullmatch(each.bot_token, token)]
    if likely:
        return likely[0]
    return DEFAULT_PLATFORM.name


def _keys(platform: str, request: Start, env: Env) -> dict[str, str]:
    known = env.config.transports.stated().get(platform)
    keys = {}
    for name in PLATFORMS[platform].secrets:
        keys[name] = (getattr(request, name) or getattr(known, name, "")).strip()
        keep_secret(keys[name])
        if not re.fullmatch(r"[!-~]+", keys[name]):
            raise EnsoError(
                f"Pairing with {platform} needs the {name.replace('_', ' ')}.",
                hint=f"Pass --{name.replace('_', '-')}, or be guided: enso setup",
            )
    api_url = request.api_url or getattr(known, "api_url", None)
    if api_url:
        keys["api_url"] = api_url
    return keys


def _allowed_so_far(config: Config, platform: str) -> list[str]:
    """Whom `allowed_users` must go on allowing, also if it was left out until now."""
    settings = config.transports.stated().get(platform)
    if settings is None:
        return []
    return settings.allowed_users or config.allowed_on(platform)


def _bind(
    pairing: Pairing, owner: Origin, allowed: list[str], workspace: str, document: dict[str, Any]
) -> None:
    settings = document.setdefault("transports", {}).setdefault(pairing.transport, {})
    settings.update(pairing.settings)
    settings["allowed_users"] = list(dict.fromkeys([*allowed, owner.user_id]))
    settings["notify"] = settings.get("notify") or owner.channel
    document.setdefault("bindings", {})[owner.binding] = workspace


async def _receiver_listening(env: Env) -> None:
    """Hold the code back until it would be heard, as not every platform keeps it for later."""
    await poll_until(store.listening_mark(env.home).exists, RECEIVER_SECONDS)


async def _receiver_gone(env: Env) -> None:
    """Wait for the pairing receiver to exit, as two on one bot take each other's messages."""
    with trio.move_on_after(RECEIVER_SECONDS):
        async with waiting_for(store.receive_lock(env.home)):
            pass


def _progress(env: Env) -> Progress:
    home = env.home
    pairing = store.load(home, Pairing)
    receipt = store.load(home, Receipt)
    reached = Milestones(
        home_prepared=bool(home.workspace_names()),
        chat_paired=bool(pairing.owner if pairing else receipt),
        config_valid=all(finding.level != "error" for finding in check_config(home)),
        provider_replied=receipt is not None,
    )
    if pairing is None:
        if receipt:
            return Progress("connected", reached, "Keep Enso running: enso service install")
        return Progress("idle", reached, "Begin with: enso connect start")
    where = (pairing.transport, pairing.bot)
    if pairing.owner:
        return Progress("paired", reached, "Run: enso connect finish", *where, owner=pairing.owner)
    if now() >= pairing.expires_at:
        return Progress("expired", reached, "The code has expired. Run: enso connect start", *where)
    step = (
        f"Send {pairing.code} to @{pairing.bot} in a direct message on {pairing.transport.title()}."
    )
    return Progress(
        "waiting",
        reached,
        f"{pairing.first_steps}\n{step}".strip(),
        *where,
        pairing.code,
        pairing.expires_at,
        invite_url=pairing.invite_url or None,
    )
