"""Going on with a chat turn that a usage limit stopped. See `enso.runs.continuations`.

The turn that goes on is queued with the same message, as a retry is, so that memory holds the
request once and can forget it. Only its prompt and its agent differ.
"""

import apsw
from attrs import evolve

from enso.chat import store
from enso.chat.model import ChatTurn, workspace_of
from enso.chat.pictures import Reply
from enso.config.model import Config
from enso.engine import Env
from enso.outbox import button_store
from enso.providers.model import Outcome
from enso.runs import continuations
from enso.runs.continuations import Continuation

REMARK = "(Going on with the message that the usage limit interrupted.)"


def plan_to_go_on(
    db: apsw.Connection, env: Env, turn: ChatTurn, tried: list[Outcome], reply: Reply
) -> Reply:
    """If a limit stopped the agents that the turn `tried`, store a plan and add it to the reply."""
    earlier = continuations.of_turn(db, turn.id)
    if earlier is not None:
        continuations.remove(db, earlier)
    limited = continuations.soonest_to_reset(tried)
    if not limited or not _can_go_on(db, turn):
        return reply
    plan = continuations.plan("chat", turn.id, turn.conversation, turn.workspace, limited, earlier)
    if plan is None:
        advice = f"{continuations.TOO_OFTEN} Send `!retry` to run it again."
        return evolve(reply, text=f"{reply.text}\n\n{advice}")
    plan = evolve(plan, repository=turn.repository, account=turn.message.origin.account)
    continuations.add(db, plan)
    reset = continuations.say_reset(plan.agent, plan.at, env.config.zone)
    stop = f"!bg stop {turn.number}" if turn.number else "!stop"
    promise = f"I will go on then, unless you cancel or send `{stop}`."
    advice = " ".join([reset, promise, *env.unattended])
    return evolve(reply, text=continuations.offer(plan, f"{reply.text}\n\n{advice}"))


def _can_go_on(db: apsw.Connection, turn: ChatTurn) -> bool:
    """False if a `stop` or a `clear` came during the turn."""
    sql = "SELECT 1 FROM _enso_turns WHERE id = ? AND state = 'running' AND keep_session"
    return bool(db.execute(sql, (turn.id,)).fetchall())


def queue_due(db: apsw.Connection, conversation: str, config: Config) -> None:
    """Queue the turns whose limit has reset, in the order in which their messages came."""
    due = [
        each for each in continuations.waiting(db, "chat", conversation) if each.seconds_left <= 0
    ]
    for plan in sorted(due, key=lambda plan: plan.stopped_id):
        stopped = store.get_turn(db, plan.stopped_id)
        if stopped is None or stopped.state != "failed":  # It has been forgotten meanwhile.
            continuations.remove(db, plan)
        elif not _would_still_be_heard(stopped, config):
            continuations.remove(db, plan, "Cancelled, since this chat's settings have changed.")
        else:
            _queue(db, plan, stopped)


def _would_still_be_heard(turn: ChatTurn, config: Config) -> bool:
    origin = turn.message.origin
    return config.hears(origin) and workspace_of(origin, config) == turn.workspace


def _queue(db: apsw.Connection, plan: Continuation, stopped: ChatTurn) -> None:
    turn = store.queue_again(db, stopped, f"continuation:{stopped.id}")
    sql = "UPDATE _enso_continuations SET turn_id = ? WHERE kind = 'chat' AND stopped_id = ?"
    db.execute(sql, (turn.id, stopped.id))
    # A turn that was interrupted or dropped has left its plan behind.
    db.execute(
        """
        DELETE FROM _enso_continuations
        WHERE (SELECT ended_at FROM _enso_turns WHERE id = turn_id) IS NOT NULL
        """
    )
    button_store.withdraw(db, plan.subject)
