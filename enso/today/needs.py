"""What needs the owner: each thing with the reason, and the commands that would settle it.

Each is read from its cause, so it stays for as long as that does. What a killed process left open
is shown as the next start will record it, since the viewer may write nothing.
"""

import math
from collections.abc import Iterator, Sequence
from datetime import datetime

import apsw
from attrs import evolve, frozen

from enso.beats.model import Beat
from enso.config.model import Config
from enso.core.place import TERMINAL
from enso.core.text import count
from enso.core.times import now
from enso.jobs import events, failed_events
from enso.jobs import store as job_store
from enso.jobs.failed_events import FailedEvents
from enso.jobs.model import BrokenJob, Job, due
from enso.jobs.running import NOT_RUNNING
from enso.mail.store import held_letters
from enso.outbox import notices
from enso.outbox.store import open_questions
from enso.runs import continuations
from enso.runs import store as runs
from enso.runs.budget import exhaustion
from enso.runs.model import INTERRUPTED, Run
from enso.tasks import store as task_store
from enso.tasks.model import Task
from enso.today import connections, store
from enso.today.model import Item, Kind, Step, View
from enso.usage.report import cost_today

_START = Step.of("Start Enso", "service", "start")
_CRASHES = "The script that checks for it crashes, so it notices nothing."


def find_needs(
    db: apsw.Connection,
    config: Config,
    jobs: Sequence[Job | BrokenJob],
    beats: list[Beat],
    view: View,
) -> list[Item]:
    return [
        *_questions(db, view),
        *connections.platform_needs(db, config, view.platforms),
        *connections.inbox_needs(db),
        *_budget(db, config),
        *uncertain_actions(db),
        *_drafts(db, view),
        *_tasks(db, config),
        *filter(None, [job_need(db, job) for job in jobs]),
        *event_needs(db),
        *connections.parked_messages(db),
        *_beats(db, beats),
        *_interrupted_background(db, view),
    ]


def kind_of(beat: Beat) -> Kind:
    return "reminder" if beat.reminder else "beat"


def _questions(db: apsw.Connection, view: View) -> Iterator[Item]:
    """A question ends with the service that asked it, though its row stays until the next start."""
    for row in open_questions(db) if view.has_service else ():
        title = f"A question in {connections.name_of(row.place)}"
        detail = row.text if view.quotes_chats else ""
        steps = []
        if row.place.transport == TERMINAL:
            steps = [Step.of("Answer it", "chat", "--workspace", row.place.channel)]
        yield Item("question", str(row.id), title, row.created_at, "your_turn", detail, steps=steps)


def _budget(db: apsw.Connection, config: Config) -> Iterator[Item]:
    reason = exhaustion(db, config)
    if reason:
        spent = cost_today(db, config.zone)
        higher = math.floor(spent + (config.agent.daily_budget_usd or 0)) + 1
        step = Step.of("Raise it", "config", "set", "agent.daily_budget_usd", higher)
        detail = f"{reason} Only chat goes on until midnight."
        yield Item("budget", "budget", "The daily budget", None, "spent", detail, steps=[step])


def uncertain_actions(db: apsw.Connection) -> Iterator[Item]:
    for action in store.uncertain_actions(db):
        detail = f"Nobody knows whether its action {action.key} happened, so it is not repeated."
        steps = [
            Step.of(purpose, "heartbeat", "action-result", "--status", status, *action.arguments)
            for purpose, status in (("If it did", "succeeded"), ("If it did not", "failed"))
        ]
        yield Item("beat", action.ref, action.title, action.at, "uncertain", detail, steps=steps)


def _drafts(db: apsw.Connection, view: View) -> Iterator[Item]:
    for letter in held_letters(db):
        id = letter.draft or letter.message_id
        steps = [
            Step.of("Read it", "mail", "read", id),
            Step.of("Send it", "mail", "send-draft", id),
            Step.of("Discard it", "mail", "discard-draft", id),
        ]
        item = Item("draft", id, "A mail", None, "unsent", steps=steps)
        if view.is_private:
            item = evolve(item, title=f"A mail to {', '.join(letter.recipients)}")
            item = evolve(item, detail=_subject_in(letter.shown))
        yield item


def _subject_in(shown: str) -> str:
    heads = shown.partition("\n\n")[0]
    return heads.partition("\nSubject: ")[2].partition("\n")[0]


def _tasks(db: apsw.Connection, config: Config) -> Iterator[Item]:
    checkpoints = []
    for key, project in config.projects.items():
        checkpoints += [f"{key} {stage.name}" for stage in project.stages if stage.human]
    for task in store.tasks_for_a_person(db, list(config.projects), checkpoints):
        yield task_item(db, task, config)


def task_item(db: apsw.Connection, task: Task, config: Config) -> Item:
    """A task with every reason for which it needs the owner. The first gives its state."""
    reasons = list(_reasons(db, task, config))
    if task.attention and not reasons:
        step = Step.of("Once you have seen to it", "task", "edit", task.ref, "--no-attention")
        reasons.append(_Reason("flagged", "", step))
    if task.block and task.block.until == "tasks":
        reasons.append(_Reason("blocked", task.block.reason))
    notes = task_store.notes_in_stage(db, task.ref) if task.attention else []
    said = [*notes, *(reason.detail for reason in reasons if reason.detail)]
    state = reasons[0].state if reasons else ""
    steps = [reason.step for reason in reasons if reason.step]
    detail = " · ".join(said) or task.handoff
    return Item("task", task.ref, task.title, task.updated_at, state, detail, steps=steps)


@frozen
class _Reason:
    state: str
    detail: str
    step: Step | None = None


def _reasons(db: apsw.Connection, task: Task, config: Config) -> Iterator[_Reason]:
    """What a task needs besides being looked at."""
    project = config.projects.get(task.project)
    stage = project.stage(task.stage) if project else None
    block = task.block
    if block and block.until == "approval":
        step = Step.of("If the change is right", "workflow", "approve-rules", task.ref)
        yield _Reason("blocked", block.reason, step)
    elif block and block.until == "person":
        step = Step.of(f"Send it back to {block.stage}", "task", "resume", task.ref)
        yield _Reason("blocked", block.reason, step)
    elif stage and stage.human:
        step = Step.of("Approve it", "task", "advance", task.ref, "--message", "Approved")
        detail = task.handoff or f"A person decides in the stage {stage.name}."
        yield _Reason("your_turn", detail, step)
    for hook in task_store.hooks(db, task.ref, "failed")[:1] if project else ():
        step = Step.of("Run the hook again", "workflow", "retry", task.ref)
        yield _Reason("hook_failed", f"Its hook {hook.name} failed.", step)


def job_need(db: apsw.Connection, job: Job | BrokenJob) -> Item | None:
    """Why a job needs the owner, if it does. Pausing it settles a failure or a missed slot."""
    if isinstance(job, BrokenJob):
        steps = [
            Step.of("See its file and every fault", "job", "show", job.name),
            Step.of("Or delete it", "job", "delete", job.name),
        ]
        return Item("job", job.name, job.name, None, "broken", job.problems[0], steps=steps)
    if not job.header.enabled:
        return None
    latest = next(iter(runs.list_runs(db, job.name, limit=1)), None)
    is_running = latest is not None and runs.is_running(db, latest.id)
    if latest and is_running and latest.trigger == "continuation":
        return None
    going_on = [plan.stopped_id for plan in continuations.waiting(db, "job", job.name)]
    run = _failed_run(db, job, None if is_running else latest)
    if run and run.id not in going_on and not _has_been_overtaken(db, run, job):
        return _failure(db, job, run)
    if is_running or going_on or job.header.stage:
        return None
    return _miss(db, job)


def _failed_run(db: apsw.Connection, job: Job, latest: Run | None) -> Run | None:
    """The job's standing failure. `latest` is its last run, which nothing is working on."""
    if latest and latest.ended_at is None and latest.event_id is None:
        return evolve(latest, error=INTERRUPTED)
    failure = runs.standing_failure(db, job.name)
    return runs.get_run(db, failure) if failure else None


def _has_been_overtaken(db: apsw.Connection, run: Run, job: Job) -> bool:
    """Whether the task that a run failed on has left that stage. If blocked, it is listed too."""
    return run.task is not None and task_store.find(db, run.task).stage != job.header.stage


def _failure(db: apsw.Connection, job: Job, run: Run) -> Item:
    step = Step.of("Try again", "job", "run", job.name)
    if runs.input_of(db, run.id):
        piped = f"enso runs show {run.id} --input | {step.command} --input -"
        step = Step("Try again with the same input", piped)
    item = Item("job", job.name, job.header.name, run.ended_at, "failed", run.error, run.id, [step])
    if run.error == INTERRUPTED:  # Its end is when that was found out, which may be days later.
        return evolve(item, at=run.started_at, state="interrupted", detail="It is not repeated.")
    return evolve(item, detail=run.error or _CRASHES)


def _miss(db: apsw.Connection, job: Job) -> Item | None:
    """The last slot that a job missed, unless it has run since."""
    state = job_store.state(db, job.name)
    if state is None:
        return None
    slot: datetime | None = state.missed_slot
    reason = state.missed_reason
    unrecorded = due(job, state.cursor, now()) if state.rhythm == job.rhythm else None
    if unrecorded and unrecorded.missed:
        slot, reason = unrecorded.missed, NOT_RUNNING
    if slot is None or store.has_run_since(db, job.name, slot):
        return None
    step = Step.of("Run it now", "job", "run", job.name)
    return Item("job", job.name, job.header.name, slot, "missed", reason, steps=[step])


def event_needs(db: apsw.Connection, job: str | None = None) -> Iterator[Item]:
    """Events that have failed, even if their job is paused or gone, and queues that are held up."""
    for failed in _failed_events(db, job):
        name = failed.job
        steps = [
            Step.of("See them", "job", "events", name),
            Step.of("Run them again", "job", "rerun", name, "--all"),
            Step.of("Give them up", "job", "dismiss", name, "--all"),
        ]
        detail = f"{count(failed.count, 'event')} to rerun or dismiss. {failed.error}"
        yield Item("job", name, name, failed.at, "failed_events", detail, failed.run_id, steps)
    for event in events.held_up(db, job):
        name = event.job
        step = Step.of("Try now", "job", "rerun", name, event.id)
        yield Item("job", name, name, None, "held_up", event.error, event.last_run, [step])


def _failed_events(db: apsw.Connection, job: str | None) -> list[FailedEvents]:
    by_job = {failed.job: failed for failed in failed_events.by_job(db, job)}
    for id in runs.abandoned(db, of_beats=False):
        run = runs.get_run(db, id)
        if run and run.event_id and job in (None, run.job):
            earlier = by_job[run.job].count if run.job in by_job else 0
            by_job[run.job] = FailedEvents(run.job, earlier + 1, id, run.started_at, INTERRUPTED)
    return list(by_job.values())


def _beats(db: apsw.Connection, beats: list[Beat]) -> Iterator[Item]:
    interrupted = store.interrupted_beats(db)
    for beat in beats:
        if beat.state == "paused":
            state = "paused"
            detail = beat.problem or "Nothing is checked or sent until it is resumed."
            steps = [Step.of("Resume it", "heartbeat", "resume", beat.ref)]
        elif beat.id in interrupted:
            state = "interrupted"
            detail = "Enso stopped during its run."
            steps = [_START]
        elif notices.last_told(db, f"gate:{beat.ref}"):
            state = "blind"
            detail = _CRASHES
            steps = [
                Step.of("See why", "heartbeat", "check", beat.ref),
                Step.of("Give it up", "heartbeat", "cancel", beat.ref),
            ]
        else:
            continue
        yield Item(kind_of(beat), beat.ref, beat.title, None, state, detail, steps=steps)


def background_work(db: apsw.Connection, view: View) -> Iterator[Item]:
    for work in store.background_work(db):
        title = work.request if view.is_private else work.number
        step = Step.of("Stop it", "bg", "stop", work.number)
        yield Item("background", work.number, title, work.since, work.state, steps=[step])


def _interrupted_background(db: apsw.Connection, view: View) -> Iterator[Item]:
    for item in () if view.has_service else background_work(db, view):
        if item.state == "running":
            yield evolve(item, state="interrupted", steps=[_START])
