"""The inside of a run: prerun, group lock, provider turns and postrun."""

import math
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from datetime import datetime
from typing import Literal

from attrs import evolve, frozen

from enso.core.errors import EnsoError
from enso.core.folders import resolved
from enso.core.locks import locked
from enso.core.text import count, duration
from enso.core.times import now, spoken, zone_variables
from enso.engine import Env
from enso.home.paths import Home
from enso.jobs import events, limits, reporting
from enso.jobs.events import Event
from enso.jobs.model import Due, Job, filled, has_input
from enso.outbox.places import owners_place
from enso.providers.model import Outcome, Session, Turn
from enso.runs import continuations, store
from enso.runs.agent import BackgroundWork, ask_agent
from enso.runs.budget import background_held
from enso.runs.continuations import Continuation
from enso.runs.model import AttemptKind, JobRunStatus, Result, Run, Trigger
from enso.runs.scripts import ScriptResult, run_script

FOLLOW_UP = 10  # The exit code with which a postrun asks for another turn.
_STATUSES: dict[str, JobRunStatus] = {"ok": "ok", "timeout": "timeout"}
_PROVIDERS_FAULTS = ("outage", "rate_limit", "signed_out", "missing")
Prerun = Literal["works", "crashed"] | None  # None if it failed otherwise, or did not run.


@frozen
class Order:
    """Why a job is to run, and what the run works from."""

    trigger: Trigger
    slot: Due | None = None
    input: str = ""
    event: Event | None = None  # Taken from the queue as the run's row is opened.
    continuation: Continuation | None = None
    # What a stage job does once its prerun has passed. Without it, no task is ready.
    stage: "Callable[[Execution], Awaitable[Result]] | None" = None

    @property
    def has_waited(self) -> bool:
        """Work that waited as a row starts only once it has a slot, its group and the budget."""
        return self.trigger in ("event", "continuation")


def group_lock(home: Home, group: str) -> AbstractContextManager[bool]:
    return locked(home.jobs / ".concurrency" / f"{group}.lock")


class Execution:
    """One open run. A task's actor drives that of a stage job, through `note_task` and `turn`."""

    def __init__(self, env: Env, job: Job, run: Run, order: Order) -> None:
        self.id = run.id
        self.job = job
        self.prompt = ""
        self.variables = {"ENSO_JOB": job.name, "ENSO_RUN_ID": str(run.id)}
        if job.header.notify:
            self.variables["ENSO_JOB_NOTIFY"] = str(job.header.notify)
        if order.event:
            self.variables["ENSO_JOB_EVENT"] = str(order.event.id)
            self.variables["ENSO_JOB_EVENT_TYPE"] = order.event.kind
        self.plan: Continuation | None = None  # To go on, if a usage limit stopped the last turn.
        self.agent_seconds = 0.0
        self._limit = math.inf
        self.notes: list[str] = []
        self.prerun: Prerun = None
        self.event_waits = False  # Whether the provider failed its event before it could act.
        self._env = env
        self._run = run
        self._order = order
        self._agent = job.header.agent
        self.going_on: Continuation | None = None
        self._session: Session | None = None
        self._turns = self._followups = 0
        self._checked = False
        if order.continuation:
            self._resume(order.continuation)

    @property
    def will_go_on(self) -> bool:
        """Whether a usage limit stopped its last turn, so that a later run resumes the session."""
        return self.plan is not None

    async def perform(self, locks: ExitStack) -> Result:
        """The group's lock joins `locks`, to be held until the row is closed."""
        try:
            result = await self._gates(locks) or await self._work()
        except EnsoError as error:
            result = Result("error", error=str(error))
        result = await self._unless_failed(result)
        if not self._checked:
            await self._react(result)
        if result.status == "ok" and self.job.header.deliver:
            variables = self.variables | {"ENSO_WORKSPACE": self.job.header.workspace}
            return await reporting.deliver(self._env, self.id, result, variables)
        return result

    async def note_task(self, ref: str) -> None:
        self.variables["ENSO_TASK"] = ref
        await self._env.db.write_with_retry(store.set_task, self.id, ref)
        plan = await self._env.db.write_with_retry(limits.take_for_task, self.job.name, ref)
        if plan:
            self._resume(plan)

    def _resume(self, plan: Continuation) -> None:
        self.going_on = plan
        self._agent = plan.agent
        self._session = plan.session
        self.notes.append(f"It goes on with run {plan.stopped_id}, which a usage limit stopped.")

    async def turn(
        self, prompt: str, *, variables: Mapping[str, str] | None = None, limit: float = math.inf
    ) -> Result:
        """Run the job's agent, then its postrun with any follow-ups that asks for.

        Each call resumes the session of the one before. The agent gets at most `limit` seconds.
        """
        self.variables.update(variables or {})
        self._limit = self.agent_seconds + limit
        result = await self._ask(prompt if self._turns else f"{self._preface()}\n\n{prompt}")
        self._checked = True
        if self.event_waits:  # The postrun might clear away what the prerun has made ready.
            return result
        while result.status == "ok" and self.job.header.postrun:
            left = self.job.header.max_followups - self._followups
            check = await self._postrun(result, left)
            if check.exit_code == 0:
                return result
            refusal = self._refusal(check, left)
            if refusal:
                return evolve(result, status="error", error=refusal)
            self._followups += 1
            result = await self._ask(check.stdout.strip())
        await self._react(result)
        return result

    async def _gates(self, locks: ExitStack) -> Result | None:
        """How the run ends, if it ends before its work."""
        header = self.job.header
        found = ""
        if self._order.continuation:  # Its prerun has had its say.
            self.prompt = continuations.prompt(self._order.continuation.request)
            return None
        # These two come before the prerun, which may use up what it finds.
        if header.stage and self._order.stage is None:
            return Result("no_work")
        if header.agent and not self._order.has_waited:
            held = await background_held(self._env)
            if held:
                return Result("skipped", error=held)
        event = self._order.event
        if event and event.prerun_output is not None and self._order.has_waited:
            found = event.prerun_output
        elif header.prerun:
            input = self._order.input
            gate = await self._hook("prerun", header.prerun, header.prerun_timeout, input, {})
            if gate.exit_code not in (0, 1):
                return Result("prerun_error", "", gate.complaint("check"), gate.exit_code)
            self.prerun = "crashed" if gate.crash else "works"
            if gate.crash:
                self.notes.append(f"The check exited 1 with a traceback: {gate.crash}")
            if gate.exit_code:
                return Result("no_work", exit_code=1)
            found = gate.stdout.strip("\n")
            if event:
                await self._env.db.write_with_retry(events.keep_prerun_output, event.id, found)
        else:
            self.prerun = "works"
        self.prompt = self._filled_prompt(found)
        group = header.concurrency_group
        if not group or self._order.has_waited:
            return None
        if not locks.enter_context(group_lock(self._env.home, group)):
            return Result("skipped", error=f"Another job of the group {group} is running.")
        return None

    def _filled_prompt(self, prerun_output: str) -> str:
        """Input that is given by hand to a job with events is marked too, so that it is a trial."""
        job = self.job
        input = self._order.input
        if not (self._order.event or ((job.header.events or job.header.on_mail) and input)):
            return filled(job.prompt, prerun_output, input)
        prompt = job.prompt
        if not has_input(prompt) and not job.header.prerun:  # Or nothing would see the event.
            prompt += "\n{{input}}"
        return filled(prompt, prerun_output, events.as_input(input))

    async def _work(self) -> Result:
        if self._order.stage:
            return await self._order.stage(self)
        return await self.turn(self.prompt)

    def _preface(self) -> str:
        run = self._run
        zone = self.job.zone
        lines = [
            f"[Job {run.job}, run {run.id} — started by Enso; nobody is waiting in a chat]",
            f"Current time: {spoken(now(), zone)}",
        ]
        if run.late and run.slot:
            lines.append(f"This run is late: it was due {spoken(run.slot, zone)}.")
        event = self._order.event
        if event:
            kind = f" ({event.kind})" if event.kind else ""
            lines.append(f"It is for an event{kind} that came {spoken(event.received_at, zone)}.")
        header = self.job.header
        lines += reporting.instructions(delivers=header.deliver, is_stage=bool(header.stage))
        if self.going_on and header.stage:  # The board writes the rest of the prompt.
            lines.append(f"\n{continuations.prompt('')}")
        return "\n".join(lines)

    async def _ask(self, prompt: str) -> Result:
        header = self.job.header
        spent = f"The agent was stopped after {duration(header.timeout)}, the job's timeout."
        if self._agent is None:
            raise EnsoError(f"The job {self.job.name} names no provider, model and effort.")
        remaining = min(header.timeout, self._limit) - self.agent_seconds
        if remaining <= 0:
            return Result("timeout", error=spent)
        turn = Turn(
            self._agent,
            header.workspace,
            prompt,
            remaining,
            dict(self.variables),
            self._session,
        )
        attempt = await self._begin("provider", self._turns + 1)
        outcome = await ask_agent(self._env, turn, self._as_background_work())
        self.agent_seconds += outcome.seconds
        self._turns += 1
        self._session = outcome.session
        if outcome.session_lost:
            self.notes.append(f"The provider lost its session, so turn {self._turns} began anew.")
        status = _STATUSES.get(outcome.status, "error")
        error = spent if status == "timeout" else outcome.error
        if (outcome.agent.provider, outcome.agent.model) != (turn.agent.provider, turn.agent.model):
            self._agent = outcome.agent
            self.notes.append(f"The run went to the fallback {outcome.agent.label}.")
        self.event_waits = self._can_wait(outcome)
        if self.event_waits:
            error += " Its events wait in order, and Enso tries again by itself."
        elif outcome.resets_at:
            error += f" {await self._plan_to_go_on(outcome, outcome.resets_at)}"
        ran = ScriptResult(outcome.exit_code, outcome.text, error)
        session = self._session.id if self._session else None
        await self._env.db.write_with_retry(store.end_attempt, attempt, status, ran, session)
        return await self._unless_failed(Result(status, outcome.text, error, outcome.exit_code))

    async def _unless_failed(self, result: Result) -> Result:
        """The result, or an error if the agent or a script has run `enso job fail`."""
        if result.status not in ("ok", "no_work"):
            return result
        reason = await self._env.db.read(store.declared_failure, self.id)
        if reason:
            return evolve(result, status="error", error=reason)
        return result

    def _can_wait(self, outcome: Outcome) -> bool:
        """Whether the run has an event that is untouched, and that no plan will go on with."""
        if self._order.event is None or self._turns > 1 or outcome.tool_ran:
            return False
        if outcome.resets_at and outcome.session:
            return False
        return outcome.failure in _PROVIDERS_FAULTS

    async def _plan_to_go_on(self, outcome: Outcome, resets_at: datetime) -> str:
        """Returns what the owner is told about it. The plan is stored when the run is closed."""
        name = self.job.name
        reset = continuations.say_reset(outcome.agent, resets_at, self.job.zone)
        task = self.variables.get("ENSO_TASK")
        others = await self._env.db.read(continuations.waiting, "job", name)
        for other in others:
            if other.task == task:
                return f"{reset} Run {other.stopped_id} is waiting for that, so this one ends here."
        if outcome.session is None:
            return f"{reset} The run has no session to go on in, so it ends here."
        plan = continuations.plan(
            "job", self.id, name, self.job.header.workspace, outcome, self.going_on
        )
        if plan is None:
            return f"{reset} {continuations.TOO_OFTEN}"
        request = self.prompt[: continuations.MAX_QUOTED + 1]
        by_hand = self._run.trigger == "manual"
        if self.going_on:
            request = self.going_on.request
            by_hand = self.going_on.by_hand
        self.plan = evolve(plan, request=request, task=task, by_hand=by_hand)
        return f"{reset} The run goes on then, unless you run `enso runs cancel {self.id}`."

    def _as_background_work(self) -> BackgroundWork:
        header = self.job.header
        title = f"Job {self.job.name}"
        if "ENSO_TASK" in self.variables:
            title += f" ({header.stage} of {self.variables['ENSO_TASK']})"
        project = self._env.config.projects.get(header.project or "")
        repository = None
        if project and project.repo_path:
            repository = str(resolved(project.repo_path))
        notify = header.notify or owners_place(self._env)
        allow = tuple(header.allow)
        work = BackgroundWork("job", self.job.name, self.id, title, notify, allow, repository)
        return evolve(work, has_slot=self._order.has_waited)

    def _refusal(self, check: ScriptResult, left: int) -> str | None:
        """Why a postrun that did not pass gets no follow-up."""
        if check.exit_code != FOLLOW_UP:
            return check.complaint("closing script")
        if not check.stdout.strip():
            return "The closing script asked for another turn, but printed no message for it."
        if left <= 0:
            return f"The closing script still objected after {count(self._followups, 'more turn')}."
        if self._session is None:
            return "The closing script asked for another turn, but there is no session to resume."
        return None

    async def _react(self, result: Result) -> None:
        """Show the postrun an outcome that it cannot change."""
        if not self.job.header.postrun:
            return
        hook = await self._postrun(result, 0)
        if hook.exit_code == FOLLOW_UP:
            self.notes.append("The closing script asked for another turn, but none can follow.")
        elif hook.exit_code != 0:
            self.notes.append(hook.complaint("closing script"))

    async def _postrun(self, result: Result, left: int) -> ScriptResult:
        header = self.job.header
        assert header.postrun
        outcome = {
            "ENSO_RUN_STATUS": result.status,
            "ENSO_RUN_EXIT_CODE": "" if result.exit_code is None else str(result.exit_code),
            "ENSO_RUN_DURATION_MS": str(_ms_since(self._run.started_at)),
            "ENSO_RUN_ATTEMPT": str(self._turns),
            "ENSO_RUN_FOLLOWUPS_REMAINING": str(left),
        }
        timeout = header.postrun_timeout
        return await self._hook("postrun", header.postrun, timeout, result.output, outcome)

    async def _hook(
        self,
        kind: Literal["prerun", "postrun"],
        script: str,
        timeout: int,
        stdin: str,
        variables: dict[str, str],
    ) -> ScriptResult:
        variables = self.variables | variables | zone_variables(self.job.zone)
        environ = self._env.child_env(self.job.header.workspace, variables)
        async with self._env.script_slot():
            attempt = await self._begin(kind, self._turns)
            ran = await run_script(self.job.directory, script, environ, timeout, stdin)
        if kind == "prerun":
            meanings = {1: "no_work"}
        else:
            meanings = {FOLLOW_UP: "followup"}
        status = "error"
        if ran.exit_code == 0:
            status = "ok"
        elif ran.exit_code in meanings:
            status = meanings[ran.exit_code]
        await self._env.db.write_with_retry(store.end_attempt, attempt, status, ran, None)
        return ran

    async def _begin(self, kind: AttemptKind, number: int) -> int:
        return await self._env.db.write_with_retry(store.begin_attempt, self.id, kind, number)


def _ms_since(instant: datetime) -> int:
    return max(0, round((now() - instant).total_seconds() * 1000))
