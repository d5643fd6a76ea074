"""Putting together the parts that receive, and passing each of the gateway's events to one."""

from collections.abc import Awaitable, Callable
from functools import partial

import trio

from enso.engine import Env
from enso.home.paths import Home
from enso.transports.base import Inbox
from enso.transports.discord.api import Json
from enso.transports.discord.directory import Directory
from enso.transports.discord.gateway import MESSAGE_CONTENT, MESSAGES, Gateway
from enso.transports.discord.inbound import Audience
from enso.transports.discord.intake import Intake
from enso.transports.discord.interactions import Interactions
from enso.transports.discord.marks import Reading
from enso.transports.discord.requests import Requests
from enso.transports.lanes import Lanes
from enso.transports.marks import load_marks
from enso.transports.remote import Remote


async def receive(
    transport: Remote,
    directory: Directory,
    bot_id: Callable[[], Awaitable[str]],
    audience: Audience,
    inbox: Inbox,
    home: Home,
    env: Env | None,
) -> None:
    """Receive until cancelled. What was not stored by then is read from history next time."""
    marks = await load_marks(transport, env, bot_id, Reading)
    api = directory.api
    requests = Requests(transport, api, directory, audience, inbox, marks.bot)
    interactions = Interactions(transport, api, directory, audience, inbox, marks.bot)
    intents = MESSAGES
    if env:  # Pairing needs only direct messages, whose content every bot may read.
        intents |= MESSAGE_CONTENT
    try:
        async with trio.open_nursery() as nursery:
            warnings = transport.health.warnings
            lanes = Lanes("Discord", nursery)
            intake = Intake(api, directory, audience, requests, marks, home.config, warnings, lanes)
            if env:
                nursery.start_soon(_follow_config, env, intake)
            on_event = partial(_route, intake, interactions)
            identified = home.runtime / "discord-identified"
            await Gateway(transport, api, intents, identified, on_event).run()
    finally:
        await marks.save_on_stopping()


async def _follow_config(env: Env, intake: Intake) -> None:
    followed: set[str] = set()
    while True:
        await env.source.wait_until(lambda config: set(config.bindings) != followed)  # noqa: B023
        followed = set(env.config.bindings)
        intake.follow_bindings()


def _route(intake: Intake, interactions: Interactions, name: str, data: Json) -> None:
    match name:
        case "READY":
            intake.on_new_session()
            if not intake.audience.is_pairing:
                register = partial(interactions.register, data["application"]["id"])
                intake.lanes.start_now(register)
        case "GUILD_CREATE":
            intake.directory.learn_server(data, interactions.bot)
            intake.on_server(data)
        case "CHANNEL_CREATE" | "CHANNEL_UPDATE" | "THREAD_CREATE" | "THREAD_UPDATE":
            intake.directory.learn_channel(data)
        case "MESSAGE_CREATE":
            intake.on_message(data)
        case "MESSAGE_UPDATE" if data.get("edited_timestamp"):  # Or only a preview has come.
            intake.on_edit(data)
        case "INTERACTION_CREATE":
            intake.lanes.start_now(partial(interactions.handle, data))
