# enso/transports/pager/transport.py
from collections.abc import Callable, Sequence
from typing import Any

import trio
from enso.transports.pager.platform import PagerSettings

from enso.core.errors import EnsoError
from enso.core.place import DIRECT, Origin, Place
from enso.transports.base import PLAIN, Button, Inbox, Incoming, Options
from enso.transports.http import answer_of, check_status
from enso.transports.pace import Backoff, Pace
from enso.transports.remote import Bot, Remote

MAX_TEXT = 1000


class Pager(Remote):
    """Optional are `prepare` for attachments, `render_file`, and `find` for a lost receipt.

    A platform whose message ids are not rising numbers also overrides `precedes`, by which Enso
    knows what the writer of a typed answer had seen.
    """

    name = "pager"
    has_buttons = False

    def __init__(self, settings: Callable[[], PagerSettings]) -> None:
        super().__init__(note_pace=Pace(1, 5))
        self._settings = settings

    async def _call(self, method: str, held: float = 0, **body: object) -> dict[str, Any]:
        settings = self._settings()
        headers = {"Authorization": settings.bot_token}
        url = f"{settings.api_url}/{method}"
        response = await self.http.post(url, held=held, json=body, headers=headers)
        check_status(response)
        return answer_of(response)

    async def verify(self) -> Bot:
        """Check the tokens, and say whose they are."""
        return Bot("", (await self._call("me"))["name"])

    async def receive(self, inbox: Inbox) -> None:
        """Retry outages for ever, and report the health with `heard` and `lost`."""
        backoff = Backoff()
        done = None
        while True:
            try:
                page = await self._call("next", held=60, done=done)
                self.heard("connected")
                origin = Origin("pager", page["from"], "", page["from"], DIRECT)
                await inbox.accept(Incoming(origin, "", page["id"], page["text"]))
                done = page["id"]  # Only now, when the message is on disk.
                backoff.reset()
            except EnsoError as error:
                self.lost(error)
                await trio.sleep(backoff.after(error))

    def render(self, markdown: str) -> list[str]:
        """Split Markdown into parts that fit, the same way each time."""
        return [markdown[at : at + MAX_TEXT] for at in range(0, len(markdown), MAX_TEXT)]

    async def _send(self, place: Place, part: str, key: str, options: Options = PLAIN) -> str:
        """Return the part's id, or raise `TryLater` or `Rejected`. The courier does the rest."""
        return str((await self._call("send", to=place.channel, text=part))["id"])

    async def _post(self, place: Place, text: str, buttons: Sequence[Button]) -> str:
        """This, `_edit` and `_delete` handle status messages and questions."""
        return await self._send(place, text, "")  # With no buttons, people type their answer.

    async def _edit(self, place: Place, note: str, text: str, buttons: Sequence[Button]) -> None:
        """Pager cannot edit a message."""

    async def _replace(self, place: Place, receipt: str, part: str) -> None:
        """Nor does it have buttons to take away."""

    async def _delete(self, place: Place, note: str) -> None:
        """Nor can it delete one."""
