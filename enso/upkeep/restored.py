"""The first start of a restored home.

The original may have gone on after the backup, and nothing here says what it did. So whatever was
waiting then, or fell due before the restore, is reported and not run. The inbox does the same for
the messages that platforms deliver again.
"""

from collections.abc import Iterator
from datetime import datetime
from typing import Never

import apsw
import trio
from attrs import define, evolve

from actors import Actor, Child, Context, Node, Ref
from enso.beats import store as beats
from enso.beats.model import has_come
from enso.chat import inbox
from enso.config.model import Config
from enso.core.place import Place
from enso.core.text import count, one_line
from enso.core.times import now
from enso.core.wording import as_text, when
from enso.engine import Env
from enso.jobs import events
from enso.jobs import store as jobs
from enso.jobs.files import Catalog
from enso.jobs.model import BrokenJob, Job
from enso.mail import store as mail
from enso.outbox import store as outbox
from enso.outbox.places import owners_place
from enso.runs import continuations
from enso.runs import store as runs
from enso.runs.model import Result
from enso.store.marks import get_mark, remove_mark, set_mark
from enso.tasks import store as tasks
from enso.tasks.ledger import Ledger
from enso.tasks.model import Block
from enso.tasks.rules import ENSO
from enso.upkeep import store

UNREPORTED = "restored:unreported"  # When the backup was made, until the first start.
WHY = "Enso was restored from a backup, and this may have been done since the backup was made."


def mark(db: apsw.Connection, backed_up_at: datetime) -> None:
    """Note in a database of any schema version that it has just been restored."""
    with db:
        set_mark(db, inbox.RESTORED, now().isoformat())
        set_mark(db, UNREPORTED, backed_up_at.isoformat())


@define
class Restored(Actor[Never]):
    """Does its work as it starts, and so before any actor that would run something."""

    env: Env

    async def start(self, ctx: Context[Never]) -> None:
        env = self.env
        if await env.db.read(get_mark, UNREPORTED):
            found = await trio.to_thread.run_sync(Catalog(env.home).scan, env.config)
            await env.db.write_with_retry(_hold_back, env.config, found, owners_place(env))

    async def receive(self, message: Never, ctx: Context[Never]) -> None:
        """Do nothing, since nobody has its address."""


def node(env: Env) -> Node:
    return Child(Ref("restored"), lambda: Restored(env))


def _hold_back(
    db: apsw.Connection, config: Config, found: list[Job | BrokenJob], owner: Place
) -> None:
    backed_up_at = datetime.fromisoformat(get_mark(db, UNREPORTED) or "")
    remove_mark(db, UNREPORTED)
    restored_at = inbox.restored_at(db) or now()
    lines = [
        *_park_messages(db, restored_at),  # First, or it would park what the others say.
        *_pass_slots(db, found, restored_at),
        *_fail_events(db, found),
        *_end_plans(db, restored_at),
        *_hold_tasks(Ledger(db, config, ENSO, owner), restored_at),
    ]
    if store.expire_invitations(db, restored_at):
        lines.append(
            "Letting in invited guests. Their codes have ended: see `enso connect invite`."
        )
    if mail.drop_cursors(db):
        lines.append(
            "Starting jobs and follow-ups for the mail that came since. It is in the inbox."
        )
    store.interrupt_presses(db)
    inbox.pass_over_waiting(db)
    _hold_beats(db, restored_at)
    if lines:
        opening = (
            f"Enso was restored from a backup ({when(backed_up_at, config.zone)}). These may have "
            "been done since, so I have not done them:"
        )
        outbox.add_background(db, owner, "\n- ".join([opening, *lines]), "enso")


def _park_messages(db: apsw.Connection, restored_at: datetime) -> Iterator[str]:
    parked = store.park_outbox(db, restored_at, WHY)
    if parked:
        yield f"Sending {count(parked, 'message')}. See `enso message list --state parked`."


def _pass_slots(
    db: apsw.Connection, found: list[Job | BrokenJob], restored_at: datetime
) -> Iterator[str]:
    for job in found:
        state = jobs.state(db, job.name)
        if isinstance(job, BrokenJob) or not (state and job.schedule and job.rhythm):
            continue
        if job.schedule.after(state.cursor) <= restored_at:
            yield f"Running job `{job.name}`, which was due. See `enso job show {job.name}`."
    store.move_job_cursors(db, restored_at)


def _fail_events(db: apsw.Connection, found: list[Job | BrokenJob]) -> Iterator[str]:
    """Give each waiting event a run that has failed, which keeps its body for running by hand."""
    workspaces = {job.name: job.header.workspace for job in found if isinstance(job, Job)}
    for name in events.jobs_with_waiting(db):
        waiting = events.count_waiting(db, name)
        for _ in range(waiting):
            run = runs.open_run(
                db, name, workspaces.get(name, ""), None, "event", None, None, False
            )
            events.take_oldest(db, name, run.id)
            runs.close_run(db, run.id, Result("error", error=WHY), "")
        yield f"Running job `{name}` for {count(waiting, 'event')}. See `enso job events {name}`."


def _end_plans(db: apsw.Connection, restored_at: datetime) -> Iterator[str]:
    for plan in continuations.waiting(db):
        if plan.at <= restored_at:
            continuations.remove(db, plan)
            yield f"Going on with {plan.kind} `{plan.name}` after a usage limit."


def _hold_tasks(ledger: Ledger, restored_at: datetime) -> Iterator[str]:
    """Fail the hooks that were owed, and block the tasks that Enso would work on by itself."""
    db = ledger.db
    for task in tasks.list_tasks(db, closed=True):
        if task.updated_at > restored_at:
            continue
        for hook in tasks.hooks(db, task.ref, "pending"):
            tasks.update_hook(db, evolve(hook, state="failed", output=WHY))
            yield f"The hook {hook.name} of {task.ref}. To run it: `enso workflow retry {task.ref}`"
        project = ledger.config.projects.get(task.project)
        stage = project.stage(task.stage) if project else None
        if stage and not stage.human:
            ledger.block(evolve(task, claim=None), Block(task.stage, WHY))


def _hold_beats(db: apsw.Connection, restored_at: datetime) -> None:
    """Pause each beat that was due, since it may have acted and closed. Tell whoever it is for."""
    for beat in beats.list_beats(db, closed=False):
        is_due = has_come(beat.due_at, restored_at) or beats.current_run(db, beat.id)
        if beat.state != "active" or not is_due or beat.has_expired(now()):
            continue
        title = as_text(one_line(beat.instructions if beat.reminder else beat.title, 200))
        text = (
            f"{beat.ref} ({title}) came due before Enso was restored from a backup. It may have "
            "been dealt with already, so I have "
        )
        if beat.reminder and beat.schedule:
            beats.save(db, evolve(beat, next_at=beat.slot_after(restored_at), followup_at=None))
            text += "left it until its next time."
        else:
            beats.add_event(db, beat.id, "paused", "enso", WHY)
            beats.save(db, evolve(beat, state="paused"))
            text += f"paused it. To carry on, ask me or run `enso heartbeat resume {beat.ref}`."
        outbox.add_background(db, beat.notify, text, f"beat:{beat.ref}")
