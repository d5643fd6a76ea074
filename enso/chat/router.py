"""The router: commits each incoming message, then wakes whoever must act on it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import assert_never

import apsw
from attrs import define, evolve, frozen

from actors import Actor, Child, Context, Keyed, Node, Policy, Ref, Reply, Supervisor
from enso.chat import actor as conversation
from enso.chat import commands, store
from enso.chat.commands import Result
from enso.chat.model import Claim
from enso.chat.turn import Answering, Shared
from enso.config.model import Config
from enso.core.errors import EnsoError, check_size
from enso.core.place import Origin, Place
from enso.operations import Env
from enso.outbox import store as outbox
from enso.providers.catalog import CATALOG
from enso.store.marks import get_mark, set_mark
from enso.transports.base import Incoming, Press
from enso.transports.hub import Transports


@frozen
class Arrived:
    message: Incoming
    stored: Reply[None]


@frozen
class Tick: ...


Message = Arrived | Tick


@define
class Router(Actor[Message]):
    env: Env
    transports: Transports
    conversations: Keyed[conversation.Message]

    async def start(self, ctx: Context[Message]) -> None:
        db, root = self.env.db, str(self.env.home.root)
        if await db.read(get_mark, store.HOME_MARK) != root:
            travelling = [name for name, each in CATALOG.items() if each.session_travels]
            await db.insist(store.move_home, root, travelling)

    async def receive(self, message: Message, ctx: Context[Message]) -> None:
        match message:
            case Arrived(incoming, stored):
                try:
                    await self._route(incoming)
                    stored.send(None)
                except EnsoError as error:
                    stored.fail(error)
            case Tick():
                # A service that lasts for one reply would only interrupt other people's turns.
                if self.env.mode != "reply":
                    for key in await self.env.db.read(store.backlog):
                        self.conversations.wake(key, conversation.Wake())
            case _:
                assert_never(message)

    async def _route(self, message: Incoming) -> None:
        config, origin = self.env.config, message.origin
        workspace = workspace_of(origin, config)
        if workspace is None and not message.addressed:
            return
        prefixes = self.transports.get(origin.transport).command_prefixes
        result = await self.env.db.write(_admit, message, workspace, config, prefixes)
        if result is not None:
            self.env.changed("outbox", origin.place.chat)
            if result.stop_turn:
                self.conversations.urge(origin.conversation, conversation.Stop(result.stop_turn))
            if result.steer:
                self.conversations.wake(origin.conversation, conversation.Steer(result.steer))
            if result.restart:
                self.env.changed("restart")
                return
        if workspace is not None:
            self.conversations.wake(origin.conversation, conversation.Wake())


def workspace_of(origin: Origin, config: Config) -> str | None:
    return origin.channel if origin.transport == "terminal" else config.bindings.get(origin.binding)


def _admit(
    db: apsw.Connection, message: Incoming, workspace: str | None, config: Config, prefixes: str
) -> Result | None:
    """Store a message. One that needs no agent is dealt with here, and its result returned."""
    origin = message.origin
    if workspace is None:
        if not set_mark(db, f"unbound:{origin.binding}", "told"):
            return None
        notice = (
            "This conversation is not bound to a workspace, so I will stay silent here. To bind "
            f"it, run `enso config set bindings.{origin.binding} default` on Enso's machine."
        )
        outbox.add_reply(db, origin.place, notice, None)
        return Result(notice)
    try:
        check_size("That message", len(message.text.encode()))
    except EnsoError as error:
        if turn := store.add_turn(db, evolve(message, text=""), workspace, "handled"):
            outbox.add_reply(db, origin.place, str(error), turn.id)
        return Result(str(error))
    run, words = (None, "") if message.attachments else commands.parse(message.text, prefixes)
    if run is commands.steer and words:
        return Result(steer=store.add_turn(db, evolve(message, text=words), workspace, "queued"))
    turn = store.add_turn(db, message, workspace, "handled" if run else "queued")
    if turn is None or run is None:
        return None
    result = run(db, turn, config)
    outbox.add_reply(db, origin.place, result.reply, turn.id)
    return result


class Chat:
    """The chat branch of the tree, and the inbox that transports deliver to."""

    def __init__(self, env: Env, transports: Transports) -> None:
        self._env, self._transports = env, transports
        self._shared = Shared(env, transports, self.accept)
        self.awaited: set[str] = set()  # Messages whose reply some `enso chat TEXT` waits for.
        self._router: Ref[Message] = Ref("router")
        self._conversations: Keyed[conversation.Message] = Keyed(
            "conversations",
            lambda key: conversation.Conversation(key, env, self._answering),
            policy=Policy(stop_deadline=8),
            on_give_up=self._apologize,
        )
        env.on("tick", lambda _: self._router.wake(Tick()))

    def branch(self) -> Node:
        router = Child(
            self._router, lambda: Router(self._env, self._transports, self._conversations)
        )
        return Supervisor("chat", self._conversations, router)

    async def accept(self, message: Incoming) -> None:
        await self._router.ask(lambda stored: Arrived(message, stored))

    async def press(self, press: Press) -> str:
        return await self._shared.buttons.press(press)

    @contextmanager
    def awaiting(self, identity: str) -> Iterator[None]:
        self.awaited.add(identity)
        try:
            yield
        finally:
            self.awaited.remove(identity)

    @contextmanager
    def attending(self, workspace: str) -> Iterator[None]:
        """During the block, a person at this workspace's terminal can be asked for approval."""
        self._shared.attended[workspace] += 1
        try:
            yield
        finally:
            self._shared.attended[workspace] -= 1

    def _answering(self, claim: Claim, ctx: Context[conversation.Message]) -> Answering:
        return Answering(self._shared, claim, ctx.spawn)

    async def _apologize(self, key: str) -> None:
        place = Place.parse(key)
        notice = (
            "This conversation keeps crashing, so I have set it aside. Waiting messages are kept "
            "and will be tried again within a minute. The details are in `enso logs`."
        )
        await self._env.db.write(outbox.add_reply, place, notice, None)
        self._env.changed("outbox", place.chat)
