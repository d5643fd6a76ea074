"""What people and agents do to tasks. Each function is one transaction."""

from attrs import Factory, evolve, frozen

from enso.config.projects import BACKLOG, CANCELLED
from enso.core.errors import EnsoError, check_size
from enso.core.place import Place
from enso.core.text import one_line
from enso.core.times import now
from enso.history.store import record_lasting
from enso.tasks import rules, store
from enso.tasks.ledger import Ledger
from enso.tasks.model import Block, Spent, Submission, Task, TaskLink, Verb, changed_path, parse_key

MAX_TITLE = 200


@frozen
class Add:
    project: str
    title: str
    body: str = ""
    priority: int = 0
    backlog: bool = False
    after: list[str] = Factory(list)


@frozen
class Edit:
    ref: str
    title: str | None = None
    body: str | None = None
    priority: int | None = None
    attention: bool | None = None


@frozen
class Move:
    """`to` goes with resume, `after` with block and `commit` with advance."""

    ref: str
    verb: Verb
    message: str = ""
    to: str | None = None
    after: list[str] = Factory(list)
    force: bool = False
    commit: bool = False


def add(ledger: Ledger, new: Add, origin: Place | None) -> Task:
    key = parse_key(new.project)
    if new.backlog:
        stage = BACKLOG
    else:
        stage = rules.project_of(ledger.config, key).stages[0].name
    check_size("The body", len(new.body.encode()))
    if origin is None and ledger.who.task:
        origin = ledger.task(ledger.who.task).origin  # A follow-up reports to the same chat.
    ref = store.next_ref(ledger.db, key)
    at = now()
    task = Task(ref, key, _title(new.title), new.body, stage, new.priority, origin, at, at)
    first = ledger.project(task).stage(stage)
    task = evolve(task, after=_dependencies(ledger, task, new.after))
    ledger.add(task)
    ledger.record(task, "created", task.title)
    ledger.announce_move(task)
    if not new.backlog and ledger.unfinished(task.after):
        return block(ledger, task, "", task.after)
    if first and first.human:
        return ledger.save(task, attention=True)
    return task


def edit(ledger: Ledger, request: Edit) -> Task:
    rules.require_person(ledger.who, "edit a task")
    task = ledger.task(request.ref)
    check_size("The body", len((request.body or "").encode()))
    wanted = {
        "title": None if request.title is None else _title(request.title),
        "body": request.body,
        "priority": request.priority,
        "attention": request.attention,
    }
    changes = {name: value for name, value in wanted.items() if value is not None}
    if not changes:
        raise EnsoError(
            "Nothing to change.", hint="Give --title, --body, --priority or --attention."
        )
    spec = {"title", "body"} & changes.keys()
    if spec:
        if task.held:
            raise EnsoError(
                f"A run is working to the present {' and '.join(sorted(spec))} of {task.ref}.",
                hint=f"Stop it first, with enso task block {task.ref}, or add a note.",
            )
        task = evolve(task, submission=None)  # It answered the old spec.
    was = (f"{name} was: {getattr(task, name)}" for name in changes)
    ledger.record(task, "edited", "\n".join(was))
    return ledger.save(task, **changes)


def note(ledger: Ledger, ref: str, text: str, attention: bool) -> Task:
    task = ledger.task(ref)
    rules.check_annotation(task, ledger.who)
    ledger.record(task, "note", _message(text, "A note needs some text."))
    record_lasting(ledger.db, ledger.doer, f"the note on the timeline of {task.ref}")
    if attention and not ledger.who.is_person:
        ledger.tell(task, "needs your attention.", text)
    return ledger.save(task, attention=task.attention or attention)


def link(ledger: Ledger, ref: str, kind: str, value: str) -> Task:
    task = ledger.task(ref)
    rules.check_annotation(task, ledger.who)
    new = TaskLink(_line(kind, "kind", 40).lower(), _line(value, "value", 2000))
    if new in task.refs:
        return task
    ledger.record(task, "ref", f"{new.kind} {new.value}")
    return ledger.save(task, refs=[*task.refs, new])


def permitted(ledger: Ledger, request: Move) -> Task:
    """Return the task, or raise if the caller may not make this move."""
    task = ledger.task(request.ref)
    rules.check_move(task, ledger.project(task), ledger.who, request.verb, request.force)
    check_size("The message", len(request.message.encode()))
    if request.verb in ("advance", "return"):
        _message(request.message, f"To {request.verb} {task.ref}, say why with --message.")
    return task


def needs_checks(ledger: Ledger, task: Task, request: Move) -> bool:
    """Whether a person's move has to wait for evidence, as an agent's would."""
    stage = ledger.project(task).stage(task.stage)
    forward = request.verb == "advance" and ledger.who.is_person and not request.force
    return forward and stage is not None and bool(stage.checks)


def move(ledger: Ledger, request: Move) -> Task:
    """Make a person's move, or take note of a run's."""
    task = permitted(ledger, request)
    message = request.message.strip()
    if not ledger.who.is_person:
        return _submit(ledger, task, request)
    if needs_checks(ledger, task, request):
        raise EnsoError(f"{task.ref} has just moved to {task.stage}.", hint="Look, and try again.")
    if task.claim and task.held:
        ledger.record(task, "released", message or f"{task.claim.holder} was told to stop.")
        task = ledger.save(task, claim=evolve(task.claim, revoked=True), submission=None)
        ledger.announce_move(task)
    if request.force:
        ledger.record(task, "forced", f"{request.verb}, without waiting for evidence")
    return _apply(ledger, task, request, message)


def _apply(ledger: Ledger, task: Task, request: Move, message: str) -> Task:
    project = ledger.project(task)
    stage = project.stage(task.stage)
    match request.verb:
        case "advance" if stage:
            return ledger.move(task, project.after(stage), message)
        case "return" if stage:
            return ledger.move(task, project.return_target(stage) or stage.name, message)
        case "advance" | "resume":
            if task.stage == BACKLOG and ledger.unfinished(task.after):
                task = evolve(task, handoff=message)
                return block(ledger, task, "", task.after, project.stages[0].name)
            return ledger.resume(evolve(task, submission=None), message, request.to)
        case "block":
            return block(ledger, task, message, _dependencies(ledger, task, request.after))
        case "drop":
            return ledger.move(task, CANCELLED, message)
    return task


def block(ledger: Ledger, task: Task, reason: str, after: list[str], stage: str = "") -> Task:
    """Block until a person resumes it or, given `after`, until those tasks are done."""
    stage = stage or task.working_stage
    if not after:
        return ledger.block(task, Block(stage, reason or "No reason was given."))
    task = evolve(task, after=list(dict.fromkeys([*task.after, *after])))
    pending = ledger.unfinished(task.after)
    dropped = [ref for ref in pending if ledger.task(ref).stage == CANCELLED]
    if dropped:
        return ledger.block(task, Block(stage, f"It depends on {dropped[0]}, which was cancelled."))
    reason = f"Waiting for {', '.join(pending or after)}. {reason}".strip()
    task = ledger.block(task, Block(stage, reason, "tasks"))
    if pending:
        return task
    return ledger.resume(task)


def _submit(ledger: Ledger, task: Task, request: Move) -> Task:
    message = request.message.strip()
    if request.verb == "release":
        ledger.record(task, "withdrawn", message)
        return ledger.save(task, submission=None)
    after = _dependencies(ledger, task, request.after)
    if after and not ledger.unfinished(after):
        raise EnsoError(f"There is nothing to wait for: {', '.join(after)} is done. Carry on.")
    ledger.record(task, "submitted", f"{request.verb}: {message}")
    return ledger.save(task, submission=Submission(request.verb, message, after))


def retry(ledger: Ledger, ref: str, message: str) -> Task:
    """Reset a task's budgets, let its failed hooks run again, and resume it if it is blocked."""
    rules.require_person(ledger.who, "renew a task's budgets")
    task = ledger.task(ref)
    failed = store.hooks(ledger.db, task.ref, "failed")
    if task.held or (task.closed and not failed):
        if task.held:
            why = "a run is working on it"
        else:
            why = f"it is {task.stage} and no hook failed"
        raise EnsoError(f"Cannot retry {task.ref}: {why}.", hint=f"See: enso task show {task.ref}")
    for hook in failed:  # With the command as it is now, since that is the likely fix.
        command = ledger.project(task).hooks.get(hook.name) or "true"
        store.update_hook(ledger.db, evolve(hook, command=command, state="pending", tries=0))
    ledger.record(task, "retried", message)
    ledger.announce_move(task)
    worktree = task.worktree and evolve(task.worktree, kept="")
    attention = task.attention and not task.closed
    if failed and not ledger.waits_for_person(task):  # The hook raised the flag, unless a note did.
        attention = attention and bool(store.notes_in_stage(ledger.db, task.ref))
    task = ledger.save(task, spent=Spent(), worktree=worktree, attention=attention)
    if task.block and task.block.until == "person":
        return ledger.resume(task, message)
    return task


def approve(ledger: Ledger, ref: str, changes: list[str], commit: str, message: str) -> Task:
    task = ledger.task(ref)
    paths = ", ".join(changed_path(change) for change in changes)
    ledger.record(task, "approved", f"Changes to {paths}. {message}".strip(), candidate=commit)
    task = ledger.save(task, approved=[*task.approved, *changes])
    if task.block and task.block.until == "approval":
        return ledger.resume(task)
    return task


def _dependencies(ledger: Ledger, task: Task, refs: list[str]) -> list[str]:
    others = list(dict.fromkeys(ledger.task(ref).ref for ref in refs))
    for other in others:
        if ledger.task(other).stage == CANCELLED:
            raise EnsoError(
                f"{other} was cancelled, so a task that waits for it would never start."
            )
        behind = [other]
        for ref in behind:  # The list grows as the loop runs.
            behind += [each for each in ledger.task(ref).after if each not in behind]
        if task.ref in behind:
            raise EnsoError(f"{task.ref} cannot wait for {other}: that would be a circle.")
    return others


def _title(text: str) -> str:
    return _line(text, "title", MAX_TITLE)


def _line(text: str, what: str, limit: int) -> str:
    if not 0 < len(line := one_line(text, limit + 1)) <= limit:
        raise EnsoError(f"The {what} needs 1 to {limit} characters, and has {len(text.strip()):,}.")
    return line


def _message(text: str, missing: str) -> str:
    check_size("The text", len(text.encode()))
    if not text.strip():
        raise EnsoError(missing)
    return text.strip()
