"""The router, which commits each incoming message, and the chat branch of the tree."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import trio
from attrs import define, evolve, frozen

from actors import Actor, Child, Context, Keyed, Node, Policy, Ref, Reply, Supervisor
from enso.chat import actor, edits, inbox, storage_notices, store
from enso.chat.commands import catalog
from enso.chat.commands.runner import CommandRunner
from enso.chat.model import CommandPending, SteerQueued, TurnQueued, TurnStopped, workspace_of
from enso.chat.overheard import Overheard, WordsForgotten
from enso.core.codes import code_in
from enso.core.errors import EnsoError
from enso.core.place import TERMINAL, Place, main_of
from enso.engine import Env, worker
from enso.engine.worker import Wake
from enso.memory import upkeep
from enso.outbox import presses
from enso.outbox import store as outbox
from enso.providers.catalog import PROVIDERS
from enso.providers.offline import Offline
from enso.runs.continuations import PlanDue
from enso.store import StorageError
from enso.store.marks import get_mark
from enso.transports.base import Incoming, Press

log = logging.getLogger(__name__)


@frozen
class Arrived:
    message: Incoming
    stored: Reply[None]


@define
class Router(Actor[Arrived]):
    env: Env
    overheard: Overheard

    async def start(self, ctx: Context[Arrived]) -> None:
        root = str(self.env.home.root)
        if await self.env.db.read(get_mark, store.HOME_MARK) != root:
            travelling = [each.name for each in (*PROVIDERS, Offline()) if each.session_travels]
            await self.env.db.write_with_retry(store.move_home, root, travelling)

    async def receive(self, message: Arrived, ctx: Context[Arrived]) -> None:
        incoming = message.message
        try:
            await self._store(incoming)
            message.stored.send(None)
        except StorageError as error:  # Unacknowledged, the message comes again.
            message.stored.fail(error)
            if workspace_of(incoming.origin, self.env.config) is not None:
                self.env.wakeups.send(storage_notices.not_stored(incoming, error))

    async def _store(self, message: Incoming) -> None:
        """Only the disk can make this raise. Any other fault is answered and passed over."""
        config = self.env.config
        workspace = workspace_of(message.origin, config)
        try:
            if await self._take_as_answer(message, workspace or ""):
                return
            prefixes = self.env.parts.transports.get(message.origin.transport).command_prefixes
            if workspace is not None:
                for_agent = self.overheard.added_to(message, config)
                has_background = self.env.parts.pool.has_background(message.origin.conversation)
                admitted = (message, workspace, config, prefixes, for_agent, has_background)
                if await self.env.db.write(inbox.admit, *admitted):
                    self.overheard.note_queued(message)
            elif message.addressed or self._is_command(message):
                await self.env.db.write(inbox.admit_unbound, message, config, prefixes)
        except StorageError:
            raise
        except Exception as error:
            log.warning(
                "A message was refused: %r", error, exc_info=not isinstance(error, EnsoError)
            )
            await self.env.db.write(inbox.refuse, message, workspace or "", error)

    async def _take_as_answer(self, message: Incoming, workspace: str) -> bool:
        if message.attachments or self._is_command(message):
            return False
        answer = await self.env.parts.questions.typed_answer(message)
        if answer is None:
            return False
        write = self.env.db.write
        if answer.steers and workspace:
            is_new = await write(inbox.admit_steer, message, workspace)
        else:
            is_new = await write(inbox.admit_answer, message, workspace, answer.objection)
        if is_new and not answer.objection:
            await self.env.parts.questions.give(answer)
        return True

    def _is_command(self, message: Incoming) -> bool:
        """Whether it is shaped like one. A mistyped `stop` must not pass for an answer either."""
        prefixes = self.env.parts.transports.get(message.origin.transport).command_prefixes
        word = (message.text.split(maxsplit=1) or [" "])[0]
        return word[0] in prefixes and word[1:].isalpha()


class Chat:
    """The chat branch of the tree, and the inbox that transports deliver to."""

    menu = catalog.MENU

    def __init__(self, env: Env) -> None:
        self._env = env
        self.awaited: set[str] = set()  # Messages whose reply some `enso chat TEXT` waits for.
        self._unstored_stops: dict[str, trio.Event] = {}
        self._overheard = Overheard()
        self._router: Ref[Arrived] = Ref("router")
        self._conversations: Keyed[actor.Message] = Keyed(
            "conversations",
            lambda key: actor.Conversation(key, env),
            policy=Policy(stop_deadline=8),
            on_give_up=self._apologize,
        )

    def branch(self) -> Node:
        env = self._env
        conversations = self._conversations
        runners: Keyed[worker.Message[TurnStopped]] = Keyed(
            "commands", lambda key: CommandRunner(key, env)
        )

        def stop_work(stop: TurnStopped) -> None:
            conversations.urge(stop.conversation, stop)
            env.parts.pool.end_background(stop.conversation)
            if stop.conversation in runners:
                runners.urge(stop.conversation, stop)

        def go_on(due: PlanDue) -> None:
            if due.kind == "chat":
                conversations.wake(due.name, due)

        on = env.wakeups.on
        on(TurnQueued, lambda queued: conversations.wake(queued.conversation, Wake()))
        on(SteerQueued, lambda steer: conversations.wake(steer.turn.conversation, steer))
        on(CommandPending, lambda pending: runners.wake(pending.conversation, Wake()))
        on(TurnStopped, stop_work)
        on(PlanDue, go_on)
        on(WordsForgotten, self._overheard.forget)
        router = Child(self._router, lambda: Router(env, self._overheard))
        helpers = (presses.remover(env), env.parts.pool.node(), upkeep.node(env))
        return Supervisor("chat", *helpers, conversations, runners, router)

    async def wake_backlog(self) -> None:
        """Wake the conversations in which a turn or a command waits."""
        for conversation in await self._env.db.read(store.backlog):
            self._env.wakeups.send(TurnQueued(conversation))
        for command in await self._env.db.read(store.pending_commands):
            self._env.wakeups.send(CommandPending(command.conversation))

    async def accept(self, message: Incoming) -> None:
        if await self._redeem(message) or await inbox.take_sign_in(self._env, message):
            return
        message = await self._with_stop_as_command(message)
        await self.preview(message)
        try:
            await self._router.ask(lambda stored: Arrived(message, stored))
        finally:
            if message.identity in self._unstored_stops:
                self._unstored_stops.pop(message.identity).set()

    async def overhear(self, message: Incoming) -> None:
        if workspace_of(message.origin, self._env.config) is not None:
            self._overheard.add(message)

    async def edit(self, message: Incoming) -> None:
        workspace = workspace_of(message.origin, self._env.config)
        if workspace is not None:
            self._overheard.correct(message)
            await self._env.db.write(edits.apply, message, workspace, self._prefixes_of(message))

    async def knock(self, message: Incoming) -> None:
        origin = message.origin
        config = self._env.config
        if origin.is_direct:
            await self._redeem(message)
        elif origin.binding in config.bindings and not config.has_owner_on(origin.transport):
            await self._env.db.write(inbox.tell_that_nobody_is_allowed, origin)

    async def _redeem(self, message: Incoming) -> bool:
        """Whether the message was an invitation's code, which has now been dealt with."""
        origin = message.origin
        code = code_in(message.text)
        if not code or not origin.is_direct or origin.transport == TERMINAL:
            return False
        return await self._env.parts.redeem(origin, code)

    async def preview(self, message: Incoming) -> None:
        """Kill a turn without waiting for a write, since its agent may be what holds the lock."""
        conversation = message.origin.conversation
        if conversation not in self._conversations:
            return
        if not self._is_stop(await self._with_stop_as_command(message)):
            return
        if workspace_of(message.origin, self._env.config) is None:
            return
        # A platform may deliver an old `stop` again, which must not end a later turn.
        is_stored = await self._env.db.read(store.find_turn, message.identity) is not None
        if not is_stored and message.identity not in self._unstored_stops:
            stored = self._unstored_stops[message.identity] = trio.Event()
            self._conversations.urge(conversation, actor.StopHeard(stored))

    def _is_stop(self, message: Incoming) -> bool:
        command, _ = catalog.command_in(message, self._prefixes_of(message))
        return command is catalog.COMMANDS["stop"]

    async def _with_stop_as_command(self, message: Incoming) -> Incoming:
        """A plain "stop" is the command while there is a turn to stop, and otherwise a message."""
        has_files = any(not each.source for each in message.attachments)
        if has_files or not catalog.is_plain_stop(message.text):
            return message
        if message.identity not in self._unstored_stops:  # Or it has ended that turn already.
            conversation = message.origin.conversation
            if not await self._env.db.read(store.open_turns, conversation, 1):
                return message
        return evolve(message, text=f"{self._prefixes_of(message)[0]}stop", attachments=[])

    def _prefixes_of(self, message: Incoming) -> str:
        return self._env.parts.transports.get(message.origin.transport).command_prefixes

    async def press(self, press: Press) -> str:
        return await self._env.parts.buttons.press(press)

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
        await self._env.db.write(outbox.add_reply, Place.parse(main_of(key)), notice, None)
