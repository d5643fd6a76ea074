"""What was said earlier in a thread, for an agent that has not seen it."""

import logging
from functools import partial

from attrs import evolve, frozen

from enso.core.errors import EnsoError
from enso.core.text import as_data, one_line, well_formed
from enso.transports.base import Incoming, TryLater
from enso.transports.content import Content, lines
from enso.transports.pace import persist
from enso.transports.slack import inbound
from enso.transports.slack.api import Api, Json, order
from enso.transports.slack.directory import Directory
from enso.transports.slack.reader import read_with_names
from enso.transports.slack.settings import SlackSettings

NOTE = "enso_note"
MAX_MESSAGES = 40
MAX_TEXT = 4000
MAX_FILES = 10
READ_SECONDS = 10.0
NAME_SECONDS = 3.0
log = logging.getLogger(__name__)


@frozen
class Post:
    """A message from history, as it was read."""

    author: str
    content: Content


async def read_posts(messages: list[Json], directory: Directory, seconds: float) -> list[Post]:
    """Read messages from history. Their authors' names get `seconds`, and so do other names."""
    await directory.learn(map(user_of, messages), seconds)
    contents = await read_with_names(messages, directory, seconds)
    authors = [_author(message, directory) for message in messages]
    return list(map(Post, authors, contents))


def user_of(message: Json) -> str:
    match message:
        case {"user": str(user)}:
            return well_formed(user)
    return ""


def _author(message: Json, directory: Directory) -> str:
    user = user_of(message)
    name = directory.name_of(user)
    match message:
        case {"username": str(app)} | {"bot_profile": {"name": str(app)}} if not name:
            name = well_formed(app)
    return one_line(f"{name} ({user or 'an app'})")


@frozen
class ThreadContext:
    """The thread in which `request` was made."""

    api: Api
    directory: Directory
    settings: SlackSettings
    request: Incoming

    async def unseen(self, *, fresh: bool) -> Content:
        """The earlier messages that the session has not seen, with their files.

        A `fresh` session has seen nothing. Any other has seen all up to its last request, and its
        own words.
        """
        try:
            earlier = await self._earlier()
        except EnsoError as error:
            log.warning("The thread could not be read: %s", error)
            return Content(context="The earlier messages of this thread could not be read.")
        seen = 0
        if not fresh:
            seen = await self._count_seen(earlier)
        if not seen:
            return await self._transcript(earlier, root_was_seen=False)
        messages = [each for each in earlier[seen:] if user_of(each) != self.request.bot]
        if not self.request.origin.is_direct:
            return await self._transcript(messages, root_was_seen=False)
        # One session serves a whole DM, so the root is what tells it which thread this is.
        return await self._transcript([earlier[0], *messages], root_was_seen=True)

    async def _earlier(self) -> list[Json]:
        origin = self.request.origin
        ts = self.request.message_id
        if origin.thread_ts in ("", ts):
            return []
        fetch = partial(self.api.messages, origin.channel, origin.thread_ts, latest=ts)
        thread = await persist(fetch, READ_SECONDS)
        return [each for each in thread if order(each["ts"]) < order(ts) and not _is_note(each)]

    async def _count_seen(self, earlier: list[Json]) -> int:
        """How many messages there are up to and including the last request."""
        for count in range(len(earlier), 0, -1):
            if await self._was_request(earlier[count - 1]):
                return count
        return 0

    async def _was_request(self, message: Json) -> bool:
        channel = self.request.origin.channel
        try:
            return await inbound.is_request(
                channel, message, self.request.bot, self.settings, self.directory, joined=True
            )
        except TryLater:
            return False  # Showing a message twice is better than never showing it.

    async def _transcript(self, messages: list[Json], *, root_was_seen: bool) -> Content:
        if not messages:
            return Content()
        # The first message sets the subject, so it is shown along with the latest.
        shown = messages[:1] + messages[1:][1 - MAX_MESSAGES :]
        heading = "Earlier in this thread"
        if len(shown) < len(messages):
            heading += f" ({len(messages) - len(shown)} more are left out; see `enso slack thread`)"
        texts = [f"{heading}:"]
        files = []
        for index, post in enumerate(await read_posts(shown, self.directory, NAME_SECONDS)):
            text = post.content.in_full()
            if len(text) > MAX_TEXT:
                text = f"{text[:MAX_TEXT]} … (cut; see `enso slack thread`)"
            # It is indented under its author, so that no one can write a line in another's name.
            texts += [f"{post.author}:", as_data(text)]
            if index > 0 or not root_was_seen:
                for file in post.content.attachments:
                    files.append(evolve(file, source=file.source or post.author))
        if len(files) > MAX_FILES:
            texts.append(f"Only the last {MAX_FILES} of these {len(files)} files were fetched.")
        return Content(context=lines(texts), attachments=files[-MAX_FILES:])


def _is_note(message: Json) -> bool:
    metadata = message.get("metadata")
    return isinstance(metadata, dict) and metadata.get("event_type") == NOTE
