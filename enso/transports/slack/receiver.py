"""Putting together the parts that receive."""

from collections.abc import Awaitable, Callable, Collection

import trio

from enso.engine import Env
from enso.transports.base import Inbox
from enso.transports.lanes import Lanes
from enso.transports.marks import load_marks
from enso.transports.remote import Remote
from enso.transports.slack.directory import Directory
from enso.transports.slack.intake import Intake
from enso.transports.slack.marks import Reading
from enso.transports.slack.settings import SlackSettings
from enso.transports.slack.socket import BAD_TOKEN_SECONDS, Sockets


async def receive(
    transport: Remote,
    directory: Directory,
    bot_id: Callable[[], Awaitable[str]],
    policy: Callable[[], SlackSettings],
    bindings: Callable[[], Collection[str]],
    inbox: Inbox,
    env: Env | None,
) -> None:
    """Receive until cancelled. What was not stored by then is read from history next time."""
    marks = await load_marks(transport, env, bot_id, Reading, bad_token_seconds=BAD_TOKEN_SECONDS)
    try:
        async with trio.open_nursery() as nursery:
            intake = Intake(
                transport,
                directory.api,
                directory,
                policy,
                bindings,
                inbox,
                marks,
                Lanes("Slack", nursery),
            )
            nursery.start_soon(intake.sweep)
            await Sockets(transport, directory.api, intake.on_envelope, intake.on_gap).run()
    finally:
        await marks.save_on_stopping()
