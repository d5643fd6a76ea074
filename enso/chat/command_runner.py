"""Carrying out the commands that were stored without being answered."""

import logging
from typing import Never

import apsw

from enso.chat import store
from enso.chat.commands import COMMANDS, Run
from enso.chat.deferred import AtOnce, InOrder, Result
from enso.chat.model import ChatTurn
from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.engine import Env
from enso.engine.worker import Worker
from enso.outbox import store as outbox

log = logging.getLogger(__name__)


class CommandRunner(Worker[ChatTurn, Never]):
    """Works through the commands that wait for no turn. A conversation runs the others itself."""

    def __init__(self, env: Env) -> None:
        self._env = env

    async def next_work(self) -> ChatTurn | None:
        return await self._env.db.read(store.next_pending)

    async def perform(self, work: ChatTurn) -> None:
        await carry_out(self._env, work)


async def carry_out(env: Env, turn: ChatTurn) -> None:
    """Whatever goes wrong is answered, so that the next message is served."""
    write = env.db.write_with_retry
    try:
        command, _ = COMMANDS[turn.command]
        if isinstance(command, AtOnce | InOrder):
            await write(_conclude, turn, "handled", await command.work(env, turn))
        else:
            await write(_run_in_transaction, turn, command, env.config)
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


def _run_in_transaction(db: apsw.Connection, turn: ChatTurn, run: Run, config: Config) -> None:
    if store.close_command(db, turn.id, "handled"):
        outbox.add_reply(db, turn.message.origin.place, run(db, turn, config), turn.id)
