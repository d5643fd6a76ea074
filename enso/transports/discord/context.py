"""What was said earlier in a thread, for an agent that has not seen it."""

import logging
from functools import partial

from attrs import evolve, frozen

from enso.core.errors import EnsoError
from enso.transports.base import Incoming, Rejected
from enso.transports.content import Content, combined, lines
from enso.transports.discord import inbound
from enso.transports.discord.api import Api, Json
from enso.transports.discord.directory import Directory
from enso.transports.discord.reader import author_of, read
from enso.transports.pace import persist

MAX_MESSAGES = 40
MAX_FILES = 10
READ_SECONDS = 10.0
log = logging.getLogger(__name__)


@frozen
class ThreadContext:
    """The thread in which `request` was made."""

    api: Api
    directory: Directory
    audience: inbound.Audience
    request: Incoming

    async def unseen(self, *, fresh: bool) -> Content:
        """The earlier messages that the session has not seen, with their files.

        A `fresh` session has seen nothing. Any other has seen all up to its last request, and its
        own words.
        """
        if self.request.origin.thread_ts in ("", self.request.message_id):
            return Content()
        try:
            messages = await persist(partial(self._unseen, fresh), READ_SECONDS)
        except EnsoError as error:
            log.warning("The thread could not be read: %s", error)
            return Content(context="The earlier messages of this thread could not be read.")
        if not messages:
            return Content()
        whole = combined([self._post(message) for message in messages])
        texts = [f"Earlier in this thread (at most the latest {MAX_MESSAGES}):", whole.context]
        if len(whole.attachments) > MAX_FILES:
            texts.append(f"Only the last {MAX_FILES} of these files were fetched.")
        return evolve(whole, context=lines(texts), attachments=whole.attachments[-MAX_FILES:])

    async def _unseen(self, fresh: bool) -> list[Json]:
        thread = self.request.origin.thread_ts
        page = await self.api.messages(thread, before=self.request.message_id, limit=MAX_MESSAGES)
        said = [each for each in page if inbound.is_said(each) and not self._is_note(each)]
        if fresh:
            return [*await self._root(), *said]
        unseen: list[Json] = []
        for message in said:
            if self.audience.is_request(message, addressed=False, joined=True):
                unseen.clear()
            elif message["author"]["id"] != self.request.bot:
                unseen.append(message)
        return unseen

    async def _root(self) -> list[Json]:
        """The message that the thread was started from, if any. It is in the parent channel."""
        origin = self.request.origin
        try:
            root = await self.api.get(f"/channels/{origin.channel}/messages/{origin.thread_ts}")
        except Rejected:
            return []
        return [root] if inbound.is_said(root) else []

    def _is_note(self, message: Json) -> bool:
        return message["author"]["id"] == self.request.bot and bool(message.get("components"))

    def _post(self, message: Json) -> Content:
        author = author_of(message)
        return read(message, self.directory.channels).as_context(author, author)
