"""Who may do what to a task. Pure: the answers depend only on the arguments."""

from typing import Literal, get_args

from attrs import frozen

from enso.config.model import Config
from enso.config.projects import BACKLOG, Project
from enso.core.errors import EnsoError
from enso.engine import Caller
from enso.tasks.model import Task, Verb


@frozen
class Who:
    """The one who acts on a task. An agent in a chat speaks for a person; one in a run does not."""

    name: str
    kind: Literal["operator", "chat", "background", "enso"]
    run_id: int | None = None
    task: str | None = None

    @classmethod
    def of(cls, caller: Caller) -> "Who":
        if caller.is_operator:
            return cls(caller.name, "operator")
        run_id = caller.get("RUN_ID") or ""
        if run_id or any(map(caller.get, ("JOB", "BEAT", "TASK"))):
            number = int(run_id) if run_id.isdecimal() else None
            return cls(caller.name, "background", number, caller.get("TASK"))
        return cls(caller.name, "chat")

    @property
    def is_person(self) -> bool:
        return self.kind in ("operator", "chat")

    def holds(self, task: Task) -> bool:
        claim = task.claim if task.held else None
        return claim is not None and self.run_id is not None and claim.run_id == self.run_id


ENSO = Who("enso", "enso")


def project_of(config: Config, key: str) -> Project:
    project = config.projects.get(key)
    if project:
        return project
    known = f"The projects are {', '.join(config.projects)}."
    first = "Add one: enso project add KEY --name NAME"
    raise EnsoError(f"There is no project {key[:80]}.", hint=known if config.projects else first)


def require_person(who: Who, action: str) -> None:
    if not who.is_person:
        raise EnsoError(
            f"Only a person can {action}, and {who.name} runs unattended.",
            hint="Ask for it instead: enso message send TEXT",
        )


def check_annotation(task: Task, who: Who) -> None:
    """A run may write on the task it holds, and a hook on the task it is for."""
    if not (who.is_person or who.holds(task) or (who.run_id is None and who.task == task.ref)):
        raise EnsoError(_not_held(task), hint="It may file a new one: enso task add")


def possible(task: Task, project: Project, who: Who) -> list[Verb]:
    return [verb for verb in get_args(Verb) if not objection(task, project, who, verb)]


def check_move(task: Task, project: Project, who: Who, verb: Verb, force: bool = False) -> None:
    why = objection(task, project, who, verb, force)
    if why:
        verbs = "|".join(possible(task, project, who))
        instead = f"Possible instead: enso task {verbs} {task.ref}"
        nothing = f"No move is possible now; see enso task show {task.ref}, or add a new task."
        raise EnsoError(f"Cannot {verb} {task.ref}: {why}", hint=instead if verbs else nothing)


def objection(task: Task, project: Project, who: Who, verb: Verb, force: bool = False) -> str:
    """Say why this move is refused. The answer is empty if it is allowed."""
    if task.closed:
        return f"it is already {task.stage}."
    if force and who.kind != "operator":
        return "only a person at a terminal can force a move."
    if not who.is_person:
        if not who.holds(task):
            return _not_held(task)
        if verb == "drop":
            return "a run never drops a task; block it, and a person decides."
    elif task.claim and task.held:
        if task.landing:
            return "it is being landed at this moment."
        if verb in ("advance", "return") and not force:
            return f"{task.claim.holder} is working on it."
    return _stage_objection(task, project, who, verb, force)


def _stage_objection(task: Task, project: Project, who: Who, verb: Verb, force: bool) -> str:
    stage = project.stage(task.stage)
    if verb == "release":
        if task.held:
            return ""
        return "nobody holds it."
    if verb == "resume":
        if stage:
            return f"it is in {task.stage}, not blocked or in the backlog."
        return ""
    if verb in ("drop", "block") or (verb, task.stage) == ("advance", BACKLOG):
        return ""
    if task.block:
        return f"it is blocked. {task.block.reason}"
    if stage is None:
        if task.stage == BACKLOG:
            return "it is in the backlog."
        return f"its stage, {task.stage}, is no longer one of the project's."
    if verb == "return":
        if project.return_target(stage):
            return ""
        return f"{stage.name} is the first stage."
    if who.is_person and stage.kind in ("command", "integration") and not force:
        return f"{stage.name} passes only when its job has run the {stage.kind}."
    return ""


def resume_target(task: Task, project: Project, to: str | None) -> str:
    """Where a task goes back to. It can start again earlier, but never skip a stage."""
    names = project.stage_names
    left = task.working_stage
    if left in names or (left == BACKLOG and task.block):
        usual = left
    else:
        usual = names[0]
    if usual in names:
        allowed = names[: names.index(usual) + 1]
    else:
        allowed = names[:1]
    if to and to not in allowed:
        raise EnsoError(
            f"{task.ref} cannot resume at {to[:80]}, as it has not reached that stage.",
            hint=f"It can resume at: {', '.join(allowed)}",
        )
    return to or usual


def _not_held(task: Task) -> str:
    return f"A run acts only on the task it holds, and this one does not hold {task.ref}."
