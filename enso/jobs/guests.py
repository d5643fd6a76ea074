"""Which jobs a guest can see and have: those of their workspace that are only a prompt."""

from enso.core.errors import EnsoError
from enso.engine import Env
from enso.jobs import files
from enso.jobs.model import BrokenJob, Job
from enso.operations.registry import closed_to_guests
from enso.runs.rights import wider_rights

# The keys by which a job runs a script, takes input from outside or holds up another job.
_OWNERS_KEYS = ("prerun", "postrun", "events", "on_mail", "project", "stage", "concurrency_group")


def is_theirs(job: Job | BrokenJob, workspace: str) -> bool:
    if not isinstance(job, Job) or job.header.workspace != workspace:
        return False
    return not any(getattr(job.header, key) for key in _OWNERS_KEYS)


def check_reach(name: str | None, env: Env) -> None:
    """Refuse a guest's agent any other job, in the same words whether or not it exists."""
    workspace = env.guest_workspace
    if workspace is None:
        return
    if name not in files.job_names(env.home):
        raise closed_to_guests()
    if not is_theirs(files.read_job(env.home, env.config, name), workspace):
        raise closed_to_guests()


def check_draft(job: Job, env: Env) -> None:
    workspace = env.guest_workspace
    if workspace is None:
        return
    header = job.header
    is_wider = any(wider_rights(header.workspace, None, header.notify, [], env))
    if is_wider or not is_theirs(job, workspace):
        raise EnsoError(
            "A guest's job can only be a prompt on a schedule, in their own workspace and chat."
        )
