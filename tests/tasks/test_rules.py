"""The move and claim rules, held against random sequences of everything anyone can do."""

import apsw
from attrs import evolve
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from enso.core.errors import EnsoError
from enso.core.place import Place
from enso.settings.format import FORMAT
from enso.store.rows import bind
from enso.store.schema import migrations
from enso.tasks import claims, moves, rules, store
from enso.tasks.ledger import Ledger
from enso.tasks.model import Block
from enso.tasks.rules import ENSO, Who

STAGES = [
    {"name": "build", "max_repairs": 1},
    {"name": "review", "max_returns": 1, "checks": [{"name": "test", "command": "true"}]},
    "approve:human",
]
CONFIG = FORMAT.validate(
    {
        "version": 1,
        "defaults": {"provider": "claude", "model": "opus", "effort": "high"},
        "providers": {"claude": {}},
        "projects": {
            "EN": {"name": "E", "workspace": "default", "stages": STAGES, "max_concurrency": 2}
        },
    }
)
PROJECT = CONFIG.projects["EN"]
ORDER = [*PROJECT.stage_names, "done"]
CHAT = Who("chat:me", "chat")
VERBS = st.sampled_from(["advance", "advance", "return", "block", "resume", "drop", "release"])
INDEX = st.integers(0, 5)


class Board(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.db = apsw.Connection(":memory:")
        self.db.convert_binding = bind
        for path in migrations().values():
            self.db.execute(path.read_text()).fetchall()
        self.tasks, self.runs, self.last_run = [], {}, 0

    def do(self, who, fn, *args):
        with self.db:
            result = fn(Ledger(self.db, CONFIG, who, Place("terminal", "default")), *args)
        before, self.tasks = self.tasks, sorted(store.list_tasks(self.db, closed=True), key=ref_of)
        for old, new in zip(before, self.tasks, strict=False):
            assert not old.closed or new.stage == old.stage
            was = old.block.stage if old.block else old.stage
            if new.stage in ORDER:  # No stage is skipped, and a block is never a way forward.
                furthest = ORDER.index(was) + (not old.block) if was in ORDER else 0
                assert ORDER.index(new.stage) <= furthest
            if old.stage == "review" and new.stage == "approve":
                assert fn is claims.accept
        return result

    def pick(self, index):
        return self.tasks[index % len(self.tasks)]

    def a_run(self, index):
        id = list(self.runs)[index % len(self.runs)]
        return Who("job:x", "background", id), *self.runs[id]

    @initialize()
    def start(self):
        for priority in (0, 1, 0):
            self.do(CHAT, moves.add, moves.Add("EN", "Task", priority=priority), None)

    @rule(priority=st.integers(0, 2), backlog=st.booleans(), after=st.lists(INDEX, max_size=2))
    def add(self, priority, backlog, after):
        refs = [task.ref for task in map(self.pick, after) if task.stage != "cancelled"]
        task = self.do(CHAT, moves.add, moves.Add("EN", "Task", "", priority, backlog, refs), None)
        waits = any(store.find(self.db, ref).stage != "done" for ref in refs)
        assert task.stage == ("backlog" if backlog else "blocked" if waits else "build")

    @rule(stage=st.sampled_from(["build", "review"]))
    def claim(self, stage):
        ready = [task for task in self.tasks if task.stage == stage and not task.claim]
        best = max(ready, key=lambda task: task.priority, default=None)
        self.last_run += 1
        who = Who("job:x", "enso", self.last_run)
        tries = (self.do(who, claims.take, task.ref, stage) for task in self.tasks)
        taken = next(filter(None, tries), None)
        assert (taken and taken.ref) == (best.ref if best and len(self.runs) < 2 else None)
        if taken:
            self.runs[self.last_run] = taken.ref, PROJECT.stage(stage)

    @rule(index=INDEX, verb=VERBS)
    def a_person_moves(self, index, verb):
        task = self.pick(index)
        allowed = rules.possible(task, PROJECT, CHAT)
        try:
            self.do(CHAT, moves.move, moves.Move(task.ref, verb, "Why."))
        except EnsoError as error:
            if verb in allowed:
                assert (verb, task.stage) == ("advance", "review")  # It needs its checks first.
            else:
                assert error.message.startswith(f"Cannot {verb} {task.ref}: ")
                assert ("|".join(allowed) or "No move") in error.hint
        else:
            assert verb in allowed
            assert not (task.held and verb in ("advance", "return"))

    @precondition(lambda self: self.runs)
    @rule(run=INDEX, index=st.none() | INDEX, verb=VERBS)
    def a_run_moves(self, run, index, verb):
        who, ref, _ = self.a_run(run)
        task = store.find(self.db, ref) if index is None else self.pick(index)
        places = [(each.stage, each.claim) for each in self.tasks]
        try:
            self.do(who, moves.move, moves.Move(task.ref, verb, "Why."))
        except EnsoError:
            assert not (task.ref == ref and task.held and verb in ("advance", "block"))
        else:
            assert (task.ref, task.held) == (ref, True)
            assert verb not in ("drop", "resume")
        assert [(each.stage, each.claim) for each in self.tasks] == places

    @precondition(lambda self: self.runs)
    @rule(run=INDEX, verb=st.sampled_from(["advance", "advance", "return", None]), ok=st.booleans())
    def a_run_ends(self, run, verb, ok):
        who, ref, stage = self.a_run(run)
        task = store.find(self.db, ref)
        try:
            if verb in rules.possible(task, PROJECT, who):
                self.do(who, moves.move, moves.Move(ref, verb, "Why."))
            match getattr(self.do(who, claims.end_turn, ref, True, 0).submission, "verb", None):
                case "advance" if ok:
                    self.do(who, claims.accept, ref, stage, "Good.", None)
                case "advance" if self.do(who, claims.reject, ref, stage, "Bad.").claim:
                    return
                case "return":
                    self.do(who, claims.send_back, ref, stage, "Again.")
                case "block":
                    self.do(who, claims.halt, ref, Block(stage.name, "Help."))
        except claims.Revoked:
            assert task.claim.revoked
        self.do(who, claims.give_up, ref, "It ended.")
        del self.runs[who.run_id]

    @precondition(lambda self: self.runs)
    @rule(run=INDEX)
    def a_run_dies(self, run):
        who, ref, _ = self.a_run(run)
        task = store.find(self.db, ref)
        store.update(self.db, evolve(task, claim=evolve(task.claim, owner="dead")))
        self.do(ENSO, claims.recover)
        del self.runs[who.run_id]
        assert store.find(self.db, ref).spent.repairs == task.spent.repairs

    @invariant()
    def claims_are_those_of_the_runs(self):
        claimed = {task.claim.run_id: task.ref for task in self.tasks if task.claim}
        assert claimed == {id: ref for id, (ref, _) in self.runs.items()}

    @invariant()
    def each_task_is_where_its_timeline_says_and_within_its_budgets(self):
        stages = {task.ref: task.stage for task in self.tasks}
        for task in self.tasks:
            last = store.timeline(self.db, task.ref, limit=1, kind="moved")
            assert task.stage in ([last[0].to_stage] if last else ["backlog", "build"])
            assert (task.stage == "blocked") == (task.block is not None)
            assert task.spent.returns.get("review", 0) <= 1
            assert task.stage != "build" or task.spent.repairs <= 1
            assert task.spent.silent_runs < 2 or task.stage == "blocked"
            if task.block and task.block.until == "tasks":
                assert {stages[ref] for ref in task.after} - {"done"}
                assert "cancelled" not in {stages[ref] for ref in task.after}


def ref_of(task):
    return task.ref


TestBoard = Board.TestCase
TestBoard.settings = settings(max_examples=16, stateful_step_count=35)
