"""What the chat commands `today`, `jobs` and `tasks` answer.

The last message of an answer is the whole list. Before it, each item that can be acted on gets a
short message of its own with its buttons, so that it is plain what a button applies to.
"""

from collections.abc import Iterable

import apsw
from attrs import evolve

from enso.config.model import Config
from enso.core.errors import EnsoError
from enso.core.text import as_code, one_line
from enso.core.times import now
from enso.core.wording import when
from enso.home.paths import Home
from enso.jobs import failed_events
from enso.jobs.files import load_job, load_jobs
from enso.jobs.missed import run_button
from enso.jobs.model import BrokenJob, Job
from enso.outbox.model import Action, Offer
from enso.tasks import offers
from enso.tasks import store as task_store
from enso.tasks.model import Task
from enso.today.model import Item, Tally, Today
from enso.today.needs import event_needs, job_need, task_item
from enso.today.text import Writer

MAX_OFFERS = 6  # A chat takes about five messages at once, and then one a second.
MAX_LISTED = 40
DETAIL_SIZE = 600
BUNDLED = "enso-"  # How the names of Enso's own jobs begin.


def today(db: apsw.Connection, config: Config, day: Today) -> list[str | Offer]:
    found = [_offer(item, _actions(db, config, item), config) for item in day.needs]
    day = evolve(
        day,
        running=[item for item in day.running if not _is_housekeeping(item)],
        ran=[tally for tally in day.ran if not _is_housekeeping(tally)],
        coming=[item for item in day.coming if not _is_housekeeping(item)],
    )
    return [*_first_with_buttons(found), _writer(config).day(day)]


def _is_housekeeping(item: Item | Tally) -> bool:
    return item.kind == "job" and item.name.startswith(BUNDLED)


def _actions(db: apsw.Connection, config: Config, item: Item) -> list[Action]:
    """What can be done about something that needs the owner."""
    match item.kind, item.state:
        case "task", _:
            return offers.actions_for(db, task_store.find(db, item.name), config)
        case "job", "failed" | "interrupted":
            return [Action("Retry", "jobs.retry", {"name": item.name})]
        case "job", "failed_events" if item.run_id:
            return failed_events.buttons(item.name, item.run_id)
        case "job", "missed":
            return [run_button(item.name)]
        case "draft", _:  # Send is offered only under the whole mail.
            return [Action("Show", "mail.show_held", {"message_id": item.name})]
        case "message", _:
            return [Action("Retry", "outbox.retry", {"id": int(item.name)})]
        case "beat" | "reminder", "paused":
            return [Action("Resume", "beats.resume", {"ref": item.name})]
    return []


def jobs(
    db: apsw.Connection, home: Home, config: Config, name: str, prefix: str
) -> list[str | Offer]:
    if name:
        return [_job_offer(db, config, load_job(home, config, name.lower()))]
    found = load_jobs(home, config)
    if not found:
        return ["There are no jobs. Ask for one, such as a summary each morning."]
    lines = [_job_line(db, config, job) for job in found]
    listing = _writer(config).section("Jobs", lines, "", MAX_LISTED)
    own = (_job_offer(db, config, job) for job in found if not job.name.startswith(BUNDLED))
    how = f"For the buttons of any job, send `{prefix}jobs NAME`."
    return [*_first_with_buttons(own), f"{listing}\n\n{how}"]


def _job_line(db: apsw.Connection, config: Config, job: Job | BrokenJob) -> str:
    writer = _writer(config)
    need = job_need(db, job) or next(event_needs(db, job.name), None)
    if isinstance(job, BrokenJob):
        assert need
        return writer.item(need)
    if not job.header.enabled:
        timing = "paused"
    elif job.schedule and job.rhythm:
        coming = [f"next at {when(slot, config.zone)}" for slot in job.schedule.upcoming(now(), 1)]
        timing = ", ".join([job.schedule.words, *(coming or ["which has ended"])])
    else:
        timing = "runs when there is work"
    if need:
        return f"{writer.item(need)} · {timing}"
    return f"{writer.subject(Item('job', job.name, job.header.name))} · {timing}"


def _job_offer(db: apsw.Connection, config: Config, job: Job | BrokenJob) -> Offer:
    actions = []
    if isinstance(job, Job):
        is_on = job.header.enabled
        label = "Pause" if is_on else "Resume"
        switch = {"name": job.name, "enabled": not is_on}
        actions = [run_button(job.name), Action(label, "jobs.set_enabled", switch)]
        for failed in failed_events.by_job(db, job.name):
            actions += failed_events.buttons(job.name, failed.run_id)
    return Offer(_job_line(db, config, job), actions)


def tasks(db: apsw.Connection, config: Config, name: str, prefix: str) -> list[str | Offer]:
    if name and name.upper() not in config.projects:
        try:
            return [_task_offer(db, config, task_store.find(db, name))]
        except EnsoError:
            return [f"There is no task or project {as_code(one_line(name, 80))}."]
    found = task_store.list_tasks(db, name.upper() or None)
    if not found:
        return ["There are no open tasks."]
    found.sort(key=lambda task: not task.attention)
    writer = _writer(config)
    lines = [writer.item(evolve(_in_stage(db, task, config), detail="")) for task in found]
    listing = writer.section("Tasks", lines, "", MAX_LISTED)
    waiting = (_task_offer(db, config, task) for task in found[:MAX_LISTED])
    how = f"For one task or one project, send `{prefix}tasks NAME`."
    return [*_first_with_buttons(waiting), f"{listing}\n\n{how}"]


def _in_stage(db: apsw.Connection, task: Task, config: Config) -> Item:
    item = evolve(task_item(db, task, config), at=None)
    if item.state == "blocked":
        return item
    if item.state == "your_turn":
        return evolve(item, state=f"waits for you in {task.stage}")
    return evolve(item, state=f"is in {task.stage}")


def _task_offer(db: apsw.Connection, config: Config, task: Task) -> Offer:
    return _offer(_in_stage(db, task, config), offers.actions_for(db, task, config), config)


def _offer(item: Item, actions: list[Action], config: Config) -> Offer:
    return Offer(_writer(config).item(item, DETAIL_SIZE), actions)


def _first_with_buttons(found: Iterable[Offer]) -> list[Offer]:
    return [offer for offer in found if offer.actions][:MAX_OFFERS]


def _writer(config: Config) -> Writer:
    return Writer(config.zone, is_markdown=True)
