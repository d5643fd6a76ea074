"""The approver of every turn and run: grants first, then a person, and a record of each refusal."""

import logging
from collections.abc import Iterable

import trio
from attrs import Factory, define, frozen

from enso.authority import store
from enso.authority.coverage import missing_rules
from enso.authority.forms import Answer, Permission
from enso.authority.model import Reason, Refusal, grant_command, scope_in_words
from enso.authority.person import Sender
from enso.authority.pushes import describe_pushes
from enso.authority.questions import MAX_QUESTION, Question, Questions
from enso.authority.rules import Rule, Surroundings, narrowed, openings
from enso.core.errors import EnsoError
from enso.core.redact import hide_secrets, redact
from enso.core.text import duration, one_line
from enso.core.wording import tool_in_words
from enso.engine import Caller, Env
from enso.engine.callers import Change, ConsentRequest, own_folders
from enso.history.keeping import doer_for
from enso.outbox.buttons import Addressee
from enso.outbox.places import owners_place
from enso.outbox.store import add_reply
from enso.providers.catalog import provider_for
from enso.providers.model import Decision, Person, ToolCall, Turn
from enso.sandbox import exposure
from enso.sandbox.policy import Openings

MAX_RECORDED = 50
MAX_RECORDED_CALL = 500  # Characters.
ALLOWED = Decision(True)
log = logging.getLogger(__name__)


@frozen
class Asker:
    """On whose behalf questions are put, and to whom."""

    to: Addressee
    source: str  # As the outbox names it.
    scopes: tuple[str, ...]  # Those whose grants apply. Always saves in the first.
    title: str = ""  # How background work names itself. A chat turn has no need to.
    allow: tuple[str, ...] = ()
    turn_id: int | None = None
    person: str = ""  # The name of whoever started a chat turn.


@frozen
class Outcome:
    """How a question ended."""

    kind: Answer | Reason
    words: str = ""  # What the person typed with a denial.


@define
class GrantsThenPerson:
    """Anything but a grant, Allow or Always refuses. One question is open at a time."""

    env: Env
    asker: Asker
    where: Surroundings
    standing_rules: list[Rule]
    workspace: str
    work: str  # The turn or run, as history names it.
    refusals: list[Refusal] = Factory(list)
    let_out: list[str] = Factory(list)  # The programs that it has let out of the sandbox.
    is_asking: bool = False
    _seen: set[ToolCall] = Factory(set)
    _one_at_a_time: trio.Lock = Factory(trio.Lock)

    @property
    def person(self) -> Person | None:
        """Only a chat turn has one. A job's question would take the next message for its answer."""
        asker = self.asker
        questions = self._questions(asker.to)
        if questions is None or asker.turn_id is None:
            return None
        return Sender(self.env, questions, asker.to, asker.source, asker.turn_id)

    @property
    def _is_for_guests(self) -> bool:
        return self.env.config.is_for_guests(self.workspace)

    @property
    def authority(self) -> Addressee:
        """Who may allow a call. No guest decides what happens on the owner's machine."""
        if self._is_for_guests:
            return Addressee(owners_place(self.env))
        return self.asker.to

    async def openings(self) -> Openings:
        return openings(await self._rules(), self.where)

    async def is_exposed(self) -> bool:
        return await self.env.db.glance(exposure.has_any, [self.work])

    async def decide(self, call: ToolCall, headline: str = "") -> Decision:
        decision = await self._decide(call, headline or _headline(call))
        if decision.allowed and call.kind == "outside":
            self.let_out.append(one_line(hide_secrets(" ".join(call.command.split()[:2])), 40))
        return decision

    async def _decide(self, call: ToolCall, headline: str) -> Decision:
        self._seen.add(call)
        if self._is_for_guests and call.kind == "web" and not call.host:
            return ALLOWED  # What a guest searches for is their own affair.
        async with self._one_at_a_time:  # So that an Always also settles the calls behind it.
            missing = await self._missing(call)
            if missing == []:
                return ALLOWED
            answer = Outcome("unasked")
            if self.env.config.asks_about_tools(self.workspace):
                pushes = await describe_pushes(call, self.where) if call.kind == "outside" else ""
                shown = "\n\n".join(filter(None, [call.shown, pushes, call.caveat]))
                answer = await self._ask(headline, shown, missing)
            if answer.kind == "always" and missing:
                await self.env.db.write_with_retry(store.add, self.asker.scopes[0], missing)
            return self._conclude(answer, call.tool, call.shown, self._grant_commands(missing))

    async def _missing(self, call: ToolCall) -> list[Rule] | None:
        is_search = call.kind == "web" and not call.host
        rules = await (self._granted() if is_search else self._rules())
        return await trio.to_thread.run_sync(missing_rules, call, rules, self.where)

    async def consent(self, request: ConsentRequest) -> Decision:
        match request.changes:  # One that a rule can cover is decided like a call of the CLI's.
            case [Change(text, runs_in=str(cwd))]:
                return await self.decide(ToolCall("enso outside", text, "outside", text, cwd))
            case [Change(text, tool=tool)] if tool:
                headline, _, shown = text.partition("\n")
                return await self.decide(ToolCall(tool, shown), headline)
        async with self._one_at_a_time:
            rules = await self._rules()
            changes = [each for each in request.changes if not self._is_covered(each, rules)]
            if not changes:
                return ALLOWED
            shown = "\n\n".join(change.text.strip() for change in changes)
            answer = Outcome("unasked")
            is_chat = self.asker.turn_id is not None or not self.asker.title
            if self.env.config.asks_about_tools(self.workspace) or is_chat:
                answer = await self._ask("Allow Enso to do this for the agent?", shown, None)
            allow_with = [one_line(redact(request.command), MAX_RECORDED_CALL)]
            if all(change.reads for change in changes):
                allow_with = self._grant_commands(Rule("read", each.reads) for each in changes)
            return self._conclude(answer, "enso", shown, allow_with)

    def note_refusal(self, call: ToolCall) -> None:
        if call not in self._seen:
            missing = missing_rules(call, self.standing_rules, self.where)
            allow_with = self._grant_commands(missing)
            self._conclude(Outcome("unasked"), call.tool, call.shown, allow_with)

    async def _rules(self) -> list[Rule]:
        rules = await self._granted()
        return narrowed(rules) if await self.is_exposed() else rules

    async def _granted(self) -> list[Rule]:
        """Read anew for each call, so that a grant counts, or stops counting, at once."""
        return self.standing_rules + await self.env.db.read(store.rules_for, self.asker.scopes)

    def _is_covered(self, change: Change, rules: list[Rule]) -> bool:
        if change.reads:
            reading = ToolCall("", "", "read", paths=(change.reads,))
            return missing_rules(reading, rules, self.where) == []
        return change.browses and Rule("web") in rules

    def _questions(self, to: Addressee) -> Questions | None:
        questions = self.env.parts.questions
        if questions.can_reach(to.place):
            return questions
        return None

    async def _ask(self, headline: str, shown: str, always: list[Rule] | None) -> Outcome:
        authority = self.authority
        questions = self._questions(authority)
        if questions is None:
            return Outcome("unasked")
        asker = self.asker
        if self._is_for_guests:
            who = asker.title or f"The agent of {one_line(asker.person, 60)}"
            headline = f"{who} in the guest workspace {self.workspace} asks: {headline}"
        elif asker.title:
            headline = f"{asker.title} asks: {headline}"
        if len(shown) > MAX_QUESTION:
            why = f"its {len(shown):,} characters are too many to show (at most {MAX_QUESTION:,})"
            notice = f"{headline} It was not run, since {why}."
            await self.env.db.write_with_retry(add_reply, asker.to.place, notice, asker.turn_id)
            return Outcome("unasked")
        text = f"{headline}\n\n{shown}"
        if always:
            opened = ", and ".join(rule.meaning for rule in always)
            text += f"\n\nAlways, for {scope_in_words(asker.scopes[0])}: {opened}."
        permission = Permission(text, has_always=bool(always))
        question = Question(authority, permission, asker.source, asker.turn_id)
        self.is_asking = True
        try:
            await questions.ask(question, self.env.config.agent.approval_timeout)
        except EnsoError as error:
            log.warning("Nobody could be asked: %s", error)
            return Outcome("unasked")
        finally:
            self.is_asking = False
        return Outcome(permission.answer or "unanswered", permission.reason)

    def _conclude(self, outcome: Outcome, tool: str, shown: str, allow_with: list[str]) -> Decision:
        answer = outcome.kind
        if answer == "allow" or answer == "always":
            return ALLOWED
        reason: Reason = "denied" if answer == "deny" else answer
        call = one_line(hide_secrets(shown), MAX_RECORDED_CALL)
        refusal = Refusal(one_line(tool, 80), call, reason, allow_with)
        if refusal not in self.refusals and len(self.refusals) < MAX_RECORDED:
            self.refusals.append(refusal)
        if reason == "denied":
            said = f" They said: {outcome.words}" if outcome.words else ""
            return Decision(False, f"The user denied this call.{said}")
        if reason == "unasked":
            how = "".join(f" They can allow it with: {each}" for each in filter(None, allow_with))
            return Decision(False, f"It needs the owner's approval, and nobody can be asked.{how}")
        waited = duration(self.env.config.agent.approval_timeout)
        silence = (
            f"Nobody answered the question about {refusal.tool} within {waited}, so the call was "
            "not made. The user has not said no. Say what is left undone."
        )
        return Decision(False, silence, unanswered=True)

    def _grant_commands(self, rules: Iterable[Rule] | None) -> list[str]:
        scope = self.asker.scopes[0]
        commands = [grant_command(scope, str(rule), exact=rule.exact) for rule in rules or ()]
        return list(map(hide_secrets, commands))


def _headline(call: ToolCall) -> str:
    """The question, which says what would be opened."""
    if call.kind == "outside":
        return "Run this outside the sandbox, with all that you can reach?"
    if call.kind == "host":
        return f"Let its commands reach {one_line(call.host, 253)}?"
    if call.kind == "web":
        return f"Fetch this from {call.host}?" if call.host else "Search the web for this?"
    if call.kind in ("read", "write") and call.paths:
        verb = "Read" if call.kind == "read" else "Change"
        return f"{verb} {one_line(', '.join(call.paths), 500)}?"
    if call.kind == "shell":
        return "Run this command?"
    return f"Allow “{tool_in_words(one_line(call.tool, 80))}”?"


def approver_for(env: Env, asker: Asker, turn: Turn) -> GrantsThenPerson:
    config = env.config
    variables = turn.variables | {"ENSO_HOME": str(env.home.root), "ENSO_WORKSPACE": turn.workspace}
    where = Surroundings(own_folders(env.home, variables), variables, env.home.root)
    standing = [*asker.allow, *provider_for(config, turn.agent.provider).everyday_rules]
    standing.append("shell:enso")  # The guard asks about whatever in it needs asking.
    rules = list(map(Rule.parse, standing))
    doer = doer_for(Caller(variables))
    return GrantsThenPerson(env, asker, where, rules, turn.workspace, doer.key if doer else "")
