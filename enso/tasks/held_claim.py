"""A claimed task, and running the project's own commands for it."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import trio
from attrs import define, evolve, frozen

from enso.authority.scripts import Site, run_command, way_out
from enso.config.projects import Project, Stage
from enso.core import processes
from enso.core.text import duration
from enso.engine import Env
from enso.tasks import claims
from enso.tasks.ledger import Ledger, transact
from enso.tasks.model import Task
from enso.tasks.rules import Who
from enso.tasks.sites import site_of

P = ParamSpec("P")
MAX_OUTPUT = 64 * 1024
MAX_QUOTED = 8000
RELEASE_SECONDS = 4.0


@frozen
class CommandResult:
    """How a project's command ended. `output` is the end of stdout and stderr, interleaved."""

    ok: bool
    verdict: str
    output: str
    exit_code: int | None = None

    def report(self, what: str) -> str:
        cut = "[…]\n" if len(self.output) > MAX_QUOTED else ""
        return f"{what} {self.verdict}.\n{cut}{self.output[-MAX_QUOTED:]}".strip()


async def shell(env: Env, site: Site, command: str, timeout: float) -> CommandResult:
    """Run one of a project's commands. A failure in the sandbox names the way out."""
    try:
        done, was_confined = await run_command(
            env, site, command, timeout=timeout, max_output=MAX_OUTPUT
        )
    except processes.CannotStart as error:
        return CommandResult(False, "could not start", error.reason)
    output = (done.stdout + done.stderr).replace("\0", "")
    if was_confined and not done.ok:
        output += f"\n[It ran in the sandbox. To let it out: {way_out(site, command)}]"
        if not site.has_network:
            output += "\n[It had no network, since the project does not set `network`.]"
    if done.timed_out:
        return CommandResult(False, f"timed out after {duration(timeout)}", output)
    if done.ok:
        verdict = "passed"
    else:
        verdict = f"failed with exit code {done.exit_code}"
    return CommandResult(done.ok, verdict, output, done.exit_code)


@define
class HeldClaim:
    """What the holder of a claim works with. `task` is as of the last `step`."""

    env: Env
    who: Who
    task: Task
    project: Project
    stage: Stage
    variables: Mapping[str, str]

    async def step(
        self, fn: Callable[Concatenate[Ledger, str, P], Task], *args: P.args, **kwargs: P.kwargs
    ) -> Task:
        self.task = await transact(self.env, self.who, fn, self.task.ref, *args, **kwargs)
        return self.task

    async def change(self, event: tuple[str, str] | None = None, **changes: Any) -> None:
        await self.step(claims.change, event, **changes)

    @asynccontextmanager
    async def releasing(self) -> AsyncIterator[None]:
        """However the block ends, cancellation included, the claim ends with it."""
        try:
            yield
        finally:
            with trio.move_on_after(RELEASE_SECONDS, shield=True):
                if self.task.claim:
                    await self.step(claims.give_up, "The run was interrupted.")

    @property
    def in_worktree(self) -> bool:
        return self.project.uses_worktree(self.stage)

    @property
    def directory(self) -> Path:
        if self.in_worktree and self.task.worktree:
            return self.task.worktree.path
        return self.env.home.workspace(self.project.workspace)

    async def shell(self, command: str, timeout: float, *, is_setup: bool = False) -> CommandResult:
        ours = {"ENSO_TASK": self.task.ref, "ENSO_TASK_DIR": str(self.directory)}
        site = site_of(self.env, self.project, self.directory, {**self.variables, **ours})
        if is_setup:
            site = evolve(site, has_network=True)
        return await shell(self.env, site, command, timeout)
