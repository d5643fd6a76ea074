"""`enso memory`: looking and correcting. Inside a turn or run, as its workspace."""

import apsw
from attrs import field, frozen

from enso.core.errors import EnsoError
from enso.core.times import parse_since, to_ms
from enso.history.keeping import doer_of
from enso.history.model import Doer
from enso.memory import fields, refs
from enso.memory.access import as_caller
from enso.memory.keeper import changing
from enso.memory.model import Kind, Message, Page, Reader, Scope
from enso.memory.notes import pinned_changes
from enso.memory.recall import describe, look
from enso.memory.store import matching, messages, summaries
from enso.operations import ROUTINE, Change, Env, operation

MAX_PAGE = 500


@frozen
class Filters:
    workspace: str | None = None
    conversation: str | None = None
    transport: str | None = None
    channel: str | None = None
    since: str | None = None
    until: str | None = None

    async def scope(self, env: Env) -> Scope:
        reader = await as_caller(env)
        zone = env.config.zone
        since, until = (
            to_ms(parse_since(text, zone)) if text else None for text in (self.since, self.until)
        )
        transport = self.transport and self.transport.lower()
        return Scope(
            reader, self.workspace, self.conversation, transport, self.channel, since, until
        )


@frozen
class Search(Filters):
    query: str = fields.text("Plain text.", fields.MAX_QUERY, "")
    kind: Kind = "messages"
    limit: int = fields.number("The page size.", 1, MAX_PAGE, 20)
    before: int | None = fields.number("The last page's next_cursor.", 0, default=None)


@frozen
class Ref:
    """A message by its number, an episode as E12, or a note as N7."""

    id: str = field(converter=refs.tidy)


@frozen
class Correct(Ref):
    summary: str | None = fields.text("The right summary.", fields.MAX_SUMMARY, None)
    topic: str | None = fields.text("The right topic.", fields.MAX_TOPIC, None)


@operation("memory.search", effect=ROUTINE, watches=True, for_guests=True)
async def search(request: Search, env: Env) -> Page[dict[str, object]]:
    scope = await request.scope(env)
    page = await look(env, request.kind, scope, request.query, request.before, request.limit)
    return Page([describe(item) for item in page.items], page.next_cursor)


@operation("memory.show", effect=ROUTINE, watches=True, for_guests=True)
async def show(request: Ref, env: Env) -> dict[str, object]:
    return await env.db.read(_show, request.id, await as_caller(env))


async def _correct_changes(request: Correct, env: Env) -> list[Change]:
    old = await env.db.read(refs.find_own, request.id, await as_caller(env))
    text = ": ".join(filter(None, [request.topic, request.summary]))
    return await pinned_changes(not isinstance(old, Message) and old.pinned, text, env)


@operation("memory.correct", effect=_correct_changes, for_guests=True)
async def correct(request: Correct, env: Env) -> dict[str, object]:
    if request.summary is None and request.topic is None:
        raise EnsoError("There is nothing to correct.", hint="Give a new summary, or --topic.")
    return await env.db.write(_correct, request, await as_caller(env), await doer_of(env))


def _show(db: apsw.Connection, ref: str, reader: Reader) -> dict[str, object]:
    """An item, with the messages around it or those that it cites."""
    item = refs.find(db, ref, reader)
    if isinstance(item, Message):
        [around] = matching.neighbours(db, Scope(reader), [item.id])
        related = around.in_order
    else:
        related = item.source_messages
    return describe(item) | {"messages": list(map(describe, messages.get(db, related, reader)))}


def _correct(
    db: apsw.Connection, request: Correct, reader: Reader, doer: Doer | None
) -> dict[str, object]:
    old = refs.find_own(db, request.id, reader)
    if isinstance(old, Message):
        raise EnsoError(
            "A message is the record of what was said, so it can be forgotten but not changed.",
            hint="Correct an episode (E12) or a note (N7): enso memory recent --kind episodes",
        )
    topic = request.topic or old.topic
    summary = request.summary or old.summary
    with changing(db, doer, old):
        summaries.revise(db, old, topic, summary, old.source_messages)
    return describe(refs.find(db, request.id, reader))
