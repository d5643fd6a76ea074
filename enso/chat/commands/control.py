"""The commands that stop, steer, repeat or restart work."""

import apsw

from enso.chat import background, session_store, store
from enso.chat.commands import planning
from enso.chat.commands.base import Command, prefix_of
from enso.chat.model import ChatTurn, TurnStopped
from enso.config.model import Config
from enso.core.text import count, one_line
from enso.engine.wakeups import RestartRequested
from enso.outbox import store as outbox
from enso.runs import continuations
from enso.store import after_commit


@Command(
    "stop",
    "end the running turn and drop the queue (also `cancel`)",
    for_guests=True,
    is_urgent=True,
    aliases=("cancel",),
)
def stop(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    running = None
    dropped = 0
    for each in store.open_turns(db, turn.conversation):
        if each.state == "running":
            running = each.id
            store.abandon(db, each, "stopped")
        else:
            dropped += 1
            store.abandon(db, each, "dropped")
    after_commit(TurnStopped(turn.conversation, running))
    for each in store.pending_commands(db, turn.conversation):
        running = each.id
        store.close_command(db, each.id, "stopped")
        after_commit(TurnStopped(turn.conversation, each.id))
    cut_short = outbox.drop_replies_underway(db, turn.message.origin)
    was_running = running or cut_short
    has_background = bool(background.under_way(db, turn.conversation))
    idle = "No turn is running." if has_background else "Nothing is running."
    said = ["Stopped." if was_running else idle]
    if dropped:
        said.append(f"Dropped {count(dropped, 'queued message')}.")
    if continuations.end(db, "chat", turn.conversation, "Cancelled."):
        said.append("What was waiting for the usage limit will not go on.")
    if planning.call_off(db, turn.conversation):
        said.append("Your next message will not be planned.")
    if cut_short:
        said.append("The rest of the reply is not sent.")
    if has_background:
        said.append(f"Background work goes on; `{prefix_of(turn)}bg stop` ends it.")
    return " ".join(said)


@Command(
    "clear",
    "start a new session and keep the history (also `new` or `reset`)",
    for_guests=True,
    aliases=("new", "reset"),
    listed_as="new",
)
def clear(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    session_store.drop(db, turn)
    store.let_session_go(db, turn)
    return "Cleared. The next message starts a new session; history is kept."


@Command("restart", "restart Enso", is_urgent=True)
def restart(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    after_commit(RestartRequested())
    return "Restarting."


@Command("retry", "run an interrupted, failed or stopped turn again", for_guests=True)
def retry(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    again = store.requeue_last(db, turn)
    if again:
        return f"Running “{one_line(again.message.text, 80)}” again."
    return "There is no interrupted, failed or stopped turn to run again."


@Command(
    "steer", "add the words that follow to the running turn", takes_words=True, for_guests=True
)
def steer(db: apsw.Connection, turn: ChatTurn, config: Config) -> str:
    """Only a bare `steer` comes here. Text after it is queued, so that it cannot be lost."""
    return f"Say what to add: `{prefix_of(turn)}steer TEXT`"
