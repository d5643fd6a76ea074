"""What a stage job needs from the task board, which sits above this package."""

from collections.abc import Mapping
from typing import Protocol

from enso.jobs.model import Job
from enso.runs.model import Result


class StageRun(Protocol):
    """An open run that holds its locks and has passed its prerun."""

    @property
    def id(self) -> int: ...

    @property
    def job(self) -> Job: ...

    @property
    def prompt(self) -> str:
        """The job's prompt, with its placeholders filled."""

    @property
    def variables(self) -> Mapping[str, str]:
        """ENSO_JOB and ENSO_RUN_ID, and what `note_task` and `turn` have added."""

    @property
    def agent_seconds(self) -> float:
        """How long its provider turns have taken, less any wait for a slot or a person."""

    @property
    def will_go_on(self) -> bool:
        """Whether a usage limit stopped its last turn, so that a later run resumes the session."""

    async def note_task(self, ref: str) -> None:
        """Record the claimed task on the run, and set ENSO_TASK."""

    async def turn(
        self, prompt: str, *, variables: Mapping[str, str] | None = None, limit: float = ...
    ) -> Result:
        """Run the job's agent, then its postrun with any follow-ups that asks for.

        Each call resumes the session of the one before. The agent gets at most `limit` seconds.
        """


class Stages(Protocol):
    async def ready(self, project: str, stage: str) -> bool:
        """Whether `work` would find a task and a free slot of the project just now."""

    async def work(self, run: StageRun) -> Result:
        """Claim a task and see its stage through; `no_work` if none is left.

        If cancelled it gives the claim up, and the run is closed as an error.
        """
