"""Putting together the parts that receive."""

from typing import TYPE_CHECKING

import trio

from enso.engine import Env
from enso.transports.base import Inbox
from enso.transports.lanes import Lanes
from enso.transports.marks import load_marks
from enso.transports.slack.intake import Intake
from enso.transports.slack.marks import Reading
from enso.transports.slack.socket import BAD_TOKEN_SECONDS, Sockets

if TYPE_CHECKING:
    from enso.transports.slack.transport import Slack


async def receive(transport: "Slack", inbox: Inbox, env: Env | None) -> None:
    """Receive until cancelled. What was not stored by then is read from history next time."""
    marks = await load_marks(
        transport, env, transport.bot_id, Reading, bad_token_seconds=BAD_TOKEN_SECONDS
    )
    try:
        async with trio.open_nursery() as nursery:
            intake = Intake(
                transport,
                transport.api,
                transport.directory,
                transport.policy,
                transport.bindings,
                inbox,
                marks,
                Lanes("Slack", nursery),
            )
            nursery.start_soon(intake.sweep)
            await Sockets(transport, transport.api, intake.on_envelope, intake.on_gap).run()
    finally:
        await marks.save_on_stopping()
