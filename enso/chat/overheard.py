"""The last few messages in each group, for a request such as "add that to the list".

They are only in this process's memory, so talk that is not for Enso is stored nowhere until a
request takes it along as its context.
"""

from collections import defaultdict
from datetime import datetime, timedelta

import apsw
from attrs import evolve, frozen

from enso.chat.model import workspace_of
from enso.config.model import Config
from enso.core.place import Origin, Place
from enso.core.redact import hide_secrets
from enso.core.text import opening
from enso.core.times import now
from enso.servers.addresses import returned_address
from enso.store import after_commit
from enso.transports.base import Attachment, Incoming
from enso.transports.content import Content, lines

MAX_MESSAGES = 6
MAX_TEXT = 1000
MAX_FILES = 3
STILL_RECENT = timedelta(hours=12)
HEADING = "The last messages here of people who may use Enso:"


@frozen
class WordsForgotten:
    """Something has been erased for good, and must not come back with a later request."""


@frozen
class _Said:
    at: datetime
    origin: Origin
    content: Content
    has_fetched_files: bool = False


class Overheard:
    """It is given only what allowed people say. A thread is read by its transport instead."""

    def __init__(self) -> None:
        self._said: defaultdict[Place, dict[str, _Said]] = defaultdict(dict)  # By message id.

    def add(self, message: Incoming) -> None:
        """Keep its writer's own words and files. What it quotes or forwards may be a stranger's."""
        group = _group_of(message)
        if group is not None and message.message_id not in self._said[group]:
            self._put(group, message)

    def _put(self, group: Place, message: Incoming) -> None:
        if returned_address(message.text) is not None:
            return
        files = [each for each in message.attachments if not each.source]
        content = Content(opening(hide_secrets(message.text), MAX_TEXT), attachments=files)
        if content.is_empty:
            return
        said = self._said[group]
        said[message.message_id] = _Said(message.sent_at or now(), message.origin, content)
        if len(said) > MAX_MESSAGES:
            del said[next(iter(said))]

    def correct(self, edited: Incoming) -> None:
        group = _group_of(edited)
        if group is not None and edited.message_id in self._said.get(group, ()):
            self._put(group, edited)

    def added_to(self, request: Incoming, config: Config) -> Incoming:
        """The request, with what was said before it as its context."""
        recent = {
            id: said
            for id, said in self._before(request).items()
            if config.hears(said.origin) and workspace_of(said.origin, config)  # As of now.
        }
        if not recent:
            return request
        texts = [HEADING]
        files: list[Attachment] = []
        for said in recent.values():
            author = f"{said.origin.user_name} ({said.origin.user_id})".lstrip()
            quoted = said.content.as_context(author, author)
            texts.append(quoted.context)
            if not said.has_fetched_files:
                files += quoted.attachments
        return evolve(
            request,
            context=lines([*texts, request.context]),
            attachments=[*request.attachments, *files[-MAX_FILES:]],
            overheard_ids=list(recent),
        )

    def note_queued(self, request: Incoming) -> None:
        """Where the group is one conversation, its session now knows all this.

        Where each request begins a thread, the next one knows none of it, nor of this request.
        """
        group = _group_of(request)
        if group is None:
            return
        if not request.origin.thread_ts:
            self._said.pop(group, None)
            return
        self.add(request)
        said = self._said[group]
        said |= {id: evolve(each, has_fetched_files=True) for id, each in said.items()}

    def forget(self, _: WordsForgotten) -> None:
        self._said.clear()

    def _before(self, request: Incoming) -> dict[str, _Said]:
        group = _group_of(request)
        if group is None:
            return {}
        since = (request.sent_at or now()) - STILL_RECENT
        quoted = (request.message_id, request.reply_to)
        said = self._said.get(group, {})
        return {id: each for id, each in said.items() if each.at > since and id not in quoted}


def erase(db: apsw.Connection, conversation: str, ids: list[str]) -> set[str]:
    """Take these messages out of what later requests in their chat came with, or will come with.

    Returns the conversations whose agents may have read them there.
    """
    after_commit(WordsForgotten())
    sql = """
        UPDATE _enso_turns SET message = json_set(message, '$.context', '')
        WHERE conversation BETWEEN :chat AND :chat || ';'
          AND message ->> '$.origin.channel' = :channel
          AND EXISTS (SELECT 1 FROM json_each(message, '$.overheard_ids')
                      WHERE value IN (SELECT value FROM json_each(:ids)))
        RETURNING conversation
    """
    place = Place.parse(conversation)
    erased = db.execute(sql, {"chat": place.chat, "channel": place.channel, "ids": ids})
    return {str(each) for (each,) in erased}


def _group_of(message: Incoming) -> Place | None:
    """The channel or topic that it was written in. None in private, and in a thread."""
    origin = message.origin
    if origin.is_direct or origin.thread_ts not in ("", message.message_id):
        return None
    return Place(origin.transport, origin.channel, origin.topic or "")
