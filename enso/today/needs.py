"""What needs the owner: each thing with the reason, and the commands that would settle it."""

import math
import shlex
from collections.abc import Iterator, Sequence

import apsw

from enso.beats.model import Beat
from enso.config.model import Config
from enso.core.place import TERMINAL
from enso.core.text import count
from enso.jobs import events, failed_events
from enso.jobs.model import BrokenJob, Job
from enso.outbox.store import open_questions
from enso.runs.budget import exhaustion
from enso.runs.model import Run
from enso.runs.store import get_run, standing_failure
from enso.tasks.model import Task
from enso.today import store
from enso.today.model import Item, Kind, Step
from enso.usage.report import cost_today

MOST_OF_A_KIND = 100


def find_needs(
    db: apsw.Connection,
    config: Config,
    jobs: Sequence[Job | BrokenJob],
    beats: list[Beat],
    *,
    quotes_chats: bool,
) -> list[Item]:
    return [
        *_questions(db, quotes_chats),
        *_budget(db, config),
        *uncertain_actions(db),
        *_tasks(db, config),
        *filter(None, [job_need(db, job) for job in jobs]),
        *event_needs(db),
        *_parked_messages(db),
        *_paused_beats(beats),
    ]


def kind_of(beat: Beat) -> Kind:
    return "reminder" if beat.reminder else "beat"


def _step(purpose: str, *words: object) -> Step:
    return Step(purpose, shlex.join(["enso", *map(str, words)]))


def _questions(db: apsw.Connection, quotes_chats: bool) -> Iterator[Item]:
    for row in open_questions(db):
        title = f"A question at {row.place}"
        detail = row.text if quotes_chats else ""
        steps = []
        if row.place.transport == TERMINAL:
            steps = [_step("Answer it", "chat", "--workspace", row.place.channel)]
        yield Item("question", str(row.id), title, row.created_at, "your_turn", detail, steps=steps)


def _budget(db: apsw.Connection, config: Config) -> Iterator[Item]:
    reason = exhaustion(db, config)
    if reason:
        spent = cost_today(db, config.zone)
        higher = math.floor(spent + (config.agent.daily_budget_usd or 0)) + 1
        step = _step("Raise it", "config", "set", "agent.daily_budget_usd", higher)
        detail = f"{reason} Jobs, beats and tasks start no agent until midnight."
        yield Item("budget", "budget", "The daily budget", None, "spent", detail, steps=[step])


def uncertain_actions(db: apsw.Connection) -> Iterator[Item]:
    for action in store.uncertain_actions(db, MOST_OF_A_KIND):
        detail = f"Nobody knows whether its action {action.key} happened, so it is not repeated."
        steps = [
            _step(purpose, "heartbeat", "action-result", "--status", status, *action.arguments)
            for purpose, status in (("If it did", "succeeded"), ("If it did not", "failed"))
        ]
        yield Item("beat", action.ref, action.title, action.at, "uncertain", detail, steps=steps)


def _tasks(db: apsw.Connection, config: Config) -> Iterator[Item]:
    checkpoints = []
    for key, project in config.projects.items():
        checkpoints += [f"{key} {stage.name}" for stage in project.stages if stage.human]
    for task in store.tasks_for_a_person(db, checkpoints, MOST_OF_A_KIND):
        yield task_item(db, task, config)


def task_item(db: apsw.Connection, task: Task, config: Config) -> Item:
    project = config.projects.get(task.project)
    stage = project.stage(task.stage) if project else None
    state = ""
    detail = task.handoff
    steps = []
    if task.block:
        state = "blocked"
        detail = task.block.reason
        if task.block.until == "approval":
            steps = [_step("If the change is right", "workflow", "approve-rules", task.ref)]
        elif task.block.until == "person":
            steps = [_step(f"Send it back to {task.block.stage}", "task", "resume", task.ref)]
    elif stage and stage.human:
        state = "your_turn"
        detail = task.handoff or f"A person decides in the stage {stage.name}."
        steps = [_step("Approve it", "task", "advance", task.ref, "--message", "Approved")]
    elif task.attention:
        state = "flagged"
        detail = store.last_remark(db, task.ref) or task.handoff
        steps = [_step("Once you have seen to it", "task", "edit", task.ref, "--no-attention")]
    return Item("task", task.ref, task.title, task.updated_at, state, detail, steps=steps)


def job_need(db: apsw.Connection, job: Job | BrokenJob) -> Item | None:
    """Why a job needs the owner, if it does. Pausing it settles a failure or a missed slot."""
    if isinstance(job, BrokenJob):
        step = _step("See its file and every fault", "job", "show", job.name)
        return Item("job", job.name, job.name, None, "broken", job.problems[0], steps=[step])
    if not job.header.enabled:
        return None
    title = job.header.name
    failure = standing_failure(db, job.name)
    run = get_run(db, failure) if failure else None
    if run and not _has_been_overtaken(db, run, job):
        step = _step("Try again", "job", "run", job.name)
        return Item("job", job.name, title, run.ended_at, "failed", run.error, run.id, [step])
    miss = store.standing_miss(db, job.name)
    if miss and not job.header.stage:
        step = _step("Run it now", "job", "run", job.name)
        return Item("job", job.name, title, miss.slot, "missed", miss.reason, steps=[step])
    return None


def event_needs(db: apsw.Connection, job: str | None = None) -> Iterator[Item]:
    """Events that have failed, even if their job is paused or gone, and queues that are held up."""
    for failed in failed_events.by_job(db, job):
        name = failed.job
        steps = [
            _step("See them", "job", "events", name),
            _step("Run them again", "job", "rerun", name, "--all"),
            _step("Give them up", "job", "dismiss", name, "--all"),
        ]
        detail = f"{count(failed.count, 'event')} to rerun or dismiss. {failed.error}"
        yield Item("job", name, name, failed.at, "failed_events", detail, failed.run_id, steps)
    for event in events.held_up(db, job):
        name = event.job
        step = _step("Try now", "job", "rerun", name, event.id)
        yield Item("job", name, name, None, "held_up", event.error, event.last_run, [step])


def _has_been_overtaken(db: apsw.Connection, run: Run, job: Job) -> bool:
    """Whether the task that a run failed on has left that stage. If blocked, it is listed too."""
    return run.task is not None and store.stage_of(db, run.task) != job.header.stage


def _parked_messages(db: apsw.Connection) -> Iterator[Item]:
    for row in store.undelivered(db, "parked", MOST_OF_A_KIND):
        title = f"A message to {row.place}"
        steps = [
            _step("Try again", "message", "retry", row.id),
            _step("Give it up", "message", "drop", row.id),
        ]
        detail = row.error or ""
        yield Item("message", str(row.id), title, row.created_at, "parked", detail, steps=steps)


def _paused_beats(beats: list[Beat]) -> Iterator[Item]:
    for beat in beats:
        if beat.state == "paused":
            detail = beat.problem or "Nothing is checked or sent until it is resumed."
            step = _step("Resume it", "heartbeat", "resume", beat.ref)
            yield Item(kind_of(beat), beat.ref, beat.title, None, "paused", detail, steps=[step])
