"""Going on with a chat turn that a usage limit stopped. See `enso.runs.continuations`.

The turn that goes on is queued with the same message, as a retry is, so that memory holds the
request once and can forget it. Only its prompt and its agent differ.
"""

from typing import Never

import apsw
from attrs import evolve

from actors import Child, Node, Ref
from enso.chat import store
from enso.chat.model import ChatTurn
from enso.chat.pictures import Reply
from enso.engine import Env
from enso.engine.wakeups import Tick
from enso.engine.worker import Message, Wake, Worker
from enso.outbox import button_store
from enso.providers.model import Outcome
from enso.runs import continuations
from enso.runs.continuations import Continuation, ContinuationsChanged
from enso.store import fetch_one

REMARK = "(Going on with the message that the usage limit interrupted.)"


def continued_by(db: apsw.Connection, turn_id: int) -> Continuation | None:
    """The plan that this turn carries out, if it is not an ordinary one."""
    sql = "SELECT * FROM _enso_continuations WHERE turn_id = ?"
    return fetch_one(db, Continuation, sql, (turn_id,))


def plan_to_go_on(
    db: apsw.Connection, env: Env, turn: ChatTurn, tried: list[Outcome], reply: Reply
) -> Reply:
    """If a limit stopped the agents that the turn `tried`, store a plan and add it to the reply."""
    earlier = continued_by(db, turn.id)
    if earlier is not None:
        continuations.remove(db, earlier)
    limited = continuations.soonest_to_reset(tried)
    if not limited or not _can_go_on(db, turn):
        return reply
    plan = continuations.plan("chat", turn.id, turn.conversation, limited, earlier)
    if plan is None:
        advice = f"{continuations.TOO_OFTEN} Send `!retry` to run it again."
        return evolve(reply, text=f"{reply.text}\n\n{advice}")
    continuations.add(db, plan)
    reset = continuations.say_reset(plan.agent, plan.at, env.config.zone)
    promise = "I will go on then, unless you cancel or send `!stop`."
    advice = " ".join([reset, promise, *env.unattended])
    return evolve(reply, text=continuations.offer(plan, f"{reply.text}\n\n{advice}"))


def _can_go_on(db: apsw.Connection, turn: ChatTurn) -> bool:
    """False if a `stop` or a `clear` came during the turn."""
    sql = "SELECT 1 FROM _enso_turns WHERE id = ? AND state = 'running' AND keep_session"
    return bool(db.execute(sql, (turn.id,)).fetchall())


def _queue(db: apsw.Connection, plan: Continuation) -> None:
    """Queue the turn that goes on, unless its message was retried or forgotten meanwhile."""
    if plan not in continuations.waiting(db, "chat", plan.name):
        return
    sql = "UPDATE _enso_turns SET state = 'retried' WHERE id = ? AND state = 'failed' RETURNING *"
    stopped = fetch_one(db, ChatTurn, sql, (plan.stopped_id,))
    if stopped is None:
        continuations.remove(db, plan)
        return
    identity = f"continuation:{stopped.id}"
    turn = store.add_turn(db, stopped.message, stopped.workspace, "queued", identity)
    assert turn is not None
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


class LimitWatcher(Worker[list[Continuation], Never]):
    """Queues the turns whose limit has reset, in the order in which their messages came."""

    def __init__(self, env: Env) -> None:
        self._env = env

    async def next_work(self) -> list[Continuation] | None:
        plans = await self._env.db.read(continuations.waiting, "chat")
        if not plans or not self._env.admission.is_open:
            return None
        seconds = plans[0].seconds_left
        if seconds <= 0:
            return [plan for plan in plans if plan.seconds_left <= 0]
        if seconds <= continuations.LOOKAHEAD_SECONDS:
            self.wake_after(seconds)
        return None

    async def perform(self, work: list[Continuation]) -> None:
        for plan in sorted(work, key=lambda plan: plan.stopped_id):
            await self._env.db.write_with_retry(_queue, plan)
        self.context.ref.wake(Wake())


def watcher(env: Env) -> Node:
    ref: Ref[Message[Never]] = Ref("limits")
    for kind in (Tick, ContinuationsChanged):
        env.wakeups.on(kind, lambda _: ref.wake(Wake()))
    return Child(ref, lambda: LimitWatcher(env))
