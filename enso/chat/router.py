"""The router, which commits each incoming message, and the chat branch of the tree."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Never, assert_never

import apsw
import trio
from attrs import define, frozen

from actors import Actor, ActorError, Child, Context, Keyed, Node, Policy, Ref, Reply, Supervisor
from enso.authority.questions import Questions
from enso.chat import actor, commands, inbox, storage_notices, store
from enso.chat.command_runner import CommandRunner
from enso.chat.model import CommandPending, SteerQueued, TurnQueued, TurnStopped
from enso.chat.turn import ChatServices
from enso.config.model import Config
from enso.core.codes import code_in
from enso.core.errors import EnsoError
from enso.core.place import TERMINAL, Origin, Place
from enso.engine import Env, worker
from enso.engine.wakeups import Tick
from enso.engine.worker import Wake
from enso.memory import upkeep
from enso.outbox import presses
from enso.outbox import store as outbox
from enso.outbox.buttons import Buttons
from enso.providers.catalog import PROVIDERS
from enso.providers.offline import Offline
from enso.providers.pool import ProcessPool
from enso.store import StorageError
from enso.store.marks import get_mark
from enso.transports.base import Incoming, Press
from enso.transports.hub import Transports

log = logging.getLogger(__name__)


@frozen
class Arrived:
    message: Incoming
    stored: Reply[None]


Message = Arrived | Tick


@define
class Router(Actor[Message]):
    env: Env
    transports: Transports
    questions: Questions
    conversations: Keyed[actor.Message]

    async def start(self, ctx: Context[Message]) -> None:
        root = str(self.env.home.root)
        if await self.env.db.read(get_mark, store.HOME_MARK) != root:
            travelling = [each.name for each in (*PROVIDERS, Offline()) if each.session_travels]
            await self.env.db.write_with_retry(store.move_home, root, travelling)

    async def receive(self, message: Message, ctx: Context[Message]) -> None:
        match message:
            case Arrived(incoming, stored):
                try:
                    await self._store(incoming)
                    stored.send(None)
                except StorageError as error:  # Unacknowledged, the message comes again.
                    stored.fail(error)
                    if workspace_of(incoming.origin, self.env.config) is not None:
                        self.env.wakeups.send(storage_notices.not_stored(incoming, error))
            case Tick():
                await self._wake_backlog()
            case _:
                assert_never(message)

    async def _wake_backlog(self) -> None:
        # A service that lasts for one reply would only interrupt other people's turns.
        if self.env.mode != "reply":
            for conversation in await self.env.db.read(store.backlog):
                self.env.wakeups.send(TurnQueued(conversation))

    async def _store(self, message: Incoming) -> None:
        """Only the disk can make this raise. Any other fault is answered and passed over."""
        config = self.env.config
        workspace = workspace_of(message.origin, config)
        try:
            if await self._take_as_answer(message, workspace or ""):
                return
            prefixes = self.transports.get(message.origin.transport).command_prefixes
            if workspace is not None:
                await self._admit(message, workspace, config, prefixes)
            elif message.addressed or self._is_command(message):
                await self.env.db.write(inbox.admit_unbound, message, config, prefixes)
        except StorageError:
            raise
        except Exception as error:
            log.warning(
                "A message was refused: %r", error, exc_info=not isinstance(error, EnsoError)
            )
            await self.env.db.write(inbox.refuse, message, workspace or "", error)

    async def _admit(
        self, message: Incoming, workspace: str, config: Config, prefixes: str
    ) -> None:
        """An idle conversation stores a request itself, which saves a wait for the disk."""

        def admit(db: apsw.Connection) -> None:
            inbox.admit(db, message, workspace, config, prefixes)

        key = message.origin.conversation
        if self.conversations.is_prompt(key) and not self._is_command(message):
            with suppress(ActorError):
                if await self.conversations.ask(key, partial(actor.Arrival, admit)):
                    return
        await self.env.db.write(admit)

    async def _take_as_answer(self, message: Incoming, workspace: str) -> bool:
        answer = await self.questions.typed_answer(message.origin, message.text)
        if answer is None or message.attachments or self._is_command(message):
            return False
        is_new = await self.env.db.write(inbox.admit_answer, message, workspace, answer.objection)
        if is_new and not answer.objection:
            await self.questions.give(answer)
        return True

    def _is_command(self, message: Incoming) -> bool:
        """Whether it is shaped like one. A mistyped `stop` must not pass for an answer either."""
        prefixes = self.transports.get(message.origin.transport).command_prefixes
        word = (message.text.split(maxsplit=1) or [" "])[0]
        return word[0] in prefixes and word[1:].isalpha()


def workspace_of(origin: Origin, config: Config) -> str | None:
    """For a guest, a chat counts as bound only to a workspace that they were invited to."""
    if origin.transport == TERMINAL:
        return origin.channel
    workspace = config.bindings.get(origin.binding)
    if workspace and config.is_guest(origin):
        is_invited = origin.account in (config.workspace(workspace).guests or ())
        return workspace if is_invited else None
    return workspace


class Chat:
    """The chat branch of the tree, and the inbox that transports deliver to."""

    def __init__(self, env: Env, transports: Transports) -> None:
        self._env = env
        self._transports = transports
        self._buttons = Buttons(env)
        self._pool = env.provide(ProcessPool())
        self.questions = env.provide(Questions(env, self._buttons))
        self.awaited: set[str] = set()  # Messages whose reply some `enso chat TEXT` waits for.
        self._unstored_stops: dict[str, trio.Event] = {}
        self._router: Ref[Message] = Ref("router")
        services = ChatServices(env, transports, self._buttons, self.accept)
        self._conversations: Keyed[actor.Message] = Keyed(
            "conversations",
            lambda key: actor.Conversation(key, services),
            policy=Policy(stop_deadline=8),
            on_give_up=self._apologize,
        )

    def branch(self) -> Node:
        conversations = self._conversations
        on = self._env.wakeups.on
        on(Tick, self._router.wake)
        on(TurnQueued, lambda queued: conversations.wake(queued.conversation, Wake()))
        on(SteerQueued, lambda steer: conversations.wake(steer.turn.conversation, steer))
        on(TurnStopped, lambda stop: conversations.urge(stop.conversation, stop))
        on(TurnStopped, lambda stop: self._pool.end_background(stop.conversation))
        router = Child(
            self._router, lambda: Router(self._env, self._transports, self.questions, conversations)
        )
        runner: Ref[worker.Message[Never]] = Ref("commands")
        on(CommandPending, lambda _: runner.wake(Wake()))
        return Supervisor(
            "chat",
            presses.remover(self._env, self._transports, self._buttons),
            self._pool.node(),
            upkeep.node(self._env),
            conversations,
            Child(runner, lambda: CommandRunner(self._env)),
            router,
        )

    async def accept(self, message: Incoming) -> None:
        if await self._redeem(message):
            return
        await self.preview(message)
        try:
            await self._router.ask(lambda stored: Arrived(message, stored))
        finally:
            if message.identity in self._unstored_stops:
                self._unstored_stops.pop(message.identity).set()

    async def knock(self, message: Incoming) -> None:
        await self._redeem(message)

    async def _redeem(self, message: Incoming) -> bool:
        """Whether the message was an invitation's code, which has now been dealt with."""
        origin = message.origin
        code = code_in(message.text)
        if not code or not origin.is_direct or origin.transport == TERMINAL:
            return False
        return await self._env.hooks.redeem(self._env, origin, code)

    async def preview(self, message: Incoming) -> None:
        """Kill a turn without waiting for a write, since its agent may be what holds the lock."""
        conversation = message.origin.conversation
        if conversation not in self._conversations or not self._is_stop(message):
            return
        if workspace_of(message.origin, self._env.config) is None:
            return
        # A platform may deliver an old `stop` again, which must not end a later turn.
        is_stored = await self._env.db.read(store.find_turn, message.identity) is not None
        if not is_stored and message.identity not in self._unstored_stops:
            stored = self._unstored_stops[message.identity] = trio.Event()
            self._conversations.urge(conversation, actor.StopHeard(stored))

    def _is_stop(self, message: Incoming) -> bool:
        prefixes = self._transports.get(message.origin.transport).command_prefixes
        name, _ = commands.parse(message.text, prefixes)
        return name == "stop" and not message.attachments

    async def press(self, press: Press) -> str:
        return await self._buttons.press(press)

    @contextmanager
    def awaiting(self, identity: str) -> Iterator[None]:
        self.awaited.add(identity)
        try:
            yield
        finally:
            self.awaited.remove(identity)

    async def _apologize(self, key: str) -> None:
        notice = (
            "This conversation keeps crashing, so I have set it aside. Waiting messages are kept "
            "and will be tried again within a minute. The details are in `enso logs`."
        )
        await self._env.db.write(outbox.add_reply, Place.parse(key), notice, None)
