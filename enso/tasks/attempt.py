"""One run's attempt at a stage: prepare, execute, judge, and accept or not."""

import math
from contextlib import suppress

from attrs import define

from enso.core.errors import EnsoError
from enso.core.files import read_text
from enso.jobs.execution import Execution
from enso.runs.model import Result
from enso.tasks import claims, prompt, store, worktrees
from enso.tasks.checks import Verdict, judge
from enso.tasks.held_claim import HeldClaim
from enso.tasks.landing import land
from enso.tasks.model import Block, Submission, Task


@define
class Attempt:
    """Unless it is cancelled, `perform` always ends the claim and says how the run went."""

    held: HeldClaim
    run: Execution
    _said: str = ""

    async def perform(self) -> Result:
        held = self.held
        try:
            try:
                return await self._perform()
            except claims.Revoked:
                raise
            except (EnsoError, OSError) as error:
                return self._result(
                    await held.step(claims.halt, Block(held.stage.name, str(error)))
                )
        except claims.Revoked as error:
            return Result("error", self._said, str(error))

    async def _perform(self) -> Result:
        held = self.held
        tree = await worktrees.prepare(held) if held.in_worktree else None
        if tree and held.stage.integrate:
            verdict = await land(held, tree)
            landed = f"Landed {(verdict.candidate or '')[:12]} on {tree.base}."
            return await self._conclude(verdict, f"{landed}\n{held.task.handoff}".strip())
        return await (self._command() if held.stage.command else self._agent())

    async def _agent(self) -> Result:
        held = self.held
        while True:
            # A submission that is there already was made before a restart or an approval.
            ended = None if held.task.submission else await self._turn()
            submission = held.task.submission
            if submission is None:
                assert ended is not None
                return await self._no_handoff(ended)
            if submission.verb != "advance":
                return await self._turn_back(submission)
            verdict = await judge(held)
            if verdict.result != "failed":
                return await self._conclude(verdict, submission.message)
            task = await held.step(claims.reject, held.stage, verdict.reason)
            if task.block:
                return self._result(task)

    async def _turn(self) -> Result:
        held = self.held
        spent = held.task.spent
        text = await self._prompt()
        variables = {"ENSO_TASK_DIR": str(held.directory)}
        limit = math.inf
        if spent.repairs:
            limit = held.stage.repair_timeout - spent.repair_seconds
        seconds_before = self.run.agent_seconds
        ended = await self.run.turn(text, variables=variables, limit=limit)
        seconds = self.run.agent_seconds - seconds_before
        if ended.status == "timeout" and seconds >= limit:
            raise EnsoError(
                f"The repair_timeout of {held.stage.name} is spent.\n{held.task.feedback}"
            )
        self._said = ended.output
        await held.step(claims.end_turn, ended.status == "ok", seconds)
        return ended

    async def _prompt(self) -> str:
        """Build the whole prompt, also for a repair, as the provider may have lost the session."""
        held = self.held
        ref = held.task.ref
        moves = await held.env.db.read(store.timeline, ref, kind="moved")
        notes = await held.env.db.read(store.timeline, ref, limit=prompt.MAX_NOTES, kind="note")
        parts = [prompt.task_block(held, moves, notes), self._instructions(), self.run.prompt]
        return "\n\n".join(filter(None, parts))

    def _instructions(self) -> str:
        """The agent starts in its workspace, where its CLI would not find these.

        They come from the main checkout, so that a candidate cannot instruct its own reviewer.
        """
        repo = self.held.project.repo_path
        if not repo:
            return ""
        for name in ("AGENTS.md", "CLAUDE.md"):
            with suppress(EnsoError):
                return prompt.instructions(read_text(repo / name), name)
        return ""

    async def _command(self) -> Result:
        held = self.held
        command = held.stage.command or ""
        if held.task.submission is None:
            ran = await held.shell(command, self.run.job.header.timeout)
            self._said = ran.output
            task = await held.step(claims.end_turn, ran.ok, 0)
            if task.submission is None and not ran.ok:
                return await self._conclude(Verdict("failed", None, ran.report(f"`{command}`")), "")
            if task.submission is None:  # Recorded, so that a restart does not run it again.
                message = f"{ran.report(f'`{command}`')}\n\n{task.handoff}".strip()
                await held.change(submission=Submission("advance", message, final=True))
        submission = held.task.submission
        assert submission is not None
        if submission.verb != "advance":
            return await self._turn_back(submission)
        if held.stage.checks:
            verdict = await judge(held)
        else:
            verdict = Verdict("passed")
        return await self._conclude(verdict, submission.message)

    async def _conclude(self, verdict: Verdict, message: str) -> Result:
        """Act on a verdict that nobody in this stage can repair."""
        held = self.held
        stage = held.stage
        if verdict.result == "passed":
            return self._result(await held.step(claims.accept, stage, message, verdict.candidate))
        if verdict.result == "unapproved":
            block = Block(stage.name, verdict.reason, "approval")
            return self._result(await held.step(claims.halt, block), expected=True)
        if stage.return_to:
            return self._result(await held.step(claims.send_back, stage, verdict.reason))
        return self._result(await held.step(claims.halt, Block(stage.name, verdict.reason)))

    async def _turn_back(self, submission: Submission) -> Result:
        held = self.held
        if submission.verb == "return":
            return self._result(await held.step(claims.send_back, held.stage, submission.message))
        block = Block(held.stage.name, submission.message or "The agent gave no reason.")
        return self._result(await held.step(claims.halt, block, submission.after), expected=True)

    async def _no_handoff(self, ended: Result) -> Result:
        why = ended.error or "The agent stopped without handing the task on."
        await self.held.step(claims.give_up, why, will_go_on=self.run.will_go_on)
        status = "error" if ended.status == "ok" else ended.status
        return Result(status, ended.output, f"{self.held.task.ref}: {why}", ended.exit_code)

    def _result(self, task: Task, *, expected: bool = False) -> Result:
        """A block fails the run, unless it is one that the workflow provides for."""
        output = f"{self._said}\n\n{task.ref}: {self.held.stage.name} → {task.stage}".strip()
        if task.block and not expected:
            reason = task.block.reason.partition("\n")[0]
            return Result("error", output, f"{task.ref} is blocked. {reason}")
        return Result("ok", output, exit_code=0)
