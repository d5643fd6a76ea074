"""Carrying out the commands that were stored without being answered."""

import logging

import apsw

from enso.chat import store
from enso.chat.commands import ending
from enso.chat.commands.base import DECLARED, Quick, Result
from enso.chat.model import ChatTurn, TurnStopped
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.engine import Env
from enso.engine.worker import Worker
from enso.outbox import store as outbox

log = logging.getLogger(__name__)


class CommandRunner(Worker[ChatTurn, TurnStopped]):
    """Works through one conversation's commands that wait for no turn."""

    def __init__(self, conversation: str, env: Env) -> None:
        self._conversation = conversation
        self._env = env
        self._latest = 0

    async def next_work(self) -> ChatTurn | None:
        waiting = await self._env.db.read(store.pending_commands, self._conversation)
        return next(iter(waiting), None)

    async def perform(self, work: ChatTurn) -> None:
        self._latest = work.id
        await carry_out(self._env, work)

    async def handle(self, message: TurnStopped) -> None:
        if message.turn_id == self._latest:
            self.cancel_work()


async def carry_out(env: Env, turn: ChatTurn) -> None:
    """Whatever goes wrong is answered, so that the next message is served."""
    write = env.db.write_with_retry
    try:
        command = DECLARED[turn.command]
        question = ending.question(env, turn)
        if question:
            await write(_conclude, turn, "handled", question)
        elif command.slow:
            await write(_conclude, turn, "handled", await command.slow(env, turn))
        elif command.quick:
            await write(_run_in_transaction, turn, command.quick, env.config)
    except (EnsoError, OSError) as error:
        await write(_conclude, turn, "failed", Result(str(error)))
    except Exception as error:
        log.exception("The command %s hit a bug", turn.command)
        await write(_conclude, turn, "failed", Result(store.bug_notice(error)))


def _conclude(db: apsw.Connection, turn: ChatTurn, state: str, result: Result) -> None:
    """A command that has been stopped meanwhile changes nothing."""
    if not store.close_command(db, turn.id, state):
        return
    if result.change is not None:
        result.change(db)
    id = outbox.add_reply(db, turn.message.origin.place, result.text, turn.id)
    if result.file is not None:
        outbox.set_file(db, id, result.file)


def _run_in_transaction(db: apsw.Connection, turn: ChatTurn, run: Quick, config: Config) -> None:
    if store.close_command(db, turn.id, "handled"):
        outbox.add_reply(db, turn.message.origin.place, run(db, turn, config), turn.id)
