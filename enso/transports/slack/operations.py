"""What `enso slack` does. Its sends go through the outbox, and so are not here."""

import json
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import datetime
from importlib.resources import files

from attrs import frozen

from enso.core.errors import EnsoError, check_size
from enso.core.redact import hide_secrets
from enso.core.text import well_formed
from enso.core.times import from_ms, parse_since
from enso.operations import ROUTINE, Change, Env, Named, Nothing, needs_consent, operation
from enso.transports.slack import context, inbound
from enso.transports.slack.api import Json, Refused
from enso.transports.slack.directory import Entry
from enso.transports.slack.transport import Slack

MAX_MESSAGES = 1000
NAME_SECONDS = 10.0


@frozen
class Target:
    channel: str
    ts: str


@frozen
class Edit(Target):
    text: str


@frozen
class React(Target):
    emoji: str
    remove: bool = False


@frozen
class History:
    channel: str
    limit: int = 20
    since: str | None = None


@frozen
class Thread(Target):
    limit: int = 200


@frozen
class Done:
    channel: str
    ts: str = ""
    ok: bool = True


@frozen
class Said:
    ts: str
    at: datetime
    user: str
    author: str
    text: str
    thread: str
    replies: int


@frozen
class Transcript:
    channel: str
    messages: list[Said]


@frozen
class Found:
    matches: list[Entry]


@frozen
class Counts:
    users: int
    channels: int


@operation("slack.manifest", effect=ROUTINE, needs_db=False)
async def manifest(request: Nothing, env: Env) -> object:
    return json.loads((files("enso.home") / "bundled/slack/manifest.json").read_text())


@operation("slack.resolve", effect=ROUTINE, needs_db=False)
async def resolve(request: Named, env: Env) -> str:
    async with _slack(env) as slack:
        return await slack.directory.resolve(request.name)


async def _message_changes(request: Target, env: Env) -> list[Change]:
    """Changing a message is as good as sending one, so it needs consent in the same places."""
    async with _slack(env) as slack:
        channel = await _channel(slack, request.channel)
    origin = env.caller.origin
    if f"slack:{channel}" in env.config.bindings or (origin and origin.channel == channel):
        return []
    action = f"Change a message in slack:{channel}, which is not a bound chat"
    return await needs_consent(action)(request, env)


@operation("slack.edit", effect=_message_changes, needs_db=False)
async def edit(request: Edit, env: Env) -> Done:
    check_size("The message", len(request.text.encode(errors="replace")), 4000)
    async with _slack(env) as slack:
        parts = slack.render(hide_secrets(well_formed(request.text)))
        if len(parts) != 1:
            raise EnsoError("The new text must fit one Slack message, and cannot be empty.")
        channel, ts = await _located(slack, request)
        await slack.write("chat.update", parts[0], channel=channel, ts=ts, blocks=[])
    return Done(channel, ts)


@operation("slack.delete", effect=_message_changes, needs_db=False)
async def delete(request: Target, env: Env) -> Done:
    async with _slack(env) as slack:
        channel, ts = await _located(slack, request)
        await slack.api.call("chat.delete", channel=channel, ts=ts)
    return Done(channel, ts)


@operation("slack.react", effect=_message_changes, needs_db=False)
async def react(request: React, env: Env) -> Done:
    if request.remove:
        method = "reactions.remove"
    else:
        method = "reactions.add"
    async with _slack(env) as slack:
        channel, ts = await _located(slack, request)
        try:
            await slack.api.call(
                method, channel=channel, timestamp=ts, name=request.emoji.strip(":")
            )
        except Refused as error:
            if error.code not in ("already_reacted", "no_reaction"):
                raise
    return Done(channel, ts)


@operation("slack.history", effect=ROUTINE, needs_db=False, watches=True)
async def history(request: History, env: Env) -> Transcript:
    oldest = request.since and f"{parse_since(request.since, env.config.zone).timestamp():.6f}"
    async with _slack(env) as slack:
        channel = await _channel(slack, request.channel)
        said = await slack.api.messages(channel, most=_limited(request.limit), oldest=oldest)
        return await _transcript(slack, channel, said)


@operation("slack.thread", effect=ROUTINE, needs_db=False, watches=True)
async def thread(request: Thread, env: Env) -> Transcript:
    async with _slack(env) as slack:
        channel, ts = await _located(slack, request)
        said = await slack.api.messages(channel, ts, most=_limited(request.limit))
        return await _transcript(slack, channel, said)


@operation("slack.lookup_user", effect=ROUTINE, needs_db=False)
async def lookup_user(request: Named, env: Env) -> Found:
    return await _lookup(request.name, env, people=True)


@operation("slack.lookup_channel", effect=ROUTINE, needs_db=False)
async def lookup_channel(request: Named, env: Env) -> Found:
    return await _lookup(request.name, env, people=False)


@operation("slack.open_dm", effect=ROUTINE, needs_db=False)
async def open_dm(request: Named, env: Env) -> Done:
    async with _slack(env) as slack:
        user = await slack.directory.resolve(request.name, person=True)
        return Done(await slack.directory.channel_for(user))


@operation("slack.refresh", effect=ROUTINE, needs_db=False)
async def refresh(request: Nothing, env: Env) -> Counts:
    async with _slack(env) as slack:
        cache = await slack.directory.refresh()
    return Counts(len(cache.users), len(cache.channels))


@asynccontextmanager
async def _slack(env: Env) -> AsyncIterator[Slack]:
    slack = env.parts.transports.get("slack")
    assert isinstance(slack, Slack)
    yield slack


async def _lookup(name: str, env: Env, *, people: bool) -> Found:
    async with _slack(env) as slack:
        matches = await slack.directory.search(name, people=people)
        if not matches:
            raise EnsoError(f"No Slack {'user' if people else 'channel'} matches {name!r}.")
    return Found(matches)


async def _channel(slack: Slack, name: str) -> str:
    return await slack.directory.channel_for(await slack.directory.resolve(name))


async def _located(slack: Slack, target: Target) -> tuple[str, str]:
    if not re.fullmatch(r"\d+\.\d+", target.ts):
        raise EnsoError(
            f"{target.ts[:40]!r} is not a message's timestamp.",
            hint="One looks like 1788497764.626909; `enso slack history` shows them.",
        )
    return await _channel(slack, target.channel), target.ts


def _limited(limit: int) -> int:
    if not 1 <= limit <= MAX_MESSAGES:
        raise EnsoError(f"Ask for 1 to {MAX_MESSAGES:,} messages.")
    return limit


async def _transcript(slack: Slack, channel: str, said: list[Json]) -> Transcript:
    posts = await context.read_posts(said, slack.directory, NAME_SECONDS)
    messages = [
        Said(
            each["ts"],
            from_ms(int(float(each["ts"]) * 1000)),
            context.user_of(each),
            post.author,
            post.content.in_full(),
            inbound.thread_of(each),
            each.get("reply_count", 0),
        )
        for each, post in zip(said, posts, strict=True)
    ]
    return Transcript(channel, messages)
