"""One transaction on the board. A move, its event, its hooks and its notice commit together."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

import apsw
from attrs import define, evolve

from enso.config.model import Config
from enso.config.projects import BLOCKED, CANCELLED, DONE, Project
from enso.core.place import Place
from enso.core.text import one_line, opening
from enso.core.times import now
from enso.engine import Env
from enso.history.keeping import doer_of
from enso.history.model import Doer
from enso.history.store import record_lasting
from enso.outbox import store as outbox
from enso.outbox.model import Offer
from enso.outbox.places import owners_place
from enso.runs import store as runs
from enso.sandbox import exposure
from enso.store import after_commit
from enso.tasks import offers, store
from enso.tasks.keeper import TaskKeeper
from enso.tasks.model import Block, Spent, StageMayHaveWork, Task, TaskMoved
from enso.tasks.rules import ENSO, Who, project_of, resume_target

P = ParamSpec("P")
R = TypeVar("R")
MAX_NOTICE = 1500


@define
class Ledger:
    db: apsw.Connection
    config: Config
    who: Who
    fallback: Place
    doer: Doer | None = None  # The turn or run whose changes are kept, to be undone.

    def task(self, ref: str) -> Task:
        return store.find(self.db, ref)

    def project(self, task: Task) -> Project:
        return project_of(self.config, task.project)

    def save(self, task: Task, **changes: Any) -> Task:
        task = evolve(task, updated_at=now(), **changes)
        with TaskKeeper().changing(self.db, self.doer, task.ref, f"task {task.ref}"):
            store.update(self.db, task)
        return task

    def add(self, task: Task) -> None:
        store.insert(self.db, task)
        TaskKeeper().note(self.db, self.doer, task.ref, f"task {task.ref}", None)

    def record(
        self,
        task: Task,
        kind: str,
        message: str = "",
        *,
        to: str | None = None,
        candidate: str | None = None,
    ) -> int:
        who = self.who
        stages = (task.stage, to)
        exposure.hand_on(self.db, self.doer, f"task:{task.ref}")  # Its agents read its timeline.
        return store.add_event(
            self.db, task.ref, kind, who.name, who.run_id, message, stages, candidate
        )

    def tell(self, task: Task, news: str, detail: str = "", advice: str = "") -> None:
        """Notify the chat that the task came from.

        If it came from no chat and a person made the move, nobody needs telling.
        """
        if task.origin is None and self.who.is_person:
            return
        place = task.origin or self.fallback
        detail = opening(detail, MAX_NOTICE)
        parts = (f"{task.ref} ({one_line(task.title)}) {news}", detail, advice)
        subject = f"task:{task.ref}"
        actions = offers.actions_for(self.db, task, self.config)
        offer = Offer("\n\n".join(filter(None, parts)), actions, subject)
        outbox.add_background(self.db, place, offer, subject)

    def announce_move(self, task: Task) -> None:
        """After the commit, wake the task's actor and the jobs of its project's stages."""
        after_commit(TaskMoved(task.ref))
        after_commit(StageMayHaveWork())

    def move(self, task: Task, to: str, message: str, candidate: str | None = None) -> Task:
        """Put a task in another stage, with fresh budgets for it."""
        fresh = Spent(returns=task.spent.returns)
        task = evolve(task, handoff=message, feedback="", spent=fresh, submission=None)
        return self._enter(evolve(task, landing=None), to, message, candidate)

    def block(self, task: Task, block: Block) -> Task:
        # What waits for approval has been submitted already, and need not be again.
        submission = task.submission if block.until == "approval" else None
        task = self._enter(evolve(task, submission=submission), BLOCKED, block.reason, block=block)
        if block.until != "tasks":
            if block.until == "approval":
                way = "workflow approve-rules"
            else:
                way = "task resume"
            self.tell(task, "is blocked.", block.reason, f"To carry on: `enso {way} {task.ref}`")
            if self.who.run_id:
                runs.spare_alert(self.db, self.who.run_id, task.origin or self.fallback)
        return task

    def resume(self, task: Task, message: str = "", to: str | None = None) -> Task:
        """Put a blocked task back. In the stage it left, it keeps its handoff and repair count."""
        target = resume_target(task, self.project(task), to)
        if message:
            self.record(task, "note", message)  # Notes reach the agent.
        if not task.block or target != task.block.stage:
            return self.move(task, target, task.block.reason if task.block else "")
        spent = evolve(task.spent, silent_runs=0, repair_seconds=0.0)
        return self._enter(evolve(task, spent=spent), target, "")

    def waits_for_person(self, task: Task) -> bool:
        if task.block:
            return task.block.until != "tasks"
        stage = self.project(task).stage(task.stage)
        return stage is not None and stage.human

    def unfinished(self, refs: list[str]) -> list[str]:
        return [ref for ref in refs if self.task(ref).stage != DONE]

    def _enter(
        self,
        task: Task,
        to: str,
        message: str,
        candidate: str | None = None,
        block: Block | None = None,
    ) -> Task:
        event = self.record(task, "moved", message, to=to, candidate=candidate)
        project = self.project(task)
        for name in ("after_transition", f"after:{to}"):
            command = project.hooks.get(name, "").strip()
            if command:
                store.add_hook(self.db, task.ref, event, name, command)
                record_lasting(self.db, self.doer, f"the hook {name} of {task.ref}")
        stage = project.stage(to)
        checkpoint = stage is not None and stage.human
        task = evolve(task, stage=to, block=block)
        task = self.save(task, attention=self.waits_for_person(task))
        self.announce_move(task)
        if checkpoint:
            advice = f"To accept it: `enso task advance {task.ref} --message ...`"
            self.tell(task, f"waits for you in {to}.", task.handoff, advice)
        elif to == DONE:
            self.tell(task, "is done.", message)
        if task.closed:
            evolve(self, who=ENSO)._wake_dependents(task)
        return task

    def _wake_dependents(self, closed: Task) -> None:
        for task in store.waiting_for(self.db, closed.ref):
            assert task.block is not None
            if task.project not in self.config.projects:
                continue
            if closed.stage == CANCELLED:
                reason = f"It was waiting for {closed.ref}, which was cancelled."
                self.block(task, Block(task.block.stage, reason))
            elif not self.unfinished(task.after):
                self.resume(task, f"{closed.ref} is done: {closed.title}")


async def transact(
    env: Env, who: Who, fn: Callable[Concatenate[Ledger, P], R], *args: P.args, **kwargs: P.kwargs
) -> R:
    """Run `fn` in one transaction.

    A person is told at once when the disk fails; Enso's own results wait for it.
    """
    config = env.config
    fallback = owners_place(env)
    doer = None if who.kind == "enso" else await doer_of(env)

    def work(db: apsw.Connection) -> R:
        return fn(Ledger(db, config, who, fallback, doer), *args, **kwargs)

    if who.kind == "enso":
        return await env.db.write_with_retry(work)
    return await env.db.write(work)
